//! The recent part of a recording, in memory.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use hvtrace_model::{Mark, Source, Ticks};

use super::item::{Item, Sink, SourceId, TrackId};

/// A chunk, a loss or a mark, and when it came.
#[derive(Clone)]
struct Entry {
    arrived: Instant,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Chunk { track: TrackId, time: Ticks, bytes: Arc<[u8]> },
    Other(Item<'static>),
}

impl Entry {
    fn memory(&self) -> usize {
        match &self.content {
            Content::Chunk { bytes, .. } => size_of::<Self>() + bytes.len(),
            Content::Other(_) => size_of::<Self>(),
        }
    }

    fn item(&self) -> Item<'_> {
        match self.content {
            Content::Chunk { track, time, ref bytes } => Item::Chunk { track, time, bytes },
            Content::Other(item) => item,
        }
    }
}

/// Pieces of a recording that can be written as a whole one. A clone shares the chunks.
#[derive(Clone, Default)]
pub struct WindowContents {
    sources: Vec<Arc<Source>>,
    tracks: Vec<Item<'static>>,
    /// Dropped marks that are still true, because each holds until the next of its kind. They are
    /// filed by track and kind.
    standing_marks: BTreeMap<(usize, u32), Item<'static>>,
    entries: VecDeque<Entry>,
    memory: usize,
    /// The arrival of the newest entry that had to go for lack of room.
    last_overflow: Option<Instant>,
}

impl WindowContents {
    /// Drops what came before `moment`.
    pub fn forget_before(&mut self, moment: Instant) {
        while self.entries.front().is_some_and(|oldest| oldest.arrived < moment) {
            self.drop_oldest();
        }
    }

    /// Whether something that came at `moment` or later was dropped for lack of room.
    pub fn has_overflowed_since(&self, moment: Instant) -> bool {
        self.last_overflow.is_some_and(|arrived| arrived >= moment)
    }

    /// Writes it to `out` as a whole recording.
    pub fn write(&self, mut out: Box<dyn Sink>) -> io::Result<()> {
        for (index, source) in self.sources.iter().enumerate() {
            out.put(Item::Source(SourceId(index), source))?;
        }
        for &track in &self.tracks {
            out.put(track)?;
        }
        self.write_entries(out)
    }

    /// The same, for a sink that has the sources and tracks already.
    pub(super) fn write_entries(&self, mut out: Box<dyn Sink>) -> io::Result<()> {
        for &mark in self.standing_marks.values() {
            out.put(mark)?;
        }
        for entry in &self.entries {
            out.put(entry.item())?;
        }
        out.finish()
    }

    fn set_source(&mut self, id: SourceId, source: &Source) {
        let source = Arc::new(source.clone());
        match self.sources.get_mut(id.0) {
            Some(known) => *known = source,
            None => self.sources.push(source),
        }
    }

    fn push(&mut self, content: Content, limit: usize) {
        let entry = Entry { arrived: Instant::now(), content };
        self.memory += entry.memory();
        while self.memory > limit
            && let Some(arrived) = self.drop_oldest()
        {
            self.last_overflow = Some(arrived);
        }
        self.entries.push_back(entry);
    }

    /// Returns when the dropped entry had come.
    fn drop_oldest(&mut self) -> Option<Instant> {
        let oldest = self.entries.pop_front()?;
        self.memory -= oldest.memory();
        if let Content::Other(item @ Item::Mark { track, mark, .. }) = oldest.content {
            let (kind, _) = mark.encode();
            match mark {
                Mark::Masked(false) => _ = self.standing_marks.remove(&(track.0, kind)),
                Mark::Masked(true) | Mark::Writer(_) => {
                    self.standing_marks.insert((track.0, kind), item);
                }
                _ => {}
            }
        }
        Some(oldest.arrived)
    }
}

/// A sink that holds the newest chunks. Its clones are handles, through which others trim and copy it.
#[derive(Clone)]
pub struct Window {
    contents: Arc<Mutex<WindowContents>>,
    limit: usize,
}

impl Window {
    /// Holds `limit` bytes at most, or one chunk if that is more.
    pub fn new(limit: usize) -> Self {
        Self { contents: Arc::default(), limit }
    }

    /// What it holds. The recording waits while this is kept, so clone it in order to write it.
    pub fn contents(&self) -> MutexGuard<'_, WindowContents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sink for Window {
    fn put(&mut self, item: Item<'_>) -> io::Result<()> {
        let mut contents = self.contents();
        // Items are built anew to shed the lifetime, which only sources and chunks need.
        match item {
            Item::Source(id, source) => contents.set_source(id, source),
            Item::Track { track, source, place, encoding } => {
                contents.tracks.push(Item::Track { track, source, place, encoding });
            }
            // These serve only a reader that follows the recording live.
            Item::Mark { mark: Mark::Complete, .. } | Item::End(_) => {}
            Item::Mark { track, time, mark } => {
                contents.push(Content::Other(Item::Mark { track, time, mark }), self.limit);
            }
            Item::Chunk { track, time, bytes } => {
                contents.push(Content::Chunk { track, time, bytes: bytes.into() }, self.limit);
            }
            Item::Loss { track, since, until, count } => {
                let loss = Item::Loss { track, since, until, count };
                contents.push(Content::Other(loss), self.limit);
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
