//! Decides whether an output may go to a path.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;

use super::destination::{Content, Destination, Target};
use super::error::{Error, cannot};
use super::folder::Folder;
use super::readers::Readers;
use super::slot::{Slot, parent_of};
use crate::{Confidence, FORMATS, Input, OpenOptions, open_input, pool};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Knows the files that a job reads, and keeps its outputs from harming them or any trace.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    inputs: Vec<PathBuf>,
    force: bool,
}

impl Guard {
    /// Guards `inputs`. Each is a path, `-` for standard input, or `FILE@OFFSET`.
    pub fn new(inputs: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { inputs: inputs.into_iter().map(Into::into).collect(), force: false }
    }

    /// With `force`, an output may replace an input or a trace.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Admits `path`, or standard output for `-`, as the place of a file.
    pub fn admit(&self, path: &Path, content: Content) -> Result<Destination, Error> {
        let action = if content == Content::Trace { "create" } else { "write" };
        let existing = if path == Path::new("-") {
            metadata_of(io::stdout().as_fd()).filter(Metadata::is_file)
        } else {
            look_up(path).map_err(cannot(action, path))?
        };
        if let Some(existing) = &existing {
            self.refuse_input(existing)?;
        }
        let target = target_of(path, existing.as_ref()).map_err(cannot(action, path))?;
        if let Target::File(slot) = &target
            && existing.is_some_and(|existing| existing.len() > 0)
        {
            match content {
                Content::Trace => self.check_backup(slot)?,
                Content::Other => self.refuse_trace(path)?,
            }
        }
        Ok(Destination { target, readers: self.readers(), content })
    }

    /// Admits the last part of `path`, inside `directory`, as the place of a trace. No link is
    /// followed, and no file that exists is written. The rest of `path` is only for messages.
    pub fn admit_inside(&self, directory: OwnedFd, path: &Path) -> Result<Destination, Error> {
        let slot = Slot::new(directory, path.into()).map_err(cannot("create", path))?;
        if let Some(existing) = slot.entry(&slot.name).map_err(cannot("create", path))? {
            self.refuse_input(&existing)?;
            self.check_backup(&slot)?;
        }
        let target = Target::Confined(slot);
        Ok(Destination { target, readers: self.readers(), content: Content::Trace })
    }

    /// Starts a folder at `path`, which must be free or an empty folder.
    pub fn folder(&self, path: &Path) -> Result<Folder, Error> {
        Folder::create(path, self.readers())
    }

    fn readers(&self) -> Readers {
        let inputs = self.inputs.iter().filter_map(|input| input_metadata(input));
        inputs.fold(Readers::Everyone, |readers, input| readers.narrowed_to(&input))
    }

    /// The input that must not be replaced and is `file`, by whatever name.
    fn protected_input(&self, file: &Metadata) -> Option<PathBuf> {
        if self.force {
            return None;
        }
        let mut inputs = self.inputs.iter();
        inputs.find(|input| input_metadata(input).is_some_and(|it| are_same(&it, file))).cloned()
    }

    fn refuse_input(&self, existing: &Metadata) -> Result<(), Error> {
        match self.protected_input(existing) {
            Some(input) => Err(Error::IsInput { input }),
            None => Ok(()),
        }
    }

    /// Makes sure now, and not after hours of recording, that the older file can be kept.
    fn check_backup(&self, slot: &Slot) -> Result<(), Error> {
        let name = slot.backup_name();
        let path = slot.sibling(&name);
        let action = "keep the older file as";
        let Some(backup) = slot.entry(&name).map_err(cannot(action, &path))? else { return Ok(()) };
        if backup.is_dir() {
            return Err(cannot(action, &path)(Errno::ISDIR));
        }
        match self.protected_input(&backup) {
            Some(input) => Err(Error::BackupIsInput { path: slot.path.clone(), input }),
            None => Ok(()),
        }
    }

    fn refuse_trace(&self, path: &Path) -> Result<(), Error> {
        if self.force {
            return Ok(());
        }
        match Input::open(path) {
            Ok(input) if is_trace(&input) => Err(Error::IsTrace { path: path.into() }),
            Ok(_) => Ok(()),
            Err(cause) => Err(Error::MayBeTrace { path: path.into(), cause }),
        }
    }
}

/// A trace is what we would read as one, compressed or not, or a damaged file that starts as one.
fn is_trace(input: &Input) -> bool {
    FORMATS.iter().any(|format| (format.probe)(input) >= Confidence::Likely)
        || open_input(input, &OpenOptions::default()).is_ok()
}

fn input_metadata(input: &Path) -> Option<Metadata> {
    if input == Path::new("-") {
        return metadata_of(io::stdin().as_fd());
    }
    let file = pool::split_offset(input).map_or(input, |(file, _)| file);
    fs::metadata(file).ok()
}

fn metadata_of(descriptor: BorrowedFd<'_>) -> Option<Metadata> {
    File::from(descriptor.try_clone_to_owned().ok()?).metadata().ok()
}

fn are_same(one: &Metadata, other: &Metadata) -> bool {
    let kind = one.file_type();
    if kind.is_block_device() || kind.is_char_device() {
        // One device can have several nodes.
        kind == other.file_type() && one.rdev() == other.rdev()
    } else {
        one.dev() == other.dev() && one.ino() == other.ino()
    }
}

/// What `path` leads to. The kernel follows the links here, so its refusal to follow a stranger's
/// link in a shared directory is an error before we follow any ourselves.
fn look_up(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path) {
        Ok(existing) => Ok(Some(existing)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn target_of(path: &Path, existing: Option<&Metadata>) -> io::Result<Target> {
    if existing.is_some_and(Metadata::is_dir) || path.as_os_str().as_bytes().ends_with(b"/") {
        return Err(Errno::ISDIR.into());
    }
    if path == Path::new("-") || existing.is_some_and(|existing| !existing.is_file()) {
        return Ok(Target::Stream(path.into()));
    }
    if existing.is_some() {
        // A rename would replace even a file that its owner has protected.
        rustix::fs::access(path, Access::WRITE_OK)?;
    }
    // A link stays a link, also one that leads nowhere yet.
    let mut place = path.to_owned();
    for _ in 0..MOST_LINKS {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = rustix::fs::open(parent_of(&place), flags, Mode::empty())?;
        let Ok(next) = fs::read_link(&place) else {
            return Slot::new(directory, place).map(Target::File);
        };
        // The links in /proc, behind /dev/stdout and /dev/fd, stand for files that are open.
        if rustix::fs::fstatfs(&directory)?.f_type == rustix::fs::PROC_SUPER_MAGIC {
            return Ok(Target::Stream(path.into()));
        }
        place = parent_of(&place).join(next);
    }
    Err(Errno::LOOP.into())
}
