//! A file that appears complete or not at all.

use std::fs::{File, Permissions};
use std::io::{self, IoSlice, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::error::{Error, cannot};
use super::readers::Readers;
use super::slot::{Draft, Older, Slot};

const COMPARED_BYTES: usize = 256 << 10;

/// An output that is written beside its place, and renamed by [`WholeFile::commit`]. Dropping it
/// removes what was written. It has no buffer.
pub struct WholeFile {
    file: File,
    path: PathBuf,
    /// `None` for a stream, and once the draft has its place.
    staged: Option<Staged>,
}

struct Staged {
    slot: Slot,
    draft: Draft,
    readers: Readers,
    keeps_older: bool,
}

impl WholeFile {
    pub(super) fn stream(file: File, path: PathBuf) -> Self {
        Self { file, path, staged: None }
    }

    pub(super) fn staged(slot: Slot, readers: Readers, keeps_older: bool) -> io::Result<Self> {
        let mode = slot.entry(&slot.name)?.map_or(0o666, |older| older.mode());
        let draft = slot.create_draft(mode, readers)?;
        Ok(Self {
            file: draft.file.try_clone().inspect_err(|_| slot.discard(&draft))?,
            path: slot.path.clone(),
            staged: Some(Staged { slot, draft, readers, keeps_older }),
        })
    }

    /// Where it will be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where it is meanwhile, for a program that has to remove it at a signal.
    pub fn draft_path(&self) -> Option<PathBuf> {
        self.staged.as_ref().map(|staged| staged.slot.sibling(&staged.draft.name))
    }

    /// Puts it in its place.
    pub fn commit(mut self) -> Result<Older, Error> {
        let Some(staged) = &mut self.staged else { return Ok(Older::None) };
        let older = staged.install().map_err(cannot("write", &self.path))?;
        if older != Older::LeftInPlace {
            self.staged = None;
        }
        Ok(older)
    }

    /// Keeps an unfinished file that is worth reading, and returns its path. That is
    /// `NAME.partial` if there is an older file, which must not give way to a fragment.
    pub fn keep_unfinished(mut self) -> Option<PathBuf> {
        let Staged { slot, draft, .. } = self.staged.as_mut()?;
        if draft.file.metadata().ok()?.len() == 0 {
            return None;
        }
        let mut name = slot.name.clone();
        if slot.entry(&name).ok()?.is_some() {
            name.push(".partial");
        }
        slot.rename(draft, &name).ok()?;
        let path = slot.sibling(&name);
        self.staged = None;
        Some(path)
    }
}

impl Staged {
    fn install(&mut self) -> io::Result<Older> {
        // Some file systems tell of a full disk only now.
        self.draft.file.sync_data()?;
        if !self.keeps_older {
            self.slot.rename(&mut self.draft, &self.slot.name)?;
            return Ok(Older::None);
        }
        // A command that is repeated, or a fetch onto the agent's own file, must not push the
        // real predecessor out of `NAME.old`.
        if let Ok(older) = self.slot.open(&self.slot.name, OFlags::RDONLY)
            && have_same_bytes(&older, &self.draft.file)?
        {
            if let Some(mode) = self.readers.correction(&older.metadata()?) {
                older.set_permissions(Permissions::from_mode(mode))?;
            }
            return Ok(Older::LeftInPlace);
        }
        self.slot.install_keeping_older(&mut self.draft)
    }
}

fn have_same_bytes(one: &File, other: &File) -> io::Result<bool> {
    let length = one.metadata()?.len();
    if length != other.metadata()?.len() {
        return Ok(false);
    }
    let mut of_one = vec![0; COMPARED_BYTES];
    let mut of_other = vec![0; COMPARED_BYTES];
    for offset in (0..length).step_by(COMPARED_BYTES) {
        let count = (length - offset).min(COMPARED_BYTES as u64) as usize;
        one.read_exact_at(&mut of_one[..count], offset)?;
        other.read_exact_at(&mut of_other[..count], offset)?;
        if of_one[..count] != of_other[..count] {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Write for WholeFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.file.write_vectored(pieces)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for WholeFile {
    fn drop(&mut self) {
        if let Some(staged) = &self.staged {
            staged.slot.discard(&staged.draft);
        }
    }
}
