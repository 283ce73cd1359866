//! Keeps only the end of a recording.

use std::collections::VecDeque;
use std::io;

use hvtrace_model::{Mark, Ticks};

use super::{Item, Sink, TrackId};

/// Holds the newest chunks in memory, and passes them on when the recording ends.
pub struct RingSink {
    out: Box<dyn Sink>,
    held: VecDeque<Held>,
    bytes: usize,
    limit: usize,
}

enum Held {
    Chunk(TrackId, Ticks, Box<[u8]>),
    Other(Item<'static>),
}

impl Held {
    fn bytes(&self) -> usize {
        size_of::<Self>() + if let Self::Chunk(_, _, bytes) = self { bytes.len() } else { 0 }
    }
}

impl RingSink {
    /// Keeps `limit` bytes for `out`, or one chunk if that is more.
    pub fn new(out: Box<dyn Sink>, limit: usize) -> Self {
        Self { out, held: VecDeque::new(), bytes: 0, limit }
    }
}

impl Sink for RingSink {
    fn put(&mut self, item: Item<'_>) -> io::Result<()> {
        let held = match item {
            Item::Source(..) | Item::Track { .. } => return self.out.put(item),
            Item::Mark { mark: Mark::Complete, .. } | Item::End(_) => return Ok(()),
            Item::Mark { track, time, mark } => Held::Other(Item::Mark { track, time, mark }),
            Item::Chunk { track, time, bytes } => Held::Chunk(track, time, bytes.into()),
            Item::Loss { track, since, until, count } => {
                Held::Other(Item::Loss { track, since, until, count })
            }
        };
        self.bytes += held.bytes();
        while self.bytes > self.limit
            && let Some(oldest) = self.held.pop_front()
        {
            self.bytes -= oldest.bytes();
            // These stay true until the next of their kind, so the end cannot be read without them.
            if let Held::Other(item @ Item::Mark { mark: Mark::Masked(_) | Mark::Writer(_), .. }) =
                oldest
            {
                self.out.put(item)?;
            }
        }
        self.held.push_back(held);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        for held in &self.held {
            self.out.put(match *held {
                Held::Chunk(track, time, ref bytes) => Item::Chunk { track, time, bytes },
                Held::Other(item) => item,
            })?;
        }
        self.out.finish()
    }
}
