//! Every activity of a trace, in time order: the fast path of the analyses.
//!
//! Tracks are decoded and interpreted before they are merged, so that this work runs in parallel
//! and events that mean nothing never reach the merge.

use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, AddressSpace, Batch, Bookmark, Interpreter, Origin, Saved, Tally, Ticks,
    Totals, Trace, TrackReader,
};
use serde::{Deserialize, Serialize};

use super::heads::{Buffer, Head, Merge};
use super::prefetch::{Job, items_per_buffer};
use crate::warming::{warm_all, warm_long};

/// The activities in a long buffer. A run ends with its buffer, and in one this long each of a CPU's
/// tasks runs many times while its state is in the cache.
const LONG_RUN: usize = 2048;
/// Bounds the memory of the long buffers of all tracks together.
const MOST_ITEMS_IN_LONG_RUNS: usize = 1 << 19;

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
    /// For a track that is taken in long runs.
    items_per_long_buffer: usize,
    /// How many activities it has given.
    activities: u64,
    leaves_bookmarks: bool,
    deferrable: Deferrable,
}

/// The activities that make up runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deferrable {
    /// All that are [local](Activity::is_local).
    Local,
    /// After an entry, each exit that the next entry ends at once, unless it [`may_be_kick`];
    /// and after a call, each further call. No run has both.
    RoundTrips,
}

/// A write to a device may hand work to a thread on another CPU.
#[inline]
pub(crate) fn may_be_kick(space: AddressSpace, write: Option<bool>) -> bool {
    write == Some(true) && matches!(space, AddressSpace::Port | AddressSpace::Mmio)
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
        let long = LONG_RUN.min(MOST_ITEMS_IN_LONG_RUNS / trace.tracks().len().max(1));
        let tracks = trace.tracks().iter().zip(trace.track_interpreters());
        tracks.map(move |(track, interpreter)| Self {
            reader: track.reader(),
            interpreter,
            items_per_buffer,
            items_per_long_buffer: items_per_buffer.max(long),
            activities: 0,
            leaves_bookmarks: false,
            deferrable: Deferrable::Local,
        })
    }

    /// Gives each buffer a bookmark of its start.
    pub fn leaving_bookmarks(self) -> Self {
        Self { leaves_bookmarks: true, ..self }
    }

    pub fn finding_runs_of(self, deferrable: Deferrable) -> Self {
        Self { deferrable, ..self }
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
        warm_long(&buffer.activities);
        warm_long(&buffer.run_ends);
        let was_too_short = std::mem::take(&mut buffer.cuts_run_short);
        let items = if was_too_short { self.items_per_long_buffer } else { self.items_per_buffer };
        buffer.clear();
        buffer.bookmark = if self.leaves_bookmarks { self.bookmark() } else { None };
        buffer.activities_before = self.activities;
        let mut latest = 0;
        let mut has_more = true;
        while has_more && buffer.activities.len() < items {
            let from = buffer.activities.len();
            let interpreter = self.interpreter.as_mut();
            has_more = self.reader.read_activities(scratch, interpreter, &mut buffer.activities);
            // They are looked at while they are still in the cache.
            latest = match self.deferrable {
                Deferrable::Local => buffer.end_local_runs(from, latest),
                Deferrable::RoundTrips => buffer.end_runs_of_round_trips(from, latest),
            };
        }
        if let Some(last) = buffer.activities.len().checked_sub(1)
            && buffer.run_ends.last().is_none_or(|end| end.index < last)
        {
            buffer.run_ends.push(RunEnd { index: last, latest });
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
    /// Each activity that is not deferrable, and the last one.
    pub(super) run_ends: Vec<RunEnd>,
    /// Some activity may own memory. If none does, clearing skips them, and so misses no cache.
    owns_memory: bool,
    /// The merge would have deferred a long run further, had it gone on.
    pub(super) cuts_run_short: bool,
    tally: Tally,
    pub bookmark: Option<Arc<ActivityBookmark>>,
    /// How many activities its track has before it.
    pub activities_before: u64,
    /// How many batches its track has up to its end.
    pub batches_read: u64,
}

/// The activity that ends a run of deferrable ones.
#[derive(Clone, Copy)]
pub(super) struct RunEnd {
    pub index: usize,
    /// The latest time in the buffer up to and with this activity.
    pub latest: Ticks,
}

impl Interpreted {
    #[inline]
    pub(super) fn activity(&self, index: usize) -> &Activity {
        &self.activities[index].1
    }

    fn clear(&mut self) {
        self.run_ends.clear();
        if !std::mem::take(&mut self.owns_memory) {
            // A forgotten drain leaves the vector empty, without a look at what it held.
            std::mem::forget(self.activities.drain(..));
        }
        self.activities.clear();
    }

    #[inline(always)]
    fn end_run(&mut self, index: usize, latest: Ticks) {
        self.owns_memory |= may_own_memory(&self.activities[index].1);
        self.run_ends.push(RunEnd { index, latest });
    }

    /// Adds the run ends from index `from` on, and returns the latest time.
    fn end_local_runs(&mut self, from: usize, mut latest: Ticks) -> Ticks {
        for index in from..self.activities.len() {
            let (time, activity) = &self.activities[index];
            latest = latest.max(*time);
            if !activity.is_local() {
                self.end_run(index, latest);
            }
        }
        latest
    }

    /// As [`Interpreted::end_local_runs`]. The last activity is never inside a run.
    fn end_runs_of_round_trips(&mut self, from: usize, mut latest: Ticks) -> Ticks {
        let mut index = from;
        while let Some((time, activity)) = self.activities.get(index) {
            let is_entry = matches!(activity, Activity::GuestEntry);
            let is_call = matches!(activity, Activity::Call(_));
            latest = latest.max(*time);
            self.end_run(index, latest);
            index += 1;
            while is_entry
                && let Some((trip, [_, ..])) = split_round_trip(&self.activities[index..])
            {
                latest = trip.iter().fold(latest, |latest, (time, _)| latest.max(*time));
                index += trip.len();
            }
            while is_call && let [(time, Activity::Call(_)), _, ..] = self.activities[index..] {
                latest = latest.max(time);
                index += 1;
            }
        }
        latest
    }
}

/// Whether `activity` may have to be dropped. Only the commonest are ruled out.
#[inline(always)]
fn may_own_memory(activity: &Activity) -> bool {
    let is_common = matches!(
        activity,
        Activity::Running(_)
            | Activity::State { .. }
            | Activity::Wake(_)
            | Activity::WakeByInterrupt(_)
            | Activity::Priority { .. }
            | Activity::UserSpace(_)
            | Activity::HaltWaited { .. }
            | Activity::HaltPolled { .. }
            | Activity::VirqInjected { .. }
    );
    !is_common && !activity.is_local()
}

type Timed = [(Ticks, Activity)];

/// The round trip at the start of `activities`, and what follows it.
#[inline(always)]
fn split_round_trip(activities: &Timed) -> Option<(&Timed, &Timed)> {
    let [(_, Activity::GuestExit { .. }), after @ ..] = activities else { return None };
    match *after {
        [(_, Activity::GuestEntry), ..] => Some(activities.split_at(2)),
        [(_, Activity::ExitAccess { space, write, .. }), (_, Activity::GuestEntry), ..]
            if !may_be_kick(space, write) =>
        {
            Some(activities.split_at(3))
        }
        _ => None,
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
    pub fn next_activity(&self) -> &Activity {
        self.buffer.activity(self.next)
    }

    /// The same with its time, for a merge that takes one activity at a time.
    #[inline]
    fn activity(&self) -> &(Ticks, Activity) {
        self.warm_cache();
        &self.buffer.activities[self.next]
    }

    /// Now and then, asks for the next few cache lines together. A CPU's own prefetcher follows too
    /// few streams for a large host, and the merge would wait for each line in turn.
    #[inline]
    fn warm_cache(&self) {
        const AHEAD: usize = 32;
        if self.next.is_multiple_of(AHEAD) {
            warm_all(self.rest());
        }
    }
}
