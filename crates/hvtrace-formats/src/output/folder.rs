//! A folder of files that appears complete or not at all.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::error::{Error, cannot};
use super::readers::Readers;
use super::slot::parent_of;

/// An output that is filled beside its place, and renamed by [`Folder::commit`]. Dropping it
/// removes what was written.
pub struct Folder {
    draft: TempDir,
    path: PathBuf,
    readers: Readers,
}

impl Folder {
    pub(super) fn create(path: &Path, readers: Readers) -> Result<Self, Error> {
        if path == Path::new("-") {
            return Err(Error::FolderToStdout);
        }
        let is_empty = fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        if path.exists() && !is_empty {
            return Err(Error::FolderExists { path: path.into() });
        }
        // A link stays a link.
        let place = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        if std::env::current_dir().is_ok_and(|current| current == place) {
            return Err(Error::IsCurrentFolder);
        }
        let draft = create_draft(&place, readers).map_err(cannot("write", path))?;
        Ok(Self { draft, path: place, readers })
    }

    /// Where to write the files.
    pub fn draft_path(&self) -> &Path {
        self.draft.path()
    }

    /// Puts it in its place.
    pub fn commit(mut self) -> Result<(), Error> {
        self.install().map_err(cannot("write", &self.path))?;
        self.draft.disable_cleanup(true);
        Ok(())
    }

    fn install(&self) -> io::Result<()> {
        // The folder keeps others out, but its files may be moved out of it.
        for entry in fs::read_dir(self.draft.path())? {
            narrow(&entry?.path(), self.readers)?;
        }
        fs::rename(self.draft.path(), &self.path)
    }
}

fn create_draft(place: &Path, readers: Readers) -> io::Result<TempDir> {
    let mode = fs::metadata(place).map_or(0o777, |older| older.mode());
    let parent = parent_of(place);
    // The errors of `tempdir_in` name the temporary path, and hide the system's own words.
    fs::metadata(parent)?;
    let draft = tempfile::Builder::new()
        .prefix("hvtrace-")
        .suffix(".partial")
        .permissions(Permissions::from_mode(mode & readers.widest_mask()))
        .tempdir_in(parent)
        .map_err(|cause| cause.kind())?;
    narrow(draft.path(), readers)?;
    Ok(draft)
}

fn narrow(path: &Path, readers: Readers) -> io::Result<()> {
    match readers.correction(&fs::metadata(path)?) {
        Some(mode) => fs::set_permissions(path, Permissions::from_mode(mode)),
        None => Ok(()),
    }
}
