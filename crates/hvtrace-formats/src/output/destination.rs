//! A place that has been admitted for an output.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::error::{Error, cannot};
use super::readers::Readers;
use super::recording::{Claim, RecordingFile};
use super::slot::Slot;
use super::whole::WholeFile;

/// What an output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// A trace that hvtrace can read again.
    Trace,
    /// Anything else: a report, an export for another tool, settings.
    Other,
}

/// Where an output may go. Nothing has been created or changed yet.
pub struct Destination {
    pub(super) target: Target,
    pub(super) readers: Readers,
    pub(super) content: Content,
}

pub(super) enum Target {
    /// A pipe, a device, an open descriptor or `-`. It cannot be replaced, only written.
    Stream(PathBuf),
    /// A regular file, or a free name.
    File(Slot),
    /// The same for an agent's client, who must never write into a file that exists: it may have
    /// another name, outside the agent's directory.
    Confined(Slot),
}

impl Destination {
    /// Whether it is a pipe or a device. Opening a pipe waits for its reader.
    pub fn is_stream(&self) -> bool {
        matches!(self.target, Target::Stream(_))
    }

    /// Starts a file that appears complete or not at all.
    pub fn whole_file(self) -> Result<WholeFile, Error> {
        match self.target {
            Target::Stream(path) => Ok(WholeFile::stream(open_stream(&path)?, path)),
            Target::File(slot) | Target::Confined(slot) => {
                let path = slot.path.clone();
                let keeps_older = self.content == Content::Trace;
                WholeFile::staged(slot, self.readers, keeps_older).map_err(cannot("write", &path))
            }
        }
    }

    /// Starts a file that can be read while it grows, and after its writer is killed. It is
    /// private, as the pools and kernel buffers that it comes from are.
    pub fn recording(self) -> Result<(RecordingFile, Claim), Error> {
        match self.target {
            Target::Stream(path) => {
                Ok((RecordingFile::new(open_stream(&path)?, path), Claim::default()))
            }
            Target::File(slot) => match RecordingFile::in_empty_file(&slot) {
                Some(file) => Ok((file, Claim::default())),
                None => RecordingFile::create(slot),
            },
            Target::Confined(slot) => RecordingFile::create(slot),
        }
    }

    /// The same destination for a copy of a recording, which is as private as the recording.
    pub fn private(self) -> Self {
        Self { readers: Readers::OnlyOwner, ..self }
    }
}

fn open_stream(path: &Path) -> Result<File, Error> {
    let opened = if path == Path::new("-") {
        io::stdout().as_fd().try_clone_to_owned().map(File::from)
    } else {
        // `/dev/fd/3` may lead to a regular file, in which the shell's `>>` has to keep its meaning.
        File::options().write(true).append(path.is_file()).open(path)
    };
    opened.map_err(cannot("write", path))
}
