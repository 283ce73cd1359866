//! An output folder that appears whole or not at all.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::destination::{cannot_write, stage};
use super::leftover::Leftover;

/// Filled beside its place, and renamed at the end. Dropping it removes it.
pub struct Folder {
    staged: TempDir,
    target: PathBuf,
    _leftover: Leftover,
}

impl Folder {
    pub fn create(target: &Path) -> Result<Self> {
        ensure!(target != Path::new("-"), "this format is a folder; name one with -o");
        let is_free =
            !target.exists() || fs::read_dir(target).is_ok_and(|mut it| it.next().is_none());
        ensure!(is_free, "{} exists; name a new or empty folder", target.display());
        // A link stays a link.
        let place = fs::canonicalize(target).unwrap_or_else(|_| target.into());
        let is_current = std::env::current_dir().is_ok_and(|current| current == place);
        ensure!(!is_current, "the output would replace the current folder; name a new one");
        let (staged, _leftover) =
            stage(&place, Permissions::from_mode(0o777), |builder, beside| {
                builder.tempdir_in(beside)
            })
            .with_context(|| cannot_write(target))?;
        Ok(Self { staged, target: place, _leftover })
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
