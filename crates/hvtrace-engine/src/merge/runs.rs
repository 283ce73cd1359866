//! A merge that leaves most activities out of the merging.
//!
//! Entries, exits and calls are nearly all of a busy trace, and concern only the task that holds
//! their CPU. They can wait until something else happens there, and then be taken in one run, with
//! that task's state in the cache. Only the activities between the runs are put in time order.
//!
//! ```text
//! CPU 0   c c c c S c c c c c c S      taken as:  cccc S  (CPU 0),  eeeeee S  (CPU 1),
//! CPU 1    e e e e e e S e e e                    cccccc S  (CPU 0),  ...
//! ```
//!
//! Switches and wake-ups can wait too, while they concern only tasks that keep to that CPU. An
//! [`Outlook`] says so.
//!
//! A lane that another's activity reaches catches up first, and defers nothing more until its next
//! turn. So the work of catching up is never more than that of merging every activity.

use hvtrace_model::{Activity, Origin, Ticks, Totals, Trace};

use super::activities::{Interpreted, Interpreting, RunEnd};
use super::heads::{Buffer, Head};
use super::prefetch::Prefetch;
use super::tournament::Tournament;
use crate::warming::{warm, warm_all};

/// A switch and its wake-up end about four runs, so this looks a few switches ahead.
const RUN_ENDS_WARMED_AHEAD: usize = 24;
/// Deferring no more than a few switches is no reason for a longer buffer.
const RUN_ENDS_IN_SHORT_RUN: usize = 24;

/// Deferred activities of one track.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub origin: &'a Origin,
    /// A time before this, or before another in the run, counts as that one.
    pub since: Ticks,
    pub activities: &'a [(Ticks, Activity)],
}

/// The other lanes that must have deferred nothing when something is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Nobody,
    /// This lane, if it has deferred more than its holder's own work.
    SchedulerOf(usize),
    Lane(usize),
    Everyone,
}

/// Says how many of a track's next activities may wait. It is asked about them in their order.
pub(crate) trait Outlook {
    /// Whether the [deferrable](super::Deferrable) ones that come next may, from `first` on.
    fn admits_run(&self, first: &Activity) -> bool;

    /// Whether `activity` may, which is not one of those.
    fn admit(&mut self, activity: &Activity) -> bool;
}

/// The place in time order of an activity that cannot wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    /// No earlier than that of any activity before it on its track.
    pub time: Ticks,
    pub track: usize,
}

/// See the [module](self).
pub(crate) struct RunMerge {
    tracks: Vec<Deferred>,
    /// Tracks that share a lane must stay in order among themselves, so they defer nothing.
    only_track_of_lane: Vec<Option<usize>>,
    /// The tracks to visit when everyone must catch up: all that are behind, and some that were.
    listed: Vec<usize>,
    tracks_behind: usize,
    activities_taken: u64,
    prefetch: Prefetch<Interpreting>,
    tournament: Tournament,
}

impl RunMerge {
    /// `jobs` has one for each track of `trace`. A time before `start` counts as that.
    pub fn new(trace: &Trace, jobs: impl Iterator<Item = Interpreting>, start: Ticks) -> Self {
        let (heads, prefetch) = Head::start_all(trace, jobs);
        let mut tracks_of_lane = vec![Vec::new(); trace.lanes().len()];
        for head in &heads {
            tracks_of_lane[head.origin.lane].push(head.origin.track);
        }
        let only_track = |tracks: &Vec<usize>| (tracks.len() == 1).then(|| tracks[0]);
        let tracks: Vec<_> = heads.into_iter().map(|head| Deferred::new(head, start)).collect();
        Self {
            tournament: Tournament::new(tracks.iter().map(Deferred::next_time)),
            tracks,
            only_track_of_lane: tracks_of_lane.iter().map(only_track).collect(),
            listed: Vec::new(),
            tracks_behind: 0,
            activities_taken: 0,
            prefetch,
        }
    }

    /// `None` once all tracks have ended.
    #[inline]
    pub fn next_turn(&self) -> Option<Turn> {
        self.tournament.winner_and_time().map(|(track, time)| Turn { time, track })
    }

    #[inline]
    pub fn head(&self, track: usize) -> &Head<Interpreted> {
        &self.tracks[track].head
    }

    /// The time of a track's next turn.
    #[inline]
    pub fn due(&self, track: usize) -> Option<Ticks> {
        self.tournament.head(track)
    }

    /// The first few activities that a track has not deferred.
    #[inline]
    pub fn after_run(&self, track: usize) -> &[(Ticks, Activity)] {
        /// Enough for an exit, a wake-up, a switch and an entry.
        const FEW: usize = 8;
        let track = &self.tracks[track];
        let after = &track.head.rest()[track.deferred().len()..];
        &after[..after.len().min(FEW)]
    }

    /// Asks for the memory that holds a track's place.
    #[inline]
    pub fn warm_place(&self, track: usize) {
        warm(&self.tracks[track]);
    }

    /// Once that has arrived, asks for what the track's next few turns will read.
    #[inline]
    pub fn warm_activities(&self, index: usize) {
        let track = &self.tracks[index];
        warm_all(track.deferred());
        warm_all(self.after_run(index));
        let run_ends = &track.head.buffer.run_ends[track.passed_run_ends..];
        warm_all(&run_ends[..run_ends.len().min(self.after_run(index).len())]);
    }

    #[inline]
    pub fn is_any_behind(&self) -> bool {
        self.tracks_behind > 0
    }

    /// How many activities it has moved past.
    #[inline]
    pub fn activities_taken(&self) -> u64 {
        self.activities_taken
    }

    /// Hands over all that the track whose turn it is has deferred.
    #[inline]
    pub fn take_own_run(&mut self, turn: Turn, take: impl FnOnce(Run<'_>)) {
        let track = &mut self.tracks[turn.track];
        if track.is_behind() {
            let length = track.deferred().len();
            track.hand_over(length, take);
            self.activities_taken += length as u64;
            self.tracks_behind -= 1;
        }
    }

    /// Hands over what the lanes in `reach` have deferred from before `turn`.
    #[inline]
    pub fn catch_up(&mut self, reach: Reach, turn: Turn, mut take: impl FnMut(Run<'_>)) {
        match reach {
            Reach::Nobody => {}
            Reach::Lane(lane) | Reach::SchedulerOf(lane) => {
                if let Some(track) = self.only_track_of_lane[lane]
                    && (reach == Reach::Lane(lane) || self.tracks[track].defers_run_ends)
                {
                    self.catch_up_track(track, turn, &mut take);
                }
            }
            Reach::Everyone => {
                while let Some(track) = self.listed.pop() {
                    self.tracks[track].is_listed = false;
                    self.catch_up_track(track, turn, &mut take);
                }
            }
        }
    }

    #[inline(never)]
    fn catch_up_track(&mut self, index: usize, turn: Turn, take: &mut impl FnMut(Run<'_>)) {
        let track = &mut self.tracks[index];
        if !track.is_behind() {
            return;
        }
        let times = track.deferred().iter().map(|(time, _)| track.since.max(*time));
        let mut length = 0;
        let mut latest = track.since;
        for time in times.take_while(|&time| Turn { time, track: index } < turn) {
            length += 1;
            latest = latest.max(time);
        }
        track.hand_over(length, take);
        self.activities_taken += length as u64;
        track.since = latest;
        track.patience = 0;
        track.undeferred = track.head.next;
        self.tracks_behind -= 1;
        self.tournament.replace(index, track.next_time());
    }

    /// Moves past the activity of `turn`, and defers as many of the next as `outlook` admits.
    #[inline]
    pub fn advance(&mut self, turn: Turn, outlook: Option<impl Outlook>) {
        let track = &mut self.tracks[turn.track];
        track.advance(turn.time, &mut self.prefetch);
        self.activities_taken += 1;
        let owns_lane = self.only_track_of_lane[track.head.origin.lane].is_some();
        let end = outlook.filter(|_| owns_lane).and_then(|outlook| track.plan(outlook));
        let Some(end) = end.filter(|end| end.index > track.head.next) else {
            return self.tournament.replace(turn.track, track.next_time());
        };
        track.undeferred = end.index;
        self.tracks_behind += 1;
        if !track.is_listed {
            track.is_listed = true;
            self.listed.push(turn.track);
        }
        self.tournament.replace(turn.track, Some(end.latest.max(track.since)));
    }

    /// A lone track has nothing to be merged with, so each of its buffers is one run.
    pub fn take_all_if_lone(&mut self, mut take: impl FnMut(Run<'_>)) {
        let [track] = &mut self.tracks[..] else { return };
        while let Some(&end) = track.head.buffer.run_ends.last() {
            let head = &mut track.head;
            take(Run { origin: &head.origin, since: track.since, activities: head.rest() });
            head.next = end.index;
            track.advance(end.latest, &mut self.prefetch);
        }
        self.tournament.replace(0, None);
    }

    /// The counts so far. They run up to a buffer ahead, and are exact at the end.
    pub fn totals(&self) -> Totals {
        Totals { tracks: self.tracks.iter().map(|track| track.head.buffer.tally()).collect() }
    }
}

/// A track whose activities from `head.next` up to `undeferred` are deferred.
struct Deferred {
    head: Head<Interpreted>,
    /// The index of the next activity that cannot wait.
    undeferred: usize,
    /// How many of the buffer's run ends are known to lie before `head.next`.
    passed_run_ends: usize,
    /// The latest time before `head.next`.
    since: Ticks,
    /// Some of the deferred activities end runs: it has deferred switches or wake-ups.
    defers_run_ends: bool,
    /// How many run ends it may try to defer. Being reached wastes that work, so it grows again
    /// from nothing afterwards.
    patience: usize,
    /// It is in [`RunMerge::listed`].
    is_listed: bool,
}

impl Deferred {
    fn new(head: Head<Interpreted>, since: Ticks) -> Self {
        Self {
            head,
            undeferred: 0,
            passed_run_ends: 0,
            since,
            defers_run_ends: false,
            patience: 0,
            is_listed: false,
        }
    }

    #[inline]
    fn is_behind(&self) -> bool {
        self.head.next < self.undeferred
    }

    #[inline]
    fn deferred(&self) -> &[(Ticks, Activity)] {
        &self.head.rest()[..self.undeferred - self.head.next]
    }

    #[inline]
    fn next_time(&self) -> Option<Ticks> {
        self.head.time().map(|time| time.max(self.since))
    }

    /// Finds the last run end before which everything may wait. A buffer's last one never waits.
    #[inline]
    fn plan(&mut self, mut outlook: impl Outlook) -> Option<RunEnd> {
        let buffer = &self.head.buffer;
        while buffer.run_ends.get(self.passed_run_ends)?.index < self.head.next {
            self.passed_run_ends += 1;
        }
        let ahead = &buffer.run_ends[self.passed_run_ends..];
        let mut run_start = self.head.next;
        let mut planned = 0;
        for end in ahead {
            if end.index > run_start && !outlook.admits_run(buffer.activity(run_start)) {
                break;
            }
            planned += 1;
            if planned > self.patience || !outlook.admit(buffer.activity(end.index)) {
                break;
            }
            run_start = end.index + 1;
            // These lie far apart, and none is in the cache yet.
            if let Some(later) = ahead.get(planned + RUN_ENDS_WARMED_AHEAD) {
                warm(buffer.activity(later.index));
            }
        }
        if planned > self.patience {
            self.patience = 2 * planned;
        }
        self.defers_run_ends = planned > 1;
        let end = ahead[..planned].last().copied();
        self.head.buffer.cuts_run_short |=
            planned == ahead.len() && planned > RUN_ENDS_IN_SHORT_RUN;
        end
    }

    #[inline]
    fn hand_over(&mut self, length: usize, take: impl FnOnce(Run<'_>)) {
        if length > 0 {
            let activities = &self.head.rest()[..length];
            take(Run { origin: &self.head.origin, since: self.since, activities });
            self.head.next += length;
        }
    }

    /// Moves past an activity of this `time`.
    #[inline]
    fn advance(&mut self, time: Ticks, prefetch: &mut Prefetch<Interpreting>) {
        self.head.advance(prefetch);
        if self.head.next == 0 {
            self.passed_run_ends = 0;
        }
        self.since = self.since.max(time);
        self.undeferred = self.head.next;
    }
}
