//! From outside, through the machine's memory, with no help from any guest.

use std::fs::TryLockError;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hvtrace::{Control, Header};
use hvtrace_arm::{Descriptor, Directory, Mailbox, PAGE_BYTES, PoolKind};
use hvtrace_formats::pool::split_offset;

use super::error::ArmError;
use super::link::{Found, Link};
use super::mapping::{MappedPage, Memory};
use crate::Result;
use crate::pool::{PoolAccess, in_file};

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
pub(super) fn open(place: &str) -> Result<Option<Found>> {
    let (path, offset) = match split_offset(Path::new(place)) {
        Some((path, offset)) => (path, Some(offset)),
        None => (Path::new(place), None),
    };
    let Ok((file, writable)) = in_file::open_memory(path) else { return Ok(None) };
    let memory = Memory { file, name: path.display().to_string() };
    let Some(at) = find_mailbox(&memory, offset) else { return Ok(None) };

    let mailbox = memory.page(at, writable)?;
    let next_page = memory.page(at + PAGE, false)?;
    let Some(opened) = Mailbox::open(mailbox.words()) else { return Ok(None) };
    let Some(directory) = Directory::open(next_page.words()) else { return Ok(None) };
    let shift = at.wrapping_sub(opened.address());
    let is_named = |pool: &Descriptor| {
        offset.is_none_or(|it| it == at || it == pool.address.wrapping_add(shift))
    };
    let pools: Vec<_> = directory.pools().filter(is_named).collect();
    let kernel = directory.pools().find(|pool| pool.kind == PoolKind::Kernel);
    let host = Host { memory, path: path.into(), writable, mailbox, shift, kernel };
    Ok((!pools.is_empty()).then(|| Found { link: Arc::new(host), pools }))
}

/// The mailbox at `offset`, or else the first in the file: a guest can forge only later ones.
fn find_mailbox(memory: &Memory, offset: Option<u64>) -> Option<u64> {
    let file = &memory.file;
    let metadata = file.metadata().ok()?;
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
        let mailbox = Mailbox::open(self.mailbox.words());
        mailbox.ok_or_else(|| ArmError::MailboxIsGone { file: self.memory.name.clone() }.into())
    }

    fn request(&self, pool: u32, mask: u64) -> Result<()> {
        let mailbox = self.mailbox()?;
        let ticket = mailbox.request(pool, mask);
        let answer = wait_for(PATIENCE, || mailbox.answer(ticket)).ok_or(ArmError::NoAnswer)?;
        answer.map_err(ArmError::CannotChangeMask)?;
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
            return Err(ArmError::ReadOnly { file: name.clone() }.into());
        }
        // The mailbox holds one request, so hosts take turns.
        let take = || (!matches!(file.try_lock(), Err(TryLockError::WouldBlock))).then_some(());
        wait_for(2 * PATIENCE, take)
            .ok_or_else(|| ArmError::MailboxIsBusy { file: name.clone() })?;
        let outcome = self.request(pool, mask);
        let _ = file.unlock();
        outcome
    }
}
