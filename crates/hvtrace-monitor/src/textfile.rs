//! The metrics in a file, for node_exporter's textfile collector.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use hvtrace_formats::output::{Content, Guard};

use crate::error::Error;

/// A file that is replaced whole, so that no reader sees half of it.
pub struct Textfile {
    path: PathBuf,
    guard: Guard,
    interval: Duration,
}

impl Textfile {
    /// Checks that `guard` lets `path` be written, which will be every `interval`. `-` is
    /// standard output.
    pub fn new(path: PathBuf, guard: Guard, interval: Duration) -> Result<Self, Error> {
        guard.admit(&path, Content::Other)?;
        Ok(Self { path, guard, interval })
    }

    pub(crate) fn interval(&self) -> Duration {
        self.interval
    }

    /// If this fails, the file stays as it was.
    pub(crate) fn write(&self, metrics: &str) -> Result<(), Error> {
        let mut file = self.guard.admit(&self.path, Content::Other)?.whole_file()?;
        file.write_all(metrics.as_bytes())
            .map_err(|cause| Error::Write { path: self.path.clone(), cause })?;
        file.commit()?;
        Ok(())
    }
}
