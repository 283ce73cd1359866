//! An output folder that appears whole or not at all.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::destination::cannot_write;

/// Filled beside its place, and renamed at the end. Dropping it removes it.
pub struct Folder {
    staged: TempDir,
    target: PathBuf,
}

impl Folder {
    pub fn create(target: &Path) -> Result<Self> {
        ensure!(target != Path::new("-"), "this format is a folder; name one with -o");
        let is_free =
            !target.exists() || fs::read_dir(target).is_ok_and(|mut it| it.next().is_none());
        ensure!(is_free, "{} exists; name a new or empty folder", target.display());
        let beside = target.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let mut builder = tempfile::Builder::new();
        builder.prefix("hvtrace-").suffix(".partial").permissions(Permissions::from_mode(0o777));
        // Its own error would name the temporary folder.
        let staged = builder.tempdir_in(beside).map_err(|cause| io::Error::from(cause.kind()));
        Ok(Self { staged: staged.with_context(|| cannot_write(target))?, target: target.into() })
    }

    pub fn path(&self) -> &Path {
        self.staged.path()
    }

    pub fn commit(mut self) -> io::Result<()> {
        fs::rename(self.staged.path(), &self.target)?;
        self.staged.disable_cleanup(true);
        Ok(())
    }
}
