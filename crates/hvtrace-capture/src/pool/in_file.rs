//! Live pools inside a file: an emulator's RAM, `/dev/mem`, a PCI window.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hvtrace::process::PoolFile;
use hvtrace::{Control, Header, PoolReader, Region, Settings, Take};
use hvtrace_formats::{Input, pool};
use memmap2::{MmapOptions, MmapRaw};

use super::access::{self, PoolAccess};
use super::error::PoolError;
use super::shield::Shield;
use crate::{Cannot, Result};

/// How long a producer may take to answer its mailbox.
const PATIENCE: Duration = Duration::from_secs(3);
/// The bytes of a pool whose locks mean what they mean in a process's pool.
const CONSUMER: u64 = 1;
const SETTINGS: u64 = 2;

/// The pool at `FILE@OFFSET`, or every pool in `FILE`.
pub(crate) fn open(place: &str) -> Result<Vec<Arc<dyn PoolAccess>>> {
    if let Some((path, offset)) = pool::split_offset(Path::new(place)) {
        return Ok(vec![at(path, offset)?]);
    }
    if !std::fs::metadata(place).cannot(format_args!("open {place}"))?.is_file() {
        return Err(PoolError::NotSearchable { file: place.into() }.into());
    }
    if let Ok(file) = access::open_file(Path::new(place))
        && PoolFile::reader(&file).header().pid != 0
    {
        return Ok(vec![Arc::new(file)]);
    }
    let input = Input::open(place).map_err(PoolError::Unreadable)?;
    let found = pool::find(&input);
    if found.is_empty() {
        return Err(PoolError::NoneInFile { file: place.into() }.into());
    }
    found.iter().map(|found| at(place.as_ref(), found.offset)).collect()
}

/// The pool at `offset`, to which requests can be posted if the file is writable.
pub(crate) fn at(path: &Path, offset: u64) -> Result<Arc<dyn PoolAccess>> {
    Ok(Arc::new(Mapped::open(path, offset)?))
}

/// Whether the pool's pages are known to lie apart in the file. Mapping it as one run would read
/// others' memory, and write cursors and requests into it.
fn is_scattered(path: &Path, offset: u64) -> bool {
    let Ok(input) = Input::open(path) else { return false };
    pool::Found::at(&input, offset)
        .is_ok_and(|found| pool::gather_scattered(&input, &found).is_some())
}

struct Mapped {
    /// Points into `_map`, and is lent only for as long as `self` is.
    reader: PoolReader<'static>,
    _map: MmapRaw,
    file: File,
    writable: bool,
    offset: u64,
    location: String,
}

impl Mapped {
    fn open(path: &Path, offset: u64) -> Result<Self> {
        let location = format!("{}@{offset:#x}", path.display());
        let invalid = |cause| PoolError::Invalid { location: location.clone(), cause };
        let (file, writable) = open_memory(path).cannot(format_args!("open {}", path.display()))?;
        let metadata = file.metadata().cannot(format_args!("read {location}"))?;
        let mut header = [0; Header::BYTES];
        let length = file.read_at(&mut header, offset).cannot(format_args!("read {location}"))?;
        let layout = Header::parse(&header[..length]).and_then(|header| header.layout());
        let mut bytes = layout.map_err(invalid)?.bytes();
        if !offset.is_multiple_of(4) {
            return Err(PoolError::Misaligned { location }.into());
        }
        if metadata.is_file() {
            bytes = metadata.len().saturating_sub(offset).min(bytes as u64) as usize;
        }

        if metadata.is_file() && is_scattered(path, offset) {
            return Err(PoolError::Scattered { location }.into());
        }

        let mut options = MmapOptions::new();
        options.offset(offset).len(bytes);
        let map = if writable { options.map_raw(&file) } else { options.map_raw_read_only(&file) };
        let map = map.cannot(format_args!("map {location}"))?;
        // SAFETY: the offset is aligned, the mapping has these rights and this length, it is used
        // for nothing else, and `reader` does not outlive it.
        let region = unsafe {
            match writable {
                true => Region::from_raw(map.as_mut_ptr(), bytes),
                false => Region::from_raw_read_only(map.as_ptr(), bytes),
            }
        };
        let _shield = Shield::raise();
        let reader = PoolReader::open(region).map_err(invalid)?;
        Ok(Self { reader, _map: map, file, writable, offset, location })
    }

    /// Tests, takes or frees the lock on one byte of the pool, and returns the lock's kind.
    fn lock(&self, byte: u64, command: libc::c_int, kind: libc::c_int) -> io::Result<libc::c_int> {
        // SAFETY: `flock` is plain integers, and these commands take a pointer to one.
        unsafe {
            let mut lock: libc::flock = std::mem::zeroed();
            lock.l_type = kind as _;
            lock.l_start = (self.offset + byte) as _;
            lock.l_len = 1;
            match libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) {
                0 => Ok(lock.l_type.into()),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }

    /// The nearest thing to the producer's time now.
    fn newest_time(&self) -> u64 {
        let header = self.reader.header();
        let mut buffer = vec![0; self.reader.piece_bytes()];
        let mut newest = header.created;
        for mut ring in (0..header.geometry.rings).filter_map(|ring| self.reader.oldest(ring)) {
            let times = (0..=header.geometry.chunks)
                .map_while(|_| ring.read(Take::All, &mut buffer).map(|piece| piece.last_time));
            newest = times.fold(newest, u64::max);
        }
        newest
    }

    fn request(&self, settings: &Settings) -> Result<()> {
        let before = self.reader.changes().end;
        let is_shared = self.reader.header().control == Control::Shared;
        let now = if is_shared { self.newest_time() } else { 0 };
        let requested = self.reader.request(settings, now);
        requested.map_err(|cause| PoolError::SettingsRefused(cause.into()))?;
        wait_for(|| self.reader.changes().end != before, PoolError::NoAnswer)
    }
}

/// Opens a file or a device, for writing too if that is allowed. Returns whether it is.
pub(crate) fn open_memory(path: &Path) -> io::Result<(File, bool)> {
    let mut options = File::options();
    // A pipe would otherwise keep us waiting for its writer.
    options.read(true).custom_flags(libc::O_NONBLOCK);
    match options.clone().write(true).open(path) {
        Ok(file) => Ok((file, true)),
        Err(_) => Ok((options.open(path)?, false)),
    }
}

fn wait_for(mut is_done: impl FnMut() -> bool, otherwise: PoolError) -> Result<()> {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() > PATIENCE {
            return Err(otherwise.into());
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

impl PoolAccess for Mapped {
    fn reader(&self) -> PoolReader<'_> {
        self.reader
    }

    fn location(&self) -> String {
        self.location.clone()
    }

    fn has_consumer(&self) -> bool {
        self.lock(CONSUMER, libc::F_OFD_GETLK, libc::F_RDLCK).is_ok_and(|it| it != libc::F_UNLCK)
    }

    fn claim_consumer(&self) -> Result<()> {
        let locked = self.lock(CONSUMER, libc::F_OFD_SETLK, libc::F_WRLCK);
        locked
            .map(drop)
            .cannot(format_args!("become the one writer of {}'s cursors", self.location))
    }

    fn takes_requests(&self) -> bool {
        self.writable && self.reader.header().control != Control::Locked
    }

    fn set_settings(&self, settings: &Settings) -> Result<()> {
        let is_busy = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
        let take = || !self.lock(SETTINGS, libc::F_OFD_SETLK, libc::F_WRLCK).is_err_and(is_busy);
        wait_for(take, PoolError::BeingChanged)?;
        let result = self.request(settings);
        let _ = self.lock(SETTINGS, libc::F_OFD_SETLK, libc::F_UNLCK);
        result
    }
}
