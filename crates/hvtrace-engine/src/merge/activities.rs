//! Every activity of a trace, in time order: the fast path of the analyses.
//!
//! Tracks are decoded and interpreted before they are merged, so that this work runs in parallel
//! and events that mean nothing never reach the merge.

use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, Batch, Bookmark, Interpreter, Origin, Saved, Tally, Ticks, Totals, Trace,
    TrackReader,
};
use serde::{Deserialize, Serialize};

use super::heads::{Buffer, Head, Merge};
use super::prefetch::{Job, items_per_buffer};

pub(super) fn for_each(trace: &Trace, mut each: impl FnMut(&Origin, Ticks, &Activity)) -> Totals {
    let mut merge = Merge::new(trace, Interpreting::each_track(trace));
    while let Some(track) = merge.earliest() {
        let head = merge.head(track);
        let (time, activity) = head.activity();
        each(&head.origin, *time, activity);
        merge.advance(track);
    }
    merge.totals()
}

/// Reads one track as activities.
pub(crate) struct Interpreting {
    reader: TrackReader,
    interpreter: Box<dyn Interpreter>,
    items_per_buffer: usize,
    /// How many activities it has given.
    activities: u64,
    leaves_bookmarks: bool,
}

/// All that it takes to interpret a track from its middle.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ActivityBookmark {
    pub reader: Bookmark,
    pub interpreter: Saved,
    /// How many activities come before it.
    pub activities: u64,
}

impl Interpreting {
    pub fn each_track(trace: &Trace) -> impl Iterator<Item = Self> {
        let items_per_buffer = items_per_buffer(trace);
        let tracks = trace.tracks().iter().zip(trace.track_interpreters());
        tracks.map(move |(track, interpreter)| Self {
            reader: track.reader(),
            interpreter,
            items_per_buffer,
            activities: 0,
            leaves_bookmarks: false,
        })
    }

    /// Gives each buffer a bookmark of its start.
    pub fn leaving_bookmarks(self) -> Self {
        Self { leaves_bookmarks: true, ..self }
    }

    pub fn bookmark(&self) -> Option<Arc<ActivityBookmark>> {
        Some(Arc::new(ActivityBookmark {
            reader: self.reader.bookmark()?,
            interpreter: self.interpreter.save()?,
            activities: self.activities,
        }))
    }
}

impl Job for Interpreting {
    type Buffer = Interpreted;

    fn fill(&mut self, buffer: &mut Interpreted, scratch: &mut Batch) {
        buffer.clear();
        buffer.bookmark = if self.leaves_bookmarks { self.bookmark() } else { None };
        buffer.activities_before = self.activities;
        let mut latest = 0;
        let mut has_more = true;
        while has_more && buffer.activities.len() < self.items_per_buffer {
            let from = buffer.activities.len();
            let interpreter = self.interpreter.as_mut();
            has_more = self.reader.read_activities(scratch, interpreter, &mut buffer.activities);
            latest = buffer.find_run_ends(from, latest);
        }
        if buffer.activities.last().is_some_and(|(_, last)| last.is_local()) {
            buffer.run_ends.push(RunEnd { index: buffer.activities.len() - 1, latest });
        }
        buffer.tally = self.reader.tally();
        buffer.batches_read = self.reader.batches();
        self.activities += buffer.activities.len() as u64;
    }
}

/// A buffer of activities.
#[derive(Default)]
pub(crate) struct Interpreted {
    activities: Activities,
    /// Each activity that is not local, and the last one.
    pub(super) run_ends: Vec<RunEnd>,
    tally: Tally,
    pub bookmark: Option<Arc<ActivityBookmark>>,
    /// How many activities its track has before it.
    pub activities_before: u64,
    /// How many batches its track has up to its end.
    pub batches_read: u64,
}

/// The activity that ends a run of local ones.
#[derive(Clone, Copy)]
pub(super) struct RunEnd {
    pub index: usize,
    /// The latest time in the buffer up to and with this activity.
    pub latest: Ticks,
}

impl Interpreted {
    /// `Vec::clear` would visit each activity, though only those that end runs can own memory.
    fn clear(&mut self) {
        for end in self.run_ends.drain(..) {
            self.activities[end.index].1 = Activity::GuestEntry;
        }
        // A forgotten drain leaves the vector empty, without a look at what it held.
        std::mem::forget(self.activities.drain(..));
        self.activities.clear();
    }

    /// Looks at the activities from index `from` on, while they are still in the cache.
    fn find_run_ends(&mut self, from: usize, mut latest: Ticks) -> Ticks {
        for (index, (time, activity)) in (from..).zip(&self.activities[from..]) {
            latest = latest.max(*time);
            if !activity.is_local() {
                self.run_ends.push(RunEnd { index, latest });
            }
        }
        latest
    }
}

impl Buffer for Interpreted {
    #[inline]
    fn len(&self) -> usize {
        self.activities.len()
    }

    #[inline]
    fn time(&self, index: usize) -> Option<Ticks> {
        self.activities.get(index).map(|&(time, _)| time)
    }

    fn tally(&self) -> Tally {
        self.tally
    }
}

impl Head<Interpreted> {
    /// The buffer from `next` on. It is empty only at the end of the track.
    #[inline]
    pub(super) fn rest(&self) -> &[(Ticks, Activity)] {
        &self.buffer.activities[self.next..]
    }

    /// The next activity, of a track that has not ended.
    #[inline]
    pub fn activity(&self) -> &(Ticks, Activity) {
        self.warm_cache();
        &self.buffer.activities[self.next]
    }

    /// Now and then, loads the next few cache lines together. A CPU's own prefetcher follows too
    /// few streams for a large host, and the merge would wait for each line in turn.
    #[inline]
    fn warm_cache(&self) {
        const AHEAD: usize = 32;
        if self.next.is_multiple_of(AHEAD) {
            let lines = self.rest().iter().take(AHEAD).step_by(2);
            std::hint::black_box(lines.fold(0, |all, (time, _)| all | time));
        }
    }
}
