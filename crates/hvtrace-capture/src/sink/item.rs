//! What a recording is made of, and what takes it.

use std::io;
use std::sync::Arc;

use hvtrace_model::{Mark, Place, Source, Ticks};

/// A source of a recording. They are numbered from 0 in the order in which they are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceId(pub usize);

/// A track of a recording. They are numbered from 0 in the order in which they are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrackId(pub usize);

/// One piece of a recording.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Item<'a> {
    /// A new source, or all that is now known of an earlier one.
    Source(SourceId, &'a Source),
    /// A new track, and the name of its chunks' encoding.
    Track {
        track: TrackId,
        source: SourceId,
        place: Place,
        encoding: &'static str,
    },
    /// Events in the producer's encoding, from about `time`.
    Chunk {
        track: TrackId,
        time: Ticks,
        bytes: &'a [u8],
    },
    /// A loss that the chunks do not show. See [`hvtrace_model::Batch::push_loss`].
    Loss {
        track: TrackId,
        since: Option<Ticks>,
        until: Ticks,
        count: Option<u64>,
    },
    Mark {
        track: TrackId,
        time: Ticks,
        mark: Mark,
    },
    /// Nothing more comes on this track, so a live reader need not wait for it.
    End(TrackId),
}

/// An [`Item`] that can be kept, or sent to another thread. A clone shares the bytes.
#[derive(Clone)]
pub(crate) enum OwnedItem {
    Source(SourceId, Arc<Source>),
    Chunk {
        track: TrackId,
        time: Ticks,
        bytes: Arc<[u8]>,
    },
    /// One of the others, which borrow nothing.
    Plain(Item<'static>),
}

impl From<Item<'_>> for OwnedItem {
    fn from(item: Item<'_>) -> Self {
        Self::Plain(match item {
            Item::Source(id, source) => return Self::Source(id, Arc::new(source.clone())),
            Item::Chunk { track, time, bytes } => {
                return Self::Chunk { track, time, bytes: bytes.into() };
            }
            Item::Track { track, source, place, encoding } => {
                Item::Track { track, source, place, encoding }
            }
            Item::Loss { track, since, until, count } => Item::Loss { track, since, until, count },
            Item::Mark { track, time, mark } => Item::Mark { track, time, mark },
            Item::End(track) => Item::End(track),
        })
    }
}

impl OwnedItem {
    pub fn borrow(&self) -> Item<'_> {
        match self {
            Self::Source(id, source) => Item::Source(*id, source),
            Self::Chunk { track, time, bytes } => Item::Chunk { track: *track, time: *time, bytes },
            Self::Plain(item) => *item,
        }
    }
}

/// Takes a recording. A sink may pass it on to others: to keep a window of it, or to watch it.
pub trait Sink: Send {
    /// Takes the next piece. An error ends the recording.
    fn put(&mut self, item: Item<'_>) -> io::Result<()>;

    /// Passes on whatever is buffered. It is called on a timer.
    fn flush(&mut self) -> io::Result<()>;

    /// Ends the recording.
    fn finish(self: Box<Self>) -> io::Result<()>;

    /// For a sink that may fall behind for long. Chunks are then held back outside `put`, which
    /// must not wait.
    fn room(&self) -> Option<Arc<dyn Room>> {
        None
    }
}

/// Says whether a slow [`Sink`] can take more.
pub trait Room: Send + Sync {
    /// Whether it can now.
    fn has_room(&self) -> bool;

    /// Returns when it can, or when it never will.
    fn wait_for_room(&self);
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
