//! The files that a flight recording saves, under a limit on disk.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use hvtrace_formats::output::{Content, Guard, Older};

use super::notice::{Cause, Notice, Observer, SavedFile};
use super::settings::Flight;
use crate::{Cannot, Compression, FileSink, Result, WindowContents};

pub(super) struct SavedFiles {
    path: PathBuf,
    guard: Guard,
    /// The next file's number, if they are numbered.
    number: Option<u64>,
    limit_bytes: u64,
    compression: Compression,
    /// Only those of this run are ever deleted.
    saved: VecDeque<SavedFile>,
}

impl SavedFiles {
    /// Tries whether a file can be made, and leaves none.
    pub fn new(
        path: &Path,
        guard: Guard,
        flight: &Flight,
        compression: Compression,
    ) -> Result<Self> {
        let mut files = Self {
            path: path.into(),
            guard,
            number: flight.repeat.then_some(1),
            limit_bytes: flight.disk_bytes(),
            compression,
            saved: VecDeque::new(),
        };
        let first = files.next_path();
        let destination = files.guard.admit(&first, Content::Trace)?;
        // A pipe's reader would take the trial for the whole trace.
        if !destination.is_stream() {
            destination.recording()?;
        }
        Ok(files)
    }

    pub fn into_list(self) -> Vec<SavedFile> {
        self.saved.into()
    }

    /// `stall.hvt` becomes `stall-0001.hvt`, passing over the files of earlier runs.
    fn next_path(&mut self) -> PathBuf {
        while let Some(number) = &mut self.number {
            let mut name = self.path.file_stem().unwrap_or_default().to_owned();
            name.push(format!("-{number:04}."));
            name.push(self.path.extension().unwrap_or("hvt".as_ref()));
            let path = self.path.with_file_name(name);
            if path.symlink_metadata().is_err() {
                return path;
            }
            *number += 1;
        }
        self.path.clone()
    }

    pub fn save(
        &mut self,
        contents: &WindowContents,
        cause: Cause,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let path = self.next_path();
        let (file, claim) = self.guard.admit(&path, Content::Trace)?.recording()?;
        let sink = FileSink::new(file, self.compression)?.with_claim(claim.clone());
        contents.write(Box::new(sink)).cannot("save the window")?;
        let older = claim.finish();
        if older == Older::LeftInPlace {
            observer.notice(Notice::NothingToSave(&path));
            return Ok(());
        }
        let bytes = path.metadata().map_or(0, |metadata| metadata.len());
        let file = SavedFile { path, bytes, cause };
        observer.notice(Notice::Saved(&file, older));
        self.saved.push_back(file);
        self.number = self.number.map(|number| number + 1);
        self.delete_oldest(observer);
        Ok(())
    }

    /// Gets under the limit, but keeps the newest file whatever its size.
    fn delete_oldest(&mut self, observer: &mut dyn Observer) {
        while self.saved.len() > 1
            && self.saved.iter().map(|file| file.bytes).sum::<u64>() > self.limit_bytes
            && let Some(oldest) = self.saved.pop_front()
        {
            // The user may have moved it away to keep it.
            if std::fs::remove_file(&oldest.path).is_ok() {
                observer.notice(Notice::Deleted(&oldest.path));
            }
        }
    }
}
