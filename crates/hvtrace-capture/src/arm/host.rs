//! From outside, through the machine's memory, with no help from any guest.

use std::fs::{File, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hvtrace::{Control, Header};
use hvtrace_arm::{Descriptor, Directory, Mailbox, PAGE_BYTES, PoolKind};
use hvtrace_formats::pool::split_offset;

use super::mapping::{MappedPage, Memory};
use super::{Hypervisor, Link, refused};
use crate::pool::{PoolAccess, in_file};
use crate::{Error, Result};

/// How long the hypervisor may take to answer. It looks every few milliseconds.
const PATIENCE: Duration = Duration::from_secs(5);
const PAGE: u64 = PAGE_BYTES as u64;

struct Host {
    memory: Memory,
    path: PathBuf,
    writable: bool,
    mailbox: MappedPage,
    /// Added to a physical address, wrapping, it gives the offset in the file.
    shift: u64,
    kernel: Option<Descriptor>,
}

/// `None` leaves the place to the reader of plain pools, which says what is wrong with it.
pub(super) fn open(place: &str) -> Result<Option<Hypervisor>> {
    let split = split_offset(Path::new(place));
    let (path, offset) =
        split.map_or((Path::new(place), None), |(path, offset)| (path, Some(offset)));
    let open = |write| {
        File::options()
            .read(true)
            .write(write)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
            .map(|file| (file, write))
    };
    let Ok((file, writable)) = open(true).or_else(|_| open(false)) else { return Ok(None) };
    let memory = Memory { file, name: path.display().to_string() };
    let Some(at) = find_mailbox(&memory, offset) else { return Ok(None) };

    let (mailbox, next) = (memory.page(at, writable)?, memory.page(at + PAGE, false)?);
    let (Some(opened), Some(directory)) =
        (Mailbox::open(mailbox.words()), Directory::open(next.words()))
    else {
        return Ok(None);
    };
    let shift = at.wrapping_sub(opened.address());
    let is_named = |pool: &Descriptor| {
        offset.is_none_or(|it| it == at || it == pool.address.wrapping_add(shift))
    };
    let pools: Vec<_> = directory.pools().filter(is_named).collect();
    let kernel = directory.pools().find(|pool| pool.kind == PoolKind::Kernel);
    Ok((!pools.is_empty()).then(|| {
        Hypervisor::new(Host { memory, path: path.into(), writable, mailbox, shift, kernel }, pools)
    }))
}

/// The mailbox at `offset`, or else the first in the file: a guest can forge only later ones.
fn find_mailbox(memory: &Memory, offset: Option<u64>) -> Option<u64> {
    let (file, metadata) = (&memory.file, memory.file.metadata().ok()?);
    let mut header = [0; Header::BYTES];
    let end = match offset {
        Some(at)
            if memory.page(at, false).is_ok_and(|page| Mailbox::open(page.words()).is_some()) =>
        {
            return Some(at);
        }
        _ if !metadata.is_file() => return None,
        // A pool that takes requests itself needs no search.
        Some(at) => {
            file.read_exact_at(&mut header, at).ok()?;
            Header::parse(&header).ok().filter(|it| it.control != Control::Mailbox).map(|_| at)?
        }
        None => metadata.len().saturating_sub(PAGE),
    };
    let mut magic = [0; 8];
    (0..end)
        .step_by(PAGE_BYTES)
        .find(|&at| file.read_exact_at(&mut magic, at).is_ok() && magic == Mailbox::MAGIC)
}

fn wait_for<T>(limit: Duration, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match poll() {
            None if start.elapsed() < limit => std::thread::sleep(Duration::from_millis(1)),
            outcome => return outcome,
        }
    }
}

impl Host {
    fn mailbox(&self) -> Result<Mailbox<'_>> {
        let gone = || {
            Error::new(format!(
                "the mailbox in {} is gone; has the machine restarted?",
                self.memory.name
            ))
        };
        Mailbox::open(self.mailbox.words()).ok_or_else(gone)
    }

    fn request(&self, pool: u32, mask: u64) -> Result<()> {
        let mailbox = self.mailbox()?;
        let ticket = mailbox.request(pool, mask);
        let silent = "the hypervisor does not answer, so it has hung, crashed or been paused; the mask will change if it runs again";
        let answer =
            wait_for(PATIENCE, || mailbox.answer(ticket)).ok_or_else(|| Error::new(silent))?;
        answer.map_err(|cause| refused("change", cause))?;
        // It answers just before it applies the mask, and then its pool shows the change.
        if let Some(kernel) = self.kernel.and_then(|kernel| self.map(&kernel).ok()) {
            wait_for(PATIENCE / 5, || kernel.reader().settings().filter(|now| now.mask == mask));
        }
        Ok(())
    }
}

impl Link for Host {
    fn map(&self, pool: &Descriptor) -> Result<Arc<dyn PoolAccess>> {
        let offset = pool.address.wrapping_add(self.shift);
        let mapped = self.memory.pool(offset, pool.size, false)?;
        let takes_requests = self.writable && mapped.reader().header().control == Control::Mailbox;
        if takes_requests { in_file::at(&self.path, offset) } else { Ok(mapped) }
    }

    fn mask(&self, _: u32, kind: PoolKind) -> Result<u64> {
        Ok(self.mailbox()?.mask(kind))
    }

    fn set_mask(&self, pool: u32, mask: u64) -> Result<()> {
        let Memory { file, name } = &self.memory;
        if !self.writable {
            return Err(Error::new(format!("cannot change the mask: {name} is read-only")));
        }
        // The mailbox holds one request, so hosts take turns.
        let take = || (!matches!(file.try_lock(), Err(TryLockError::WouldBlock))).then_some(());
        wait_for(2 * PATIENCE, take)
            .ok_or_else(|| Error::new(format!("another program is using the mailbox in {name}")))?;
        let outcome = self.request(pool, mask);
        let _ = file.unlock();
        outcome
    }
}
