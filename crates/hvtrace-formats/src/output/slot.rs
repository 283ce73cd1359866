//! A name in a directory, and the drafts that are written beside it.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, unlinkat};

use super::readers::Readers;

/// What became of the file that had an output's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Older {
    /// There was none, or none worth keeping.
    None,
    /// It now has this path.
    KeptAs(PathBuf),
    /// It still has the name: the output had nothing to add.
    LeftInPlace,
}

/// The place of an output that is a regular file.
///
/// The directory is held open. So a recording is not misled if its process changes directory, and
/// an agent's client cannot swap a directory for a link.
pub(super) struct Slot {
    directory: OwnedFd,
    pub name: OsString,
    /// For messages.
    pub path: PathBuf,
}

/// A file that is written in a [`Slot`]'s directory.
pub(super) struct Draft {
    pub file: File,
    pub name: OsString,
}

impl Slot {
    /// The last part of `path`, inside `directory`.
    pub fn new(directory: OwnedFd, path: PathBuf) -> io::Result<Self> {
        let name = path.file_name().ok_or(io::ErrorKind::NotFound)?.to_owned();
        Ok(Self { directory, name, path })
    }

    /// `NAME.old`.
    pub fn backup_name(&self) -> OsString {
        let mut name = self.name.clone();
        name.push(".old");
        name
    }

    /// The path of another entry of the directory.
    pub fn sibling(&self, name: &OsStr) -> PathBuf {
        self.path.with_file_name(name)
    }

    /// Opens an entry of the directory, without following a link or waiting for a pipe.
    pub fn open(&self, name: &OsStr, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(openat(&self.directory, name, flags, Mode::empty())?.into())
    }

    /// What has `name` now, if anything has.
    pub fn entry(&self, name: &OsStr) -> io::Result<Option<Metadata>> {
        match self.open(name, OFlags::PATH) {
            Ok(entry) => entry.metadata().map(Some),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Makes a file called `name`, which must be free.
    pub fn create(&self, name: &OsStr, mode: u32) -> io::Result<Draft> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = openat(&self.directory, name, flags, Mode::from_raw_mode(mode))?;
        Ok(Draft { file: file.into(), name: name.into() })
    }

    /// Makes a file with a temporary name, and with as much of `mode` as `readers` allow.
    pub fn create_draft(&self, mode: u32, readers: Readers) -> io::Result<Draft> {
        let draft = self.create_temporary(mode & readers.widest_mask())?;
        // Which group a new file gets depends on the directory and the file system. If it is the
        // wrong one, a change of mode would come too late for whoever has opened the file already.
        match readers.correction(&draft.file.metadata()?) {
            None => Ok(draft),
            Some(narrower) => {
                self.discard(&draft);
                self.create_temporary(narrower)
            }
        }
    }

    fn create_temporary(&self, mode: u32) -> io::Result<Draft> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        loop {
            // Relaxed: the numbers only have to differ.
            let number = DRAFTS.fetch_add(1, Ordering::Relaxed);
            let name = format!("hvtrace-{}-{number}.partial", std::process::id());
            match self.create(name.as_ref(), mode) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => return created,
            }
        }
    }

    /// Gives `draft` another name, and replaces whatever has that.
    pub fn rename(&self, draft: &mut Draft, name: &OsStr) -> io::Result<()> {
        renameat(&self.directory, &draft.name, &self.directory, name)?;
        draft.name = name.into();
        Ok(())
    }

    /// Gives `draft` the slot's name, after moving an older file that is not empty to `NAME.old`.
    pub fn install_keeping_older(&self, draft: &mut Draft) -> io::Result<Older> {
        if self.entry(&self.name)?.is_none_or(|older| older.len() == 0) {
            self.rename(draft, &self.name)?;
            return Ok(Older::None);
        }
        let backup = self.backup_name();
        renameat(&self.directory, &self.name, &self.directory, &backup)?;
        if let Err(error) = self.rename(draft, &self.name) {
            let _ = renameat(&self.directory, &backup, &self.directory, &self.name);
            return Err(error);
        }
        Ok(Older::KeptAs(self.sibling(&backup)))
    }

    /// Removes `draft`, unless its name has passed to another file.
    pub fn discard(&self, draft: &Draft) {
        if let Ok(Some(named)) = self.entry(&draft.name)
            && let Ok(ours) = draft.file.metadata()
            && (named.dev(), named.ino()) == (ours.dev(), ours.ino())
        {
            let _ = unlinkat(&self.directory, &draft.name, AtFlags::empty());
        }
    }
}

/// The directory that holds `path`.
pub(super) fn parent_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if parent != Path::new("") => parent,
        _ => Path::new("."),
    }
}
