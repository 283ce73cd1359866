//! Moves one CPU's pages out of the kernel.
//!
//! They are read, many in one call. Splicing would have the kernel allocate, clear and free a page
//! for each, and they would still have to be copied to be checksummed.

use std::fs::File;
use std::io::{ErrorKind, IoSliceMut, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use hvtrace_formats::ftrace::{BufferStats, ENCODING, PageLayout};
use hvtrace_model::{Batch, Mark, Place};

use super::instance::{self, WAKE_PERCENT};
use super::stacks::Stacks;
use super::tracefs;
use crate::{Cannot, Capture, Result, SourceId, TrackId, monotonic};

/// A good size for a chunk.
pub(super) const CHUNK_BYTES: usize = 64 << 10;
/// An event is stamped before it can be read. This is far longer than writing one takes.
const COMMIT_NANOSECONDS: u64 = 10_000_000;

/// What all CPUs of a recording have in common.
#[derive(Clone)]
pub(super) struct Buffers {
    pub instance: PathBuf,
    pub source: SourceId,
    pub layout: PageLayout,
    pub stacks: Option<Arc<Stacks>>,
}

impl Buffers {
    /// The room that one thread reads into.
    pub fn space(&self) -> Batch {
        let mut space = Batch::default();
        space.bytes.resize(CHUNK_BYTES.next_multiple_of(self.layout.page_bytes), 0);
        space
    }

    fn is_full(&self, page: &[u8]) -> bool {
        self.layout.used_part(page).len() > self.layout.page_bytes / 8 * 7
    }
}

pub(super) struct Buffer {
    pub file: File,
    cpu: u32,
    /// Its size. That of a reserved CPU may differ from the others'.
    pages: usize,
    track: TrackId,
    all: Buffers,
}

impl Buffer {
    pub fn open(all: &Buffers, cpu: u32, capture: &Capture) -> Result<Self> {
        let path = all.instance.join(format!("per_cpu/cpu{cpu}/trace_pipe_raw"));
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path);
        let file = file.map_err(|cause| tracefs::refusal("open", &path, cause))?;
        let pages = instance::buffer_bytes(&all.instance, cpu)? as usize / all.layout.page_bytes;
        let track = capture.add_track(all.source, Place::Cpu(cpu), ENCODING.name)?;
        Ok(Self { file, cpu, pages, track, all: all.clone() })
    }

    /// Moves the pages that are full when the kernel calls, and says whether any was. Reading
    /// further would take the page that is being written, which is slow and wastes space.
    pub fn move_full(&self, space: &mut Batch, capture: &Capture) -> Result<bool> {
        let most = (self.pages * WAKE_PERCENT / 100).max(1);
        let full_pages = self.move_pages(most, space, capture, |last| !self.all.is_full(last))?;
        Ok(full_pages > 0)
    }

    /// Moves all that was logged until now, and says so to live readers.
    pub fn flush(&self, space: &mut Batch, capture: &Capture) -> Result<()> {
        let complete = monotonic().saturating_sub(COMMIT_NANOSECONDS);
        self.move_pages(self.all_pages(), space, capture, |last| {
            self.all.layout.start_time(last) >= Some(complete)
        })?;
        capture.mark(self.track, complete, Mark::Complete)
    }

    /// Moves what is left after tracing has stopped, and stores the kernel's counts.
    pub fn finish(&self, space: &mut Batch, capture: &Capture) -> Result<()> {
        // The limit matters only if tracing could not be stopped.
        self.move_pages(2 * self.all_pages(), space, capture, |_| false)?;
        let stats =
            tracefs::read(&self.all.instance.join(format!("per_cpu/cpu{}/stats", self.cpu)));
        let stats = BufferStats::parse(&stats?);
        capture.count(stats.read, stats.lost());
        if stats.refused > 0 {
            capture.loss(self.track, None, monotonic(), Some(stats.refused))?;
        }
        if stats.lost() > 0 {
            capture.update_source(self.all.source, |source| stats.add_to(source))?;
        }
        Ok(())
    }

    /// Enough reads for the whole buffer. The kernel has a page more than was asked for, and its
    /// pages hold a little less than their size.
    fn all_pages(&self) -> usize {
        self.pages + self.pages / 64 + 4
    }

    /// Moves up to `most` pages, or until `is_enough` says so of the last page of a read. Returns
    /// how many of them were full.
    fn move_pages(
        &self,
        mut most: usize,
        space: &mut Batch,
        capture: &Capture,
        is_enough: impl Fn(&[u8]) -> bool,
    ) -> Result<usize> {
        let page_bytes = self.all.layout.page_bytes;
        let mut full_pages = 0;
        while most > 0 {
            let length = self.read_pages(most, &mut space.bytes)?;
            if let Some(stacks) = &self.all.stacks {
                stacks.look_through(space, length);
            }
            let pages = &space.bytes[..length];
            full_pages += self.store(pages, capture)?;
            most -= length.div_ceil(page_bytes);
            if pages.chunks(page_bytes).next_back().is_none_or(&is_enough) {
                break;
            }
        }
        Ok(full_pages)
    }

    /// Reads up to `most` pages, and returns their length: 0 if the buffer is empty.
    fn read_pages(&self, most: usize, space: &mut [u8]) -> Result<usize> {
        let pages = space.chunks_mut(self.all.layout.page_bytes).take(most);
        let mut pages: Vec<_> = pages.map(IoSliceMut::new).collect();
        loop {
            match (&self.file).read_vectored(&mut pages) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(0),
                other => return other.cannot(format_args!("read the buffer of CPU {}", self.cpu)),
            }
        }
    }

    /// Stores pages as chunks, and returns how many were full. Only the last page of a chunk can
    /// be stored without its unused end, so a page that is not full ends one.
    fn store(&self, pages: &[u8], capture: &Capture) -> Result<usize> {
        let layout = self.all.layout;
        let mut full_pages = 0;
        let mut chunk_start = 0;
        for (index, page) in pages.chunks(layout.page_bytes).enumerate() {
            let page_start = index * layout.page_bytes;
            let page_end = page_start + page.len();
            let is_full = self.all.is_full(page);
            full_pages += usize::from(is_full);
            if !is_full || page_end == pages.len() {
                let chunk = &pages[chunk_start..page_start + layout.used_part(page).len()];
                let time = layout.start_time(chunk).unwrap_or_else(monotonic);
                capture.chunk(self.track, time, chunk)?;
                chunk_start = page_end;
            }
        }
        Ok(full_pages)
    }
}
