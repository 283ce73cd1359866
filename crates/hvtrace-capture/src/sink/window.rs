//! The recent part of a recording, in memory: a flight recorder.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use hvtrace_model::{Mark, Source, Ticks};

use super::{Item, Sink, SourceId, TrackId};

#[derive(Clone)]
enum Held {
    Chunk(TrackId, Ticks, Arc<[u8]>),
    Other(Item<'static>),
}

impl Held {
    fn bytes(&self) -> usize {
        size_of::<(Instant, Self)>()
            + if let Self::Chunk(_, _, bytes) = self { bytes.len() } else { 0 }
    }
}

/// Pieces of a recording that can be written as a whole one. A clone shares the chunks.
#[derive(Clone, Default)]
pub struct Recent {
    sources: Vec<Arc<Source>>,
    tracks: Vec<Item<'static>>,
    /// The last dropped mark of each track, among those that stay true until the next of their kind.
    standing: BTreeMap<(usize, u32), Item<'static>>,
    held: VecDeque<(Instant, Held)>,
    bytes: usize,
    /// When the newest piece that had to go for lack of room had come.
    squeezed: Option<Instant>,
}

impl Recent {
    fn drop_oldest(&mut self) -> Option<Instant> {
        let (arrived, oldest) = self.held.pop_front()?;
        self.bytes -= oldest.bytes();
        if let Held::Other(
            item @ Item::Mark { track, mark: mark @ (Mark::Masked(_) | Mark::Writer(_)), .. },
        ) = oldest
        {
            let key = (track.0, mark.encode().0);
            match mark {
                Mark::Masked(false) => self.standing.remove(&key),
                _ => self.standing.insert(key, item),
            };
        }
        Some(arrived)
    }

    /// Drops what came before `time`.
    pub fn forget_before(&mut self, time: Instant) {
        while self.held.front().is_some_and(|oldest| oldest.0 < time) {
            self.drop_oldest();
        }
    }

    /// Whether something that came at `time` or later was dropped for lack of room.
    pub fn is_short_of(&self, time: Instant) -> bool {
        self.squeezed.is_some_and(|squeezed| squeezed >= time)
    }

    /// Writes it to `out` as a whole recording.
    pub fn write(&self, mut out: Box<dyn Sink>) -> io::Result<()> {
        for (index, source) in self.sources.iter().enumerate() {
            out.put(Item::Source(SourceId(index), source))?;
        }
        self.tracks.iter().try_for_each(|&track| out.put(track))?;
        self.write_entries(out)
    }

    /// The same, for a sink that has the sources and tracks already.
    pub(super) fn write_entries(&self, mut out: Box<dyn Sink>) -> io::Result<()> {
        self.standing.values().try_for_each(|&mark| out.put(mark))?;
        for (_, held) in &self.held {
            out.put(match *held {
                Held::Chunk(track, time, ref bytes) => Item::Chunk { track, time, bytes },
                Held::Other(item) => item,
            })?;
        }
        out.finish()
    }
}

/// A sink that holds the newest chunks. Its clones are handles, through which others trim and copy it.
#[derive(Clone)]
pub struct Window {
    recent: Arc<Mutex<Recent>>,
    limit: usize,
}

impl Window {
    /// Holds `limit` bytes at most, or one chunk if that is more.
    pub fn new(limit: usize) -> Self {
        Self { recent: Arc::default(), limit }
    }

    /// What it holds. The recording waits while this is kept, so clone it in order to write it.
    pub fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sink for Window {
    fn put(&mut self, item: Item<'_>) -> io::Result<()> {
        let mut recent = self.recent();
        let held = match item {
            Item::Source(id, source) => {
                let source = Arc::new(source.clone());
                match recent.sources.get_mut(id.0) {
                    Some(known) => *known = source,
                    None => recent.sources.push(source),
                }
                return Ok(());
            }
            Item::Track { track, source, place, encoding } => {
                recent.tracks.push(Item::Track { track, source, place, encoding });
                return Ok(());
            }
            Item::Mark { mark: Mark::Complete, .. } | Item::End(_) => return Ok(()),
            Item::Mark { track, time, mark } => Held::Other(Item::Mark { track, time, mark }),
            Item::Chunk { track, time, bytes } => Held::Chunk(track, time, bytes.into()),
            Item::Loss { track, since, until, count } => {
                Held::Other(Item::Loss { track, since, until, count })
            }
        };
        recent.bytes += held.bytes();
        while recent.bytes > self.limit
            && let Some(arrived) = recent.drop_oldest()
        {
            recent.squeezed = Some(arrived);
        }
        recent.held.push_back((Instant::now(), held));
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

/// Gives everything to two sinks.
impl<A: Sink, B: Sink> Sink for (A, B) {
    fn put(&mut self, item: Item<'_>) -> io::Result<()> {
        self.0.put(item).and(self.1.put(item))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().and(self.1.flush())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Box::new(self.0).finish().and(Box::new(self.1).finish())
    }
}
