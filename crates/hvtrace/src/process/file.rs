//! A process's pool, as others see it.

use core::time::Duration;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::string::String;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;
use std::vec::Vec;
use std::{format, io, vec};

use super::sys::{Lock, Mapping};
use crate::{Error, PoolReader, Settings};

pub(super) const DEFAULT_DIRECTORY: &str = "/dev/shm";
pub(super) const PREFIX: &str = "hvtrace-";
pub(super) const SUFFIX: &str = ".pool";

/// Where pools are: `HVTRACE_DIR`, or `/dev/shm`.
pub fn directory() -> PathBuf {
    super::options::variable("HVTRACE_DIR").unwrap_or_else(|| DEFAULT_DIRECTORY.into()).into()
}

/// The pools in a directory, of living and dead producers, sorted by name.
pub fn list(directory: impl AsRef<Path>) -> io::Result<Vec<PathBuf>> {
    let directory = directory.as_ref();
    let mut pools = Vec::new();
    for entry in fs::read_dir(directory).map_err(about(directory))? {
        let name = entry?.file_name();
        if name.to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX)) {
            pools.push(directory.join(name));
        }
    }
    pools.sort();
    Ok(pools)
}

/// A mapped pool. It stays readable after its producer has ended or removed the file.
///
/// As with any mapping, a read raises SIGBUS if the file's owner truncates it meanwhile.
#[derive(Debug)]
pub struct PoolFile {
    /// Borrows from `_mapping`; [`PoolFile::reader`] gives it the right lifetime.
    reader: PoolReader<'static>,
    _mapping: Mapping,
    file: File,
    path: PathBuf,
    /// The file's lock does not keep this handle's own threads apart.
    changing: Mutex<()>,
}

impl PoolFile {
    /// Opens a pool to read it, consume it and change its mask.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::map(path.as_ref(), true).map_err(about(path.as_ref()))
    }

    /// Opens a pool only to read it.
    pub fn open_read_only(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::map(path.as_ref(), false).map_err(about(path.as_ref()))
    }

    fn map(path: &Path, writable: bool) -> io::Result<Self> {
        // Anyone can put a link or a FIFO into /dev/shm.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).write(writable).custom_flags(flags).open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() == 0 {
            return Err(Error::NotAPool.into());
        }
        let bytes = metadata.len().try_into().map_err(|_| io::ErrorKind::FileTooLarge)?;
        let mapping = Mapping::new(&file, bytes, writable)?;
        let reader = PoolReader::open(mapping.region())?;
        // SAFETY: the memory does not move with `mapping`, and the reader never outlives it.
        let reader = unsafe { core::mem::transmute::<PoolReader<'_>, PoolReader<'static>>(reader) };
        Ok(Self { reader, _mapping: mapping, file, path: path.into(), changing: Mutex::new(()) })
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The pool.
    pub fn reader(&self) -> PoolReader<'_> {
        self.reader
    }

    /// The pool's schema.
    pub fn schema(&self) -> io::Result<String> {
        let mut buffer = vec![0; self.reader.header().schema_bytes as usize];
        Ok(self.reader.schema(&mut buffer).map_err(about(&self.path))?.into())
    }

    /// Whether the producer can still log. Once this is false, one more drain gets every event.
    /// It rests on a lock, so neither reused pids nor pid namespaces mislead it.
    pub fn is_alive(&self) -> bool {
        Lock::Producer.is_held_by_another(&self.file).unwrap_or(true)
    }

    /// Becomes the pool's one consumer, until this handle is dropped. Call it before
    /// [`RingReader::release`](crate::RingReader::release). Fails with
    /// [`io::ErrorKind::ResourceBusy`] if there is one already.
    pub fn claim_consumer(&self) -> io::Result<()> {
        self.lock(Lock::Consumer, Duration::ZERO, "another recorder is reading this pool")
    }

    /// Whether another handle has called [`PoolFile::claim_consumer`].
    pub fn has_consumer(&self) -> bool {
        Lock::Consumer.is_held_by_another(&self.file).unwrap_or(false)
    }

    /// Edits the mask and the events' switches, in turn with others who do. Returns the result.
    ///
    /// If the pool's clock cannot be read from here, the change is dated like the one before it.
    pub fn change_settings(&self, edit: impl FnOnce(&mut Settings)) -> io::Result<Settings> {
        self.change_settings_at(|| super::read_clock(self.reader.header().clock.as_str()), edit)
    }

    pub(super) fn change_settings_at(
        &self,
        now: impl FnOnce() -> Option<u64>,
        edit: impl FnOnce(&mut Settings),
    ) -> io::Result<Settings> {
        let _guard = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        self.lock(Lock::Settings, Duration::from_secs(2), "another process is changing the mask")?;
        let last = self.reader.changes().next_back().and_then(|last| self.reader.change(last));
        let mut settings = last.map_or(Settings::new(0), |last| last.settings);
        edit(&mut settings);
        let now = now().or(last.map(|last| last.time)).unwrap_or(self.reader.header().created);
        let result = self.reader.request(&settings, now);
        Lock::Settings.release(&self.file)?;
        result.map(|()| settings).map_err(about(&self.path))
    }

    /// Removes the file, unless it is gone or the path now names another.
    pub fn remove(&self) -> io::Result<()> {
        let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        let ours = identity(self.file.metadata()?);
        let result =
            fs::symlink_metadata(&self.path).and_then(|there| match identity(there) == ours {
                true => fs::remove_file(&self.path),
                false => Ok(()),
            });
        match result {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result.map_err(about(&self.path)),
        }
    }

    fn lock(&self, lock: Lock, patience: Duration, busy: &str) -> io::Result<()> {
        let start = Instant::now();
        let read_only = |error: io::Error| match error.raw_os_error() {
            Some(libc::EBADF) => Error::ReadOnly.into(),
            _ => error,
        };
        while !lock.try_take(&self.file).map_err(read_only).map_err(about(&self.path))? {
            if start.elapsed() >= patience {
                return Err(about(&self.path)(io::Error::new(io::ErrorKind::ResourceBusy, busy)));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

/// Puts the path before an error's message, and keeps its kind.
pub(super) fn about<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> io::Error {
    move |error| {
        let error = error.into();
        io::Error::new(error.kind(), format!("{}: {error}", path.display()))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}
