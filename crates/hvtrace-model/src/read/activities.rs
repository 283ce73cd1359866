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
    /// Each activity that is not local, and the last one.
    stops: Vec<Stop>,
    tally: Tally,
}

/// Where a run of local activities ends.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub index: usize,
    /// The latest time in the buffer up to and with this activity.
    pub latest: Ticks,
}

impl Buffer {
    /// `Vec::clear` would visit each activity, though only those at stops may have anything to free.
    fn clear(&mut self) {
        for stop in self.stops.drain(..) {
            self.activities[stop.index].1 = Activity::GuestEntry;
        }
        // A forgotten drain leaves the vector empty, without a look at what it held.
        std::mem::forget(self.activities.drain(..));
        self.activities.clear();
    }

    /// Finds the stops from index `from` on, while those activities are still in the cache.
    fn find_stops(&mut self, from: usize, mut latest: Ticks) -> Ticks {
        for (index, (time, activity)) in (from..).zip(&self.activities[from..]) {
            latest = latest.max(*time);
            if !activity.is_local() {
                self.stops.push(Stop { index, latest });
            }
        }
        latest
    }
}

impl Job for Interpreting {
    type Buffer = Buffer;

    fn fill(&mut self, buffer: &mut Buffer, scratch: &mut Batch) {
        buffer.clear();
        let mut latest = 0;
        let TrackReader { cursor, tally } = &mut self.reader;
        while let Some(open) = cursor.as_mut().filter(|_| buffer.activities.len() < self.enough) {
            scratch.restart(*tally);
            let from = buffer.activities.len();
            if !open.next_activities(scratch, &mut *self.interpreter, &mut buffer.activities) {
                *cursor = None;
            }
            *tally = *scratch.tally();
            latest = buffer.find_stops(from, latest);
        }
        if buffer.activities.last().is_some_and(|(_, last)| last.is_local()) {
            buffer.stops.push(Stop { index: buffer.activities.len() - 1, latest });
        }
        buffer.tally = self.reader.tally();
    }
}

/// A track's place in its present buffer.
pub(super) struct Head {
    buffer: Buffer,
    pub next: usize,
    next_stop: usize,
    pub origin: Origin,
}

impl Head {
    #[inline]
    fn time(&self) -> Option<Ticks> {
        self.buffer.activities.get(self.next).map(|&(time, _)| time)
    }

    /// Now and then, loads the next few cache lines together. A CPU's own prefetcher follows too
    /// few streams for a large host, and the merge would wait for each line in turn.
    #[inline]
    fn warm(&self) {
        const AHEAD: usize = 32;
        if self.next.is_multiple_of(AHEAD) {
            let lines = self.rest().iter().take(AHEAD).step_by(2);
            std::hint::black_box(lines.fold(0, |all, (time, _)| all | time));
        }
    }

    /// The buffer from `next` on. It is empty only at the end of the track.
    #[inline]
    pub fn rest(&self) -> &[(Ticks, Activity)] {
        &self.buffer.activities[self.next..]
    }

    /// The first stop from `next` on; `None` at the end of the track.
    #[inline]
    pub fn stop(&mut self) -> Option<Stop> {
        while self.buffer.stops.get(self.next_stop)?.index < self.next {
            self.next_stop += 1;
        }
        Some(self.buffer.stops[self.next_stop])
    }

    #[inline]
    pub fn advance(&mut self, prefetch: &mut Prefetch<Interpreting>) {
        self.next += 1;
        if self.next == self.buffer.activities.len() {
            prefetch.swap(self.origin.track, &mut self.buffer);
            (self.next, self.next_stop) = (0, 0);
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
            Head { buffer, next: 0, next_stop: 0, origin }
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
            head.warm();
            tournament.replace(track, head.time());
        }
        Totals { tracks: heads.iter().map(Head::tally).collect() }
    }
}
