//! Linux's Xen devices: hypercalls, mappings of Xen's memory, and its "half full" signal.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use memmap2::{MmapMut, MmapOptions, MmapRaw};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use super::abi::{Bitmap, Buffer, Operation, PAGE};
use super::error::{Result, XenError, during};

const XEN_VERSION: u64 = 17;
const SYSCTL: u64 = 35;
const DOMCTL: u64 = 36;
/// The owner of the trace buffers' frames.
const DOMAIN_XEN: u16 = 0x7ff2;
const VIRQ_TRACE_BUFFER: u32 = 4;
/// The hypercall page holds a request, then from here the data that it points to.
const DATA: usize = 1024;

fn open(path: &Path) -> Result<File> {
    File::options().read(true).write(true).open(path).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => XenError::NoXen(path.into()),
        ErrorKind::PermissionDenied => XenError::NotRoot(path.into()),
        _ => during(&format!("open {}", path.display()))(cause),
    })
}

/// # Safety
/// `T` is the argument of this request, and whatever it points to is valid for the call.
unsafe fn ioctl<T>(file: &File, group: u8, number: u8, argument: &mut T) -> io::Result<u32> {
    let request = size_of::<T>() << 16 | usize::from(group) << 8 | usize::from(number);
    // SAFETY: the caller vouches for the argument.
    let result =
        unsafe { libc::ioctl(file.as_raw_fd(), request as _, std::ptr::from_mut(argument)) };
    u32::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// The device that makes hypercalls, and the one page through which their arguments pass.
pub struct Privcmd {
    file: File,
    page: MmapMut,
}

impl Privcmd {
    pub fn open(devices: &Path) -> Result<Self> {
        let file = open(&devices.join("privcmd"))?;
        // SAFETY: `sysconf` has no preconditions.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        if page_size != PAGE {
            return Err(XenError::PageSize(page_size));
        }
        // Xen cannot fault a page in. Those of the hypercall device never move; kernels before 4.18 lack it.
        let page = match open(&devices.join("hypercall")) {
            // SAFETY: the device gives each mapping fresh pages, which Xen writes only during our calls.
            Ok(device) => unsafe { MmapOptions::new().len(PAGE).map_mut(&device) },
            Err(_) => MmapMut::map_anon(PAGE).and_then(|page| page.lock().map(|()| page)),
        };
        Ok(Self { file, page: page.map_err(during("map a page for hypercalls"))? })
    }

    /// What a [`Buffer`] points to.
    pub fn data(&mut self) -> &mut [u8] {
        &mut self.page[DATA..]
    }

    pub fn buffer(&mut self) -> Buffer {
        Buffer(self.data().as_mut_ptr() as u64)
    }

    /// As many of the first `bits` bits of the data area as it has.
    pub fn bitmap(&mut self, bits: u32) -> Bitmap {
        Bitmap { bytes: self.buffer(), bits: bits.min(self.data().len() as u32 * 8) }
    }

    /// Such as `4.17.5`.
    pub fn version(&mut self) -> io::Result<String> {
        let number = self.hypercall(XEN_VERSION, [0, 0])?;
        let buffer = self.buffer();
        self.hypercall(XEN_VERSION, [1, buffer.0])?;
        let suffix = self.data()[..16].split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(format!("{}.{}{}", number >> 16, number & 0xffff, String::from_utf8_lossy(suffix)))
    }

    pub fn sysctl<T: Operation>(&mut self, version: u32, operation: T) -> io::Result<T> {
        self.control(SYSCTL, &[T::COMMAND, version], operation)
    }

    pub fn domctl<T: Operation>(
        &mut self,
        version: u32,
        domain: u16,
        operation: T,
    ) -> io::Result<T> {
        self.control(DOMCTL, &[T::COMMAND, version, domain.into(), 0], operation)
    }

    fn control<T: Operation>(&mut self, call: u64, header: &[u32], operation: T) -> io::Result<T> {
        self.page[..DATA].fill(0);
        for (bytes, word) in self.page.chunks_exact_mut(4).zip(header) {
            bytes.copy_from_slice(&word.to_ne_bytes());
        }
        let request = self.page.as_mut_ptr();
        let body = request.wrapping_add(size_of_val(header)).cast::<T>();
        // SAFETY: `Operation` promises 128 bytes at most, which fit before `DATA`.
        unsafe { body.write_unaligned(operation) };
        self.hypercall(call, [request as u64, 0])?;
        // SAFETY: in bounds as above, and `Operation` promises that any bits are valid.
        Ok(unsafe { body.read_unaligned() })
    }

    fn hypercall(&mut self, call: u64, [first, second]: [u64; 2]) -> io::Result<u32> {
        // SAFETY: the request takes a call number and five arguments. The callers in this file
        // pass only addresses in `self.page`, to which `&mut self` leaves no live reference.
        unsafe { ioctl(&self.file, b'P', 0, &mut [call, first, second, 0, 0, 0]) }
    }

    /// Maps these frames of Xen's side by side.
    pub fn map(&self, frames: &[u64], writable: bool) -> io::Result<MmapRaw> {
        #[repr(C)]
        struct Batch {
            count: u32,
            domain: u16,
            address: u64,
            frames: *const u64,
            errors: *mut i32,
        }
        let mut options = MmapOptions::new();
        options.len(frames.len() * PAGE);
        let mapping = if writable {
            options.map_raw(&self.file)
        } else {
            options.map_raw_read_only(&self.file)
        }?;
        let mut errors = vec![0; frames.len()];
        let mut batch = Batch {
            count: frames.len() as u32,
            domain: DOMAIN_XEN,
            address: mapping.as_ptr() as u64,
            frames: frames.as_ptr(),
            errors: errors.as_mut_ptr(),
        };
        // SAFETY: both arrays have `count` entries, and the mapping has `count` pages.
        unsafe { ioctl(&self.file, b'P', 4, &mut batch) }?;
        match errors.into_iter().find(|&error| error != 0) {
            Some(error) => Err(io::Error::from_raw_os_error(-error)),
            None => Ok(mapping),
        }
    }

    /// Copies consecutive frames that Xen no longer changes.
    pub fn read_frames(&self, first: u64, bytes: usize) -> io::Result<Vec<u8>> {
        let frames: Vec<_> = (first..).take(bytes.div_ceil(PAGE)).collect();
        let mapping = self.map(&frames, false)?;
        // SAFETY: `map` has put a frame behind every page, and nobody writes them.
        Ok(unsafe { std::slice::from_raw_parts(mapping.as_ptr(), mapping.len()) }.to_vec())
    }
}

/// Xen's signal that a buffer is half full. Only one process can hold it, so it is also the lock
/// on the buffers, which xentrace honours too. The kernel releases it however the process ends.
pub struct Signal(File);

impl Signal {
    pub fn bind(devices: &Path) -> Result<Self> {
        let file = open(&devices.join("evtchn"))?;
        rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::NONBLOCK)
            .map_err(during("set up the event channel"))?;
        // SAFETY: the request takes the number of a virtual interrupt.
        match unsafe { ioctl(&file, b'E', 0, &mut { VIRQ_TRACE_BUFFER }) } {
            Ok(_port) => Ok(Self(file)),
            Err(cause)
                if matches!(cause.kind(), ErrorKind::AlreadyExists | ErrorKind::ResourceBusy) =>
            {
                Err(XenError::InUse)
            }
            Err(cause) => Err(during("listen for Xen's trace signal")(cause)),
        }
    }

    /// Sleeps until Xen signals, `bell` rings, `limit` passes or a signal handler runs. Of the
    /// threads that wait, one takes Xen's signal, and only that one gets true.
    pub fn wait(&self, limit: Duration, bell: Option<&Bell>) -> Result<bool> {
        let take = || {
            let other = bell.map_or(self.0.as_fd(), |bell| bell.0.as_fd());
            let [signalled, rung] = readable([self.0.as_fd(), other], limit)?;
            if let Some(bell) = bell.filter(|_| rung) {
                bell.silence();
            }
            let mut port = [0; 4];
            match signalled.then(|| (&self.0).read_exact(&mut port)) {
                // The port stays masked until its number is written back.
                Some(Ok(())) => (&self.0).write_all(&port).map(|()| true),
                Some(Err(cause)) if cause.kind() != ErrorKind::WouldBlock => Err(cause),
                _ => Ok(false),
            }
        };
        take().map_err(during("wait for Xen's trace signal"))
    }
}

/// Ends another thread's sleep.
pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> Result<Self> {
        eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map(Self)
            .map_err(during("make an eventfd"))
    }

    pub fn ring(&self) {
        // It can only fail if it is ringing already.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    fn silence(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }

    /// Sleeps until it rings or `limit` passes, and leaves it ringing.
    pub fn wait(&self, limit: Duration) -> Result<()> {
        readable([self.0.as_fd()], limit).map(drop).map_err(during("sleep"))
    }
}

fn readable<const N: usize>(files: [BorrowedFd; N], limit: Duration) -> io::Result<[bool; N]> {
    let mut files = files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN));
    match poll(&mut files, Timespec::try_from(limit).ok().as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(files.map(|file| !file.revents().is_empty())),
        Err(cause) => Err(cause.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_device_is_no_xen() {
        let empty = tempfile::tempdir().unwrap();
        let message = Privcmd::open(empty.path()).err().unwrap().to_string();
        assert!(
            message.starts_with("no Xen here") && message.contains("privcmd is missing"),
            "{message}"
        );
    }
}
