//! Moves one CPU's pages out of the kernel.
//!
//! They are read, many in one call. Splicing would have the kernel allocate, clear and free a page
//! for each, and they would still have to be copied to be checksummed.

use std::fs::File;
use std::io::{ErrorKind, IoSliceMut, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use hvtrace_formats::ftrace::{BufferStats, ENCODING, PageLayout};
use hvtrace_model::{Mark, Place};

use super::tracefs::{read, refusal};
use crate::{Cannot, Capture, Result, SourceId, TrackId, monotonic};

/// A good size for a chunk.
pub(super) const CHUNK_BYTES: usize = 64 << 10;
/// How full a buffer is when the kernel calls for it. The rest covers the reader's delay.
pub(super) const WAKE_PERCENT: usize = 40;
/// An event is stamped before it can be read. This is far longer than writing one takes.
const COMMIT_NANOSECONDS: u64 = 10_000_000;

/// What all CPUs of a recording have in common.
#[derive(Clone)]
pub(super) struct Buffers {
    pub instance: PathBuf,
    pub source: SourceId,
    pub layout: PageLayout,
    /// The size of each.
    pub bytes: u64,
}

impl Buffers {
    /// The room that one thread reads into.
    pub fn space(&self) -> Vec<u8> {
        vec![0; CHUNK_BYTES.next_multiple_of(self.layout.page_bytes)]
    }

    fn pages(&self) -> usize {
        self.bytes as usize / self.layout.page_bytes
    }

    /// Enough reads for a whole buffer: the kernel has a page more than asked for, and its pages hold a little less.
    fn all_pages(&self) -> usize {
        self.pages() + self.pages() / 64 + 4
    }

    fn is_full(&self, page: &[u8]) -> bool {
        self.layout.used_part(page).len() > self.layout.page_bytes / 8 * 7
    }
}

pub(super) struct Buffer {
    pub file: File,
    cpu: u32,
    track: TrackId,
    all: Buffers,
}

impl Buffer {
    pub fn open(all: &Buffers, cpu: u32, capture: &Capture) -> Result<Self> {
        let path = all.instance.join(format!("per_cpu/cpu{cpu}/trace_pipe_raw"));
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path);
        let file = file.map_err(|cause| refusal("open", &path, cause))?;
        let track = capture.add_track(all.source, Place::Cpu(cpu), ENCODING.name)?;
        Ok(Self { file, cpu, track, all: all.clone() })
    }

    /// Moves the pages that are full when the kernel calls, and says whether any was. Reading
    /// further would take the page that is being written, which is slow and wastes space.
    pub fn move_full(&mut self, space: &mut [u8], capture: &Capture) -> Result<bool> {
        let most = (self.all.pages() * WAKE_PERCENT / 100).max(1);
        Ok(self.move_pages(most, space, capture, |last| !self.all.is_full(last))? > 0)
    }

    /// Moves all that was logged until now, and says so to live readers.
    pub fn flush(&mut self, space: &mut [u8], capture: &Capture) -> Result<()> {
        let complete = monotonic().saturating_sub(COMMIT_NANOSECONDS);
        let is_later = |last: &[u8]| self.all.layout.start_time(last) >= Some(complete);
        self.move_pages(self.all.all_pages(), space, capture, is_later)?;
        capture.mark(self.track, complete, Mark::Complete)
    }

    /// Moves what is left after tracing has stopped, and stores the kernel's counts.
    pub fn finish(&mut self, space: &mut [u8], capture: &Capture) -> Result<()> {
        // The limit matters only if tracing could not be stopped.
        self.move_pages(2 * self.all.all_pages(), space, capture, |_| false)?;
        let stats = BufferStats::parse(&read(
            &self.all.instance.join(format!("per_cpu/cpu{}/stats", self.cpu)),
        )?);
        capture.count(stats.read, stats.lost());
        if stats.refused > 0 {
            capture.loss(self.track, None, monotonic(), Some(stats.refused))?;
        }
        if stats.lost() > 0 {
            capture.update_source(self.all.source, |source| stats.add_to(source))?;
        }
        Ok(())
    }

    /// Moves up to `most` pages, or until `is_enough` says so of the last page of a read. Returns
    /// how many of them were full.
    fn move_pages(
        &self,
        mut most: usize,
        space: &mut [u8],
        capture: &Capture,
        is_enough: impl Fn(&[u8]) -> bool,
    ) -> Result<usize> {
        let (layout, mut full) = (self.all.layout, 0);
        while most > 0 {
            let mut pages: Vec<_> =
                space.chunks_mut(layout.page_bytes).take(most).map(IoSliceMut::new).collect();
            let length = match (&self.file).read_vectored(&mut pages) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => break,
                other => other.cannot(format_args!("read the buffer of CPU {}", self.cpu))?,
            };
            // Only the last page of a chunk can be stored without its unused end.
            let mut start = 0;
            for (page, at) in
                space[..length].chunks(layout.page_bytes).zip((0..).step_by(layout.page_bytes))
            {
                let is_full = self.all.is_full(page);
                (most, full) = (most - 1, full + usize::from(is_full));
                if !is_full || at + page.len() == length {
                    let chunk = &space[start..at + layout.used_part(page).len()];
                    capture.chunk(
                        self.track,
                        layout.start_time(chunk).unwrap_or_else(monotonic),
                        chunk,
                    )?;
                    start = at + page.len();
                }
            }
            if space[..length].chunks(layout.page_bytes).next_back().is_none_or(&is_enough) {
                break;
            }
        }
        Ok(full)
    }
}
