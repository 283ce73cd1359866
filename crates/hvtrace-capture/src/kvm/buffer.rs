//! Moves one CPU's pages out of the kernel.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use hvtrace_formats::ftrace::{BufferStats, ENCODING, PageLayout};
use hvtrace_model::{Mark, Place};
use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, splice};

use super::tracefs::{read, refusal};
use crate::{Cannot, Capture, Result, SourceId, TrackId, monotonic};

/// What a pipe holds by default, and a good size for a chunk.
pub(super) const CHUNK_BYTES: usize = 64 << 10;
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

/// The way out of the kernel for one thread. Pages go into the pipe by reference, many at a time.
pub(super) struct Conduit {
    pipe: (PipeReader, PipeWriter),
    chunk: Vec<u8>,
}

impl Conduit {
    pub fn new(layout: PageLayout) -> Result<Self> {
        Ok(Self {
            pipe: io::pipe().cannot("make a pipe")?,
            chunk: vec![0; CHUNK_BYTES.next_multiple_of(layout.page_bytes)],
        })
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

    /// Moves the full pages, up to a whole buffer of them, and returns their size.
    pub fn move_full(&mut self, conduit: &mut Conduit, capture: &Capture) -> Result<u64> {
        let (Conduit { pipe, chunk }, cpu) = (conduit, self.cpu);
        let mut moved = 0;
        while moved <= self.all.bytes {
            let length =
                match splice(&self.file, None, &pipe.1, None, chunk.len(), SpliceFlags::NONBLOCK) {
                    Ok(0) | Err(Errno::AGAIN | Errno::INTR) => break,
                    other => other.cannot(format_args!("take the pages of CPU {cpu}"))?,
                };
            pipe.0.read_exact(&mut chunk[..length]).cannot("read from a pipe")?;
            self.store(&chunk[..length], capture)?;
            moved += length as u64;
            if length < chunk.len() {
                break;
            }
        }
        Ok(moved)
    }

    /// Moves the next page even if it is not full, and says whether there was one.
    pub fn move_one(&mut self, conduit: &mut Conduit, capture: &Capture) -> Result<bool> {
        let page = &mut conduit.chunk[..self.all.layout.page_bytes];
        let length = loop {
            match self.file.read(page) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => break 0,
                other => {
                    break other.cannot(format_args!("read the buffer of CPU {}", self.cpu))?;
                }
            }
        };
        if length > 0 {
            self.store(self.all.layout.used_part(&page[..length]), capture)?;
        }
        Ok(length > 0)
    }

    /// Moves all that was logged until now, and says so to live readers.
    pub fn flush(&mut self, conduit: &mut Conduit, capture: &Capture) -> Result<()> {
        let complete = monotonic().saturating_sub(COMMIT_NANOSECONDS);
        // Older kernels splice nothing while a page is half read, so the rest of that goes first.
        if self.move_one(conduit, capture)? {
            self.move_full(conduit, capture)?;
            self.move_one(conduit, capture)?;
        }
        capture.mark(self.track, complete, Mark::Complete)
    }

    /// Moves what is left after tracing has stopped, and stores the kernel's counts.
    pub fn finish(&mut self, conduit: &mut Conduit, capture: &Capture) -> Result<()> {
        // The limit matters only if tracing could not be stopped.
        for _ in 0..=self.all.bytes / self.all.layout.page_bytes as u64 + 2 {
            if self.move_full(conduit, capture)? == 0 && !self.move_one(conduit, capture)? {
                break;
            }
        }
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

    fn store(&self, pages: &[u8], capture: &Capture) -> Result<()> {
        capture.chunk(
            self.track,
            self.all.layout.start_time(pages).unwrap_or_else(monotonic),
            pages,
        )
    }
}
