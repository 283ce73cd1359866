//! The system calls that `std` lacks. Those that logging uses are safe in a signal handler.

use core::ops::Range;
use core::ptr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use crate::{Name, Owner, Region};

/// A shared mapping of a file.
#[derive(Debug)]
pub struct Mapping {
    base: *mut u8,
    bytes: usize,
    writable: bool,
}

// SAFETY: the memory is reached only through `Region`, which is `Send` and `Sync`.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(file: &File, bytes: usize, writable: bool) -> io::Result<Self> {
        let rights = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        let fd = file.as_raw_fd();
        // SAFETY: a new mapping, at an address of the kernel's choice.
        match unsafe { libc::mmap(ptr::null_mut(), bytes, rights, libc::MAP_SHARED, fd, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            base => Ok(Self { base: base.cast(), bytes, writable }),
        }
    }

    pub fn region(&self) -> Region<'_> {
        // SAFETY: the mapping is page-aligned, lasts as long as `self`, and has no other use.
        unsafe {
            match self.writable {
                true => Region::from_raw(self.base, self.bytes),
                false => Region::from_raw_read_only(self.base, self.bytes),
            }
        }
    }

    /// Gives `range` its memory now, so that a full file system is an error and not a later
    /// SIGBUS, and logging takes no page faults.
    pub fn populate(&self, range: Range<usize>) -> io::Result<()> {
        let end = range.end.min(self.bytes);
        let start = range.start.min(end);
        populate(self.region().slice(start / 4, (end - start) / 4))
    }

    /// Swaps the file for private zeros. Threads in the middle of an event finish it harmlessly,
    /// and every switch then reads as off.
    pub fn replace_with_zeros(&self) {
        let rights = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: the range is ours and stays mapped; regions allow any change of contents.
        if unsafe { libc::mmap(self.base.cast(), self.bytes, rights, flags, -1, 0) }
            == libc::MAP_FAILED
        {
            // The old mapping may be gone, or be shared with a parent. Neither is safe to log to.
            std::process::abort();
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every region borrows from `self`, so none is left.
        unsafe { libc::munmap(self.base.cast(), self.bytes) };
    }
}

/// As [`Mapping::populate`], for a part of a writable mapping.
pub fn populate(region: Region<'_>) -> io::Result<()> {
    let first = region.atomics().as_ptr().cast::<libc::c_void>().cast_mut();
    let lead = first.addr() % page_bytes();
    // SAFETY: the pages are mapped, since the region is, and the advice changes no contents.
    let result = unsafe {
        let page = first.wrapping_byte_sub(lead);
        libc::madvise(page, lead + region.bytes(), libc::MADV_POPULATE_WRITE)
    };
    match (result, io::Error::last_os_error().raw_os_error()) {
        (0, _) => Ok(()),
        (_, Some(libc::EFAULT | libc::ENOMEM)) => Err(io::ErrorKind::StorageFull.into()),
        // Linux before 5.14, or a sandbox, does not offer this.
        _ => Ok(()),
    }
}

/// A lock on one byte of a pool's file, held by an open file description. The kernel frees it
/// however its holder ends.
#[derive(Clone, Copy)]
pub enum Lock {
    Producer = 0,
    Consumer = 1,
    Settings = 2,
}

impl Lock {
    /// False if another holds it.
    pub fn try_take(self, file: &File) -> io::Result<bool> {
        match self.control(file, libc::F_OFD_SETLK, libc::F_WRLCK) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
                Ok(false)
            }
            result => result.map(|_| true),
        }
    }

    pub fn release(self, file: &File) -> io::Result<()> {
        self.control(file, libc::F_OFD_SETLK, libc::F_UNLCK).map(drop)
    }

    pub fn is_held_by_another(self, file: &impl AsRawFd) -> io::Result<bool> {
        Ok(self.control(file, libc::F_OFD_GETLK, libc::F_RDLCK)? != libc::F_UNLCK)
    }

    fn control(self, file: &impl AsRawFd, command: i32, kind: i32) -> io::Result<i32> {
        // SAFETY: `flock` is plain integers.
        let mut lock: libc::flock = unsafe { core::mem::zeroed() };
        (lock.l_type, lock.l_start, lock.l_len) = (kind as _, self as _, 1);
        // SAFETY: these commands take a pointer to a `flock`.
        match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
            0 => Ok(lock.l_type.into()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

pub fn page_bytes() -> usize {
    // SAFETY: no preconditions.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// Whether the program has more rights than whoever set its environment.
pub fn is_privileged() -> bool {
    // SAFETY: no preconditions.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

pub fn this_thread() -> Owner {
    let mut name = [0u8; 16];
    // SAFETY: `PR_GET_NAME` writes at most 16 bytes.
    let tid = unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        libc::syscall(libc::SYS_gettid)
    };
    Owner::Thread { tid: tid as u32, name: Name::from_bytes(&name) }
}

pub fn monotonic_ns() -> u64 {
    let mut time = libc::timespec::default();
    // SAFETY: `time` is writable, and this clock always exists.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Logging must leave `errno` alone: its caller, or the code it interrupted, may yet read it.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the location is this thread's own, for as long as the thread lives.
    unsafe {
        let saved = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = saved;
        result
    }
}

/// The [`Pause`](crate::Pause) of processes.
pub extern "C" fn pause() -> u32 {
    let start = monotonic_ns();
    keeping_errno(|| std::thread::sleep(core::time::Duration::from_micros(50)));
    ((monotonic_ns() - start) / 1000).try_into().unwrap_or(u32::MAX)
}
