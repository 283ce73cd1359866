//! The one directory in which an agent reads and writes files for its clients.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Component, Path};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, openat, renameat, statat, unlinkat};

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

    /// Gives `start` a new file, which takes the place of any older one only if `start` succeeds.
    /// The older one is never written: it may have a name outside too.
    pub(super) fn create<T>(&self, name: &str, start: impl FnOnce(File) -> Result<T>) -> Result<T> {
        let (parent, leaf) = self.resolve(name)?;
        let draft = format!(".hvtrace-{:x}", u64::from_ne_bytes(super::key::random()?));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let action = format!("create `{name}` on the target");
        let file = openat(&parent, &draft, flags, Mode::RUSR | Mode::WUSR).cannot(&action)?;
        let publish = |it| renameat(&parent, &draft, &parent, leaf).cannot(&action).map(|()| it);
        start(file.into()).and_then(publish).inspect_err(|_| {
            let _ = unlinkat(&parent, &draft, AtFlags::empty());
        })
    }

    pub(super) fn read(&self, name: &str) -> Result<File> {
        let (parent, leaf) = self.resolve(name)?;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = openat(&parent, leaf, flags, Mode::empty());
        file.map(File::from).cannot(format_args!("open `{name}` on the target"))
    }

    /// The directory that holds `name`, and its last part, which is a plain file or absent.
    fn resolve<'a>(&self, name: &'a str) -> Result<(OwnedFd, &'a Path)> {
        let refuse =
            |why| Error::new(format!("`{name}` is no file in the agent's directory: {why}"));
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
