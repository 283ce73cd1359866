//! The one directory in which an agent reads and writes files for its clients.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Component, Path};

use hvtrace_formats::output::{Destination, Guard};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, openat, statat};

use super::error::RemoteError;
use crate::{Cannot, Error, Result};

/// An open directory. Names are resolved from it one part at a time, and no link is followed.
pub struct Directory(OwnedFd);

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

impl Directory {
    /// Opens `path`. Renaming it afterwards changes nothing.
    pub fn open(path: &Path) -> Result<Self> {
        let opened = rustix::fs::open(path, FOLDER, Mode::empty());
        opened.map(Self).cannot(format_args!("open the directory {}", path.display()))
    }

    /// The place for a recording called `name`.
    pub(super) fn admit(&self, name: &str, guard: &Guard) -> Result<Destination> {
        let (parent, _) = self.resolve(name)?;
        Ok(guard.admit_inside(parent, name.as_ref())?)
    }

    pub(super) fn read(&self, name: &str) -> Result<File> {
        let (parent, leaf) = self.resolve(name)?;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = openat(&parent, leaf, flags, Mode::empty());
        file.map(File::from).cannot(format_args!("open `{name}` on the target"))
    }

    /// The directory that holds `name`, and its last part, which is a plain file or absent.
    fn resolve<'a>(&self, name: &'a str) -> Result<(OwnedFd, &'a Path)> {
        let refuse = |why| Error::from(RemoteError::OutsideDirectory { name: name.into(), why });
        let mut parts = Vec::new();
        for part in Path::new(name).components() {
            match part {
                Component::Normal(part) => parts.push(Path::new(part)),
                Component::CurDir => {}
                _ => return Err(refuse("give a relative name without `..`")),
            }
        }
        let leaf = parts.pop().ok_or_else(|| refuse("the name is empty"))?;
        let mut parent = self.0.try_clone().cannot("open the agent's directory")?;
        for part in parts {
            parent = openat(&parent, part, FOLDER | OFlags::NOFOLLOW, Mode::empty())
                .map_err(|_| refuse("a directory on the way is missing, or is a link"))?;
        }
        match statat(&parent, leaf, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) if FileType::from_raw_mode(stat.st_mode) != FileType::RegularFile => {
                Err(refuse("it is a link, a directory or a device"))
            }
            _ => Ok((parent, leaf)),
        }
    }
}
