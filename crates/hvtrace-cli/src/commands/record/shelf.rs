//! The files that a flight recording saves, under a cap on disk.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvtrace_capture::{Compression, FileSink, OutputFile, Recent};
use serde::Serialize;

use crate::output;
use crate::render::bytes;

#[derive(Serialize)]
pub struct Saved {
    path: String,
    bytes: u64,
    cause: String,
    #[serde(skip)]
    file: PathBuf,
}

pub struct Shelf {
    path: PathBuf,
    /// The next file's number, if they are numbered.
    number: Option<u64>,
    limit: u64,
    compression: Compression,
    /// Only those of this run are ever deleted.
    pub saved: VecDeque<Saved>,
}

impl Shelf {
    /// Fails at once if nothing can be saved at `path`, not days later.
    pub fn new(path: &Path, numbered: bool, limit: u64, compression: Compression) -> Result<Self> {
        let number = numbered.then_some(1);
        let mut shelf =
            Self { path: path.into(), number, limit, compression, saved: VecDeque::new() };
        OutputFile::open(&shelf.next_path())?;
        Ok(shelf)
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

    pub fn save(&mut self, recent: &Recent, cause: String) -> Result<()> {
        let file = self.next_path();
        let path = file.display().to_string();
        recent
            .write(Box::new(FileSink::new(OutputFile::open(&file)?, self.compression)?))
            .context("cannot save the window")?;
        let size = file.metadata().map_or(0, |facts| facts.len());
        output::note(format_args!("saved {path} ({}); try: hvtrace why {path}", bytes(size)));
        self.number = self.number.map(|number| number + 1);
        self.saved.push_back(Saved { path, bytes: size, cause, file });

        while self.saved.len() > 1
            && self.saved.iter().map(|saved| saved.bytes).sum::<u64>() > self.limit
        {
            let Some(oldest) = self.saved.pop_front() else { break };
            // The user may have moved it away to keep it.
            if std::fs::remove_file(&oldest.file).is_ok() {
                output::note(format_args!("deleted {} to stay under --max-disk", oldest.path));
            }
        }
        Ok(())
    }
}
