//! Every activity of a trace, in time order: the fast path of the analyses.
//!
//! Tracks are decoded and interpreted before they are merged, so that this work runs in parallel
//! and events that mean nothing never reach the merge.

use super::prefetch::{Job, Prefetch};
use super::tournament::Tournament;
use crate::{
    Activities, Activity, Batch, Interpreter, Origin, Tally, Ticks, Totals, Trace, TrackReader,
};

/// Activities held for all tracks together, in each of two sets of buffers.
const BUFFERED: usize = 1 << 16;

pub(super) struct Interpreting {
    reader: TrackReader,
    interpreter: Box<dyn Interpreter>,
    /// Enough activities to be worth a hand-over between threads.
    enough: usize,
}

#[derive(Default)]
pub(super) struct Buffer {
    activities: Activities,
    tally: Tally,
}

impl Job for Interpreting {
    type Buffer = Buffer;

    fn fill(&mut self, buffer: &mut Buffer, scratch: &mut Batch) {
        clear(&mut buffer.activities);
        let TrackReader { cursor, tally } = &mut self.reader;
        while let Some(open) = cursor.as_mut().filter(|_| buffer.activities.len() < self.enough) {
            scratch.restart(*tally);
            if !open.next_activities(scratch, &mut *self.interpreter, &mut buffer.activities) {
                *cursor = None;
            }
            *tally = *scratch.tally();
        }
        buffer.tally = self.reader.tally();
    }
}

/// `Vec::clear` would call the destructor of each activity, though few have anything to free.
fn clear(activities: &mut Activities) {
    for (_, activity) in activities.drain(..) {
        if !activity.owns_memory() {
            std::mem::forget(activity);
        }
    }
}

/// A track's place in its present buffer.
pub(super) struct Head {
    buffer: Buffer,
    pub next: usize,
    pub origin: Origin,
}

impl Head {
    #[inline]
    fn time(&self) -> Option<Ticks> {
        self.buffer.activities.get(self.next).map(|&(time, _)| time)
    }

    /// The buffer from `next` on. It is empty only at the end of the track.
    #[inline]
    pub fn rest(&self) -> &[(Ticks, Activity)] {
        &self.buffer.activities[self.next..]
    }

    #[inline]
    pub fn advance(&mut self, prefetch: &mut Prefetch<Interpreting>) {
        self.next += 1;
        if self.next == self.buffer.activities.len() {
            prefetch.swap(self.origin.track, &mut self.buffer);
            self.next = 0;
        }
    }

    pub fn tally(&self) -> Tally {
        self.buffer.tally
    }
}

impl Trace {
    pub(super) fn start_interpreting(&self) -> (Prefetch<Interpreting>, Vec<Head>) {
        let enough = (BUFFERED / self.tracks().len().max(1)).clamp(256, 16_384);
        let jobs = self.tracks().iter().zip(self.track_interpreters());
        let jobs = jobs.map(|(track, interpreter)| Interpreting {
            reader: track.reader(),
            interpreter,
            enough,
        });
        let mut prefetch = Prefetch::new(jobs, self.workers);
        let start = |origin: Origin| {
            let mut buffer = Buffer::default();
            prefetch.swap(origin.track, &mut buffer);
            Head { buffer, next: 0, origin }
        };
        let heads = self.origins().into_iter().map(start).collect();
        (prefetch, heads)
    }

    /// Calls `each` with every activity in time order, and returns the trace's counts.
    ///
    /// A track with no activities is read to its end first, so live tracks need [`Trace::entries`].
    pub fn activities(&self, mut each: impl FnMut(&Origin, Ticks, &Activity)) -> Totals {
        let (mut prefetch, mut heads) = self.start_interpreting();
        let mut tournament = Tournament::new(&heads.iter().map(Head::time).collect::<Vec<_>>());
        while let Some(track) = tournament.winner() {
            let head = &mut heads[track];
            let (time, activity) = &head.buffer.activities[head.next];
            each(&head.origin, *time, activity);
            head.advance(&mut prefetch);
            tournament.replace(track, head.time());
        }
        Totals { tracks: heads.iter().map(Head::tally).collect() }
    }
}
