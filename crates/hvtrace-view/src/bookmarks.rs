//! Enters a trace's events in the middle, from bookmarks that were left along each track.

use std::sync::{Arc, Mutex, PoisonError};

use hvtrace_model::{Batch, Bookmark, Cursor, Ticks, Trace, Track, TrackReader};

/// The events between the bookmarks of all tracks together, and the least for one track.
const SPACING: u64 = 1 << 18;
const LEAST_SPACING: u64 = 1 << 13;

pub struct Bookmarks {
    trace: Trace,
    /// For each track, in order. Every search leaves more behind.
    tracks: Arc<Vec<Mutex<Vec<Bookmark>>>>,
}

impl Bookmarks {
    pub fn new(trace: &Trace) -> Self {
        let tracks = trace.tracks().iter().map(|_| Mutex::default()).collect();
        Self { trace: trace.clone(), tracks: Arc::new(tracks) }
    }

    /// The trace without the batches that end before `time`.
    pub fn from(&self, time: Ticks) -> Trace {
        let tracks = Arc::clone(&self.tracks);
        let spacing = (SPACING / tracks.len().max(1) as u64).max(LEAST_SPACING);
        self.trace.through(move |index, track| seek(track, &tracks[index], time, spacing))
    }

    /// Leaves bookmarks all along the trace.
    pub fn spread(&self) {
        self.from(Ticks::MAX).openings();
    }
}

fn seek(track: &Track, bookmarks: &Mutex<Vec<Bookmark>>, time: Ticks, spacing: u64) -> Resumed {
    let lock = || bookmarks.lock().unwrap_or_else(PoisonError::into_inner);
    let mut reader = track.reader();
    if let Some(nearest) = lock().iter().rfind(|bookmark| bookmark.tally.last < time) {
        reader.go_to(nearest).expect("a track can go back to its own bookmark");
    }
    let mut batch = Batch::default();
    while reader.read(&mut batch) {
        if reader.tally().last >= time {
            return Resumed { reader, first: Some(batch) };
        }
        let mut all = lock();
        let marked_events = all.last().map_or(0, |last| last.tally.events);
        if reader.tally().events >= marked_events + spacing {
            all.extend(reader.bookmark());
        }
    }
    Resumed { reader, first: None }
}

struct Resumed {
    reader: TrackReader,
    first: Option<Batch>,
}

impl Cursor for Resumed {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        self.first.take().map(|first| *batch = first).is_some() || self.reader.read(batch)
    }
}

/// The trace with each track ending at its first batch that passes `time`.
pub fn ending_after(trace: &Trace, time: Ticks) -> Trace {
    trace.through(move |_, track| Ending { cursor: track.cursor(), time })
}

struct Ending {
    cursor: Box<dyn Cursor>,
    time: Ticks,
}

impl Cursor for Ending {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        self.cursor.next_batch(batch) && batch.tally().last <= self.time
    }
}
