//! Reading one track at a time, and the counts of all tracks.

use serde::{Deserialize, Serialize};

use crate::{
    Activities, Batch, Cursor, Entry, Interpreter, Origin, Saved, Tally, Ticks, Trace, Track,
};

/// Reads one track batch by batch, and keeps its counts.
pub struct TrackReader {
    cursor: Option<Box<dyn Cursor>>,
    tally: Tally,
    batches: u64,
}

/// A place between two batches of a track, from which it can be read on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bookmark {
    cursor: Saved,
    /// The counts of all before it.
    pub tally: Tally,
    /// How many batches the track's cursor gave before it, the empty ones too.
    pub batches: u64,
}

impl TrackReader {
    /// Replaces `batch` with the next records, of which there is at least one; `false` at the end.
    pub fn read(&mut self, batch: &mut Batch) -> bool {
        batch.restart(self.tally);
        while let Some(cursor) = self.cursor.as_mut().filter(|_| batch.is_empty()) {
            self.batches += 1;
            if !cursor.next_batch(batch) {
                self.cursor = None;
            }
        }
        self.tally = *batch.tally();
        !batch.is_empty()
    }

    /// Appends what the next records mean to `out`, and returns whether more may follow.
    /// `scratch` is overwritten.
    pub fn read_activities(
        &mut self,
        scratch: &mut Batch,
        interpreter: &mut dyn Interpreter,
        out: &mut Activities,
    ) -> bool {
        let Some(cursor) = &mut self.cursor else { return false };
        scratch.restart(self.tally);
        self.batches += 1;
        if !cursor.next_activities(scratch, interpreter, out) {
            self.cursor = None;
        }
        self.tally = *scratch.tally();
        self.cursor.is_some()
    }

    /// Where it is; `None` at the end, or if the format cannot go back to a place.
    pub fn bookmark(&self) -> Option<Bookmark> {
        let cursor = self.cursor.as_ref()?.save()?;
        Some(Bookmark { cursor, tally: self.tally, batches: self.batches })
    }

    /// See [`Bookmark::batches`].
    pub fn batches(&self) -> u64 {
        self.batches
    }

    /// Moves a new reader to a bookmark of its track.
    pub fn go_to(&mut self, bookmark: &Bookmark) -> Option<()> {
        self.cursor.as_mut()?.restore(&bookmark.cursor)?;
        self.tally = bookmark.tally;
        self.batches = bookmark.batches;
        Some(())
    }

    /// The counts of all that was read.
    pub fn tally(&self) -> Tally {
        self.tally
    }
}

impl Track {
    /// Starts reading the track alone.
    pub fn reader(&self) -> TrackReader {
        TrackReader { cursor: Some(self.cursor()), tally: Tally::default(), batches: 0 }
    }

    /// A cursor at `bookmark`. The first batch that it is given must have the bookmark's tally.
    pub fn cursor_at(&self, bookmark: &Bookmark) -> Option<Box<dyn Cursor>> {
        let mut cursor = self.cursor();
        cursor.restore(&bookmark.cursor)?;
        Some(cursor)
    }
}

impl Trace {
    /// The time of the first event. Unless it is [known](Trace::known_times), it is found by reading
    /// the start of each track.
    pub fn first_time(&self) -> Option<Ticks> {
        self.known_times.as_ref().map(|times| *times.start()).or_else(|| self.openings().first())
    }

    /// The time of the last event. Unless it is known, it is found by reading the whole trace.
    pub fn last_time(&self) -> Option<Ticks> {
        self.known_times.as_ref().map(|times| *times.end()).or_else(|| self.totals().last())
    }

    /// The counts of each track, found by reading it to its end.
    pub fn totals(&self) -> Totals {
        Totals::read(self.tracks(), |_| true)
    }

    /// The counts of each track up to the end of the batch that holds its first event.
    pub fn openings(&self) -> Totals {
        Totals::read(self.tracks(), |tally| tally.events == 0)
    }
}

/// The counts of every track.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// In the order of [`Trace::tracks`].
    pub tracks: Vec<Tally>,
}

impl Totals {
    /// Nothing counted yet on any track of `trace`.
    pub fn zero(trace: &Trace) -> Self {
        Self { tracks: vec![Tally::default(); trace.tracks().len()] }
    }

    /// Reads each track for as long as it `needs_more`.
    pub(crate) fn read<'a>(
        tracks: impl IntoIterator<Item = &'a Track>,
        needs_more: impl Fn(&Tally) -> bool,
    ) -> Self {
        let mut batch = Batch::default();
        let tally = |track: &Track| {
            let mut reader = track.reader();
            while needs_more(&reader.tally) && reader.read(&mut batch) {}
            reader.tally
        };
        Self { tracks: tracks.into_iter().map(tally).collect() }
    }

    /// Counts one entry.
    #[inline]
    pub fn count(&mut self, origin: &Origin, entry: &Entry<'_>) {
        self.tracks[origin.track].count_entry(entry);
    }

    /// Adds up one count.
    pub fn sum(&self, count: impl Fn(&Tally) -> u64) -> u64 {
        self.tracks.iter().map(count).fold(0, u64::saturating_add)
    }

    /// Records that the producers logged.
    pub fn events(&self) -> u64 {
        self.sum(|tally| tally.events)
    }

    /// Events known to be lost.
    pub fn lost(&self) -> u64 {
        self.sum(|tally| tally.lost)
    }

    /// When the trace starts; `None` if it has no event.
    pub fn first(&self) -> Option<Ticks> {
        self.tracks.iter().filter(|tally| tally.events > 0).map(|tally| tally.first).min()
    }

    /// When the trace ends; `None` if it has no event.
    pub fn last(&self) -> Option<Ticks> {
        self.tracks.iter().filter(|tally| tally.events > 0).map(|tally| tally.last).max()
    }
}
