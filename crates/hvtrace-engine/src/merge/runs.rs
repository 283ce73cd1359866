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

use hvtrace_model::{Activity, Origin, Ticks, Totals, Trace};

use super::activities::{Interpreted, Interpreting, RunEnd};
use super::heads::{Buffer, Head};
use super::prefetch::Prefetch;
use super::tournament::Tournament;

/// Takes activities from [`crate::InTimeOrder::activities_in_runs`]. No time given is earlier than one before it
/// on the same track.
pub trait RunConsumer {
    /// Takes an activity at its place in time order.
    fn take(&mut self, origin: &Origin, time: Ticks, activity: &Activity);

    /// Takes deferred activities, later than other tracks' later ones. A time before `since`, or
    /// before another in the run, counts as that one.
    fn take_run(&mut self, origin: &Origin, since: Ticks, run: &[(Ticks, Activity)]);

    /// Whether this track's [local](Activity::is_local) activities may be deferred, as things stand.
    fn may_defer(&self, origin: &Origin) -> bool;

    /// Whether other tracks must catch up before `activity` is taken. Only such an activity may
    /// change what [`RunConsumer::may_defer`] says of them.
    fn reaches_others(&self, origin: &Origin, activity: &Activity) -> bool;
}

pub(super) fn for_each(trace: &Trace, consumer: &mut impl RunConsumer) -> Totals {
    let (mut heads, mut prefetch) = Head::start_all(trace, Interpreting::each_track(trace));
    if let [head] = &mut heads[..] {
        take_lone_track(head, &mut prefetch, consumer);
        return Totals { tracks: vec![head.buffer.tally()] };
    }
    let mut tracks = Deferred::each(heads);
    for track in &mut tracks {
        track.plan(consumer);
    }
    let mut tournament = Tournament::new(tracks.iter().map(|track| track.due));
    let mut tracks_behind = count_behind(&tracks);

    while let Some((winner, time)) = tournament.winner_and_time() {
        let track = &mut tracks[winner];
        if track.is_behind() {
            track.take_run(consumer);
            tracks_behind -= 1;
        }
        let activity = &track.head.rest()[0].1;
        let reaches_others =
            tracks_behind > 0 && consumer.reaches_others(&track.head.origin, activity);
        if reaches_others {
            for (index, other) in tracks.iter_mut().enumerate() {
                other.catch_up(|at| (at, index) < (time, winner), consumer);
            }
        }

        let track = &mut tracks[winner];
        track.take_one(time, &mut prefetch, consumer);
        track.plan(consumer);
        tracks_behind += usize::from(track.is_behind());
        tournament.replace(winner, track.due);

        if reaches_others {
            if stop_deferring_where_forbidden(&mut tracks, consumer) {
                tournament = Tournament::new(tracks.iter().map(|track| track.due));
            }
            tracks_behind = count_behind(&tracks);
        }
    }
    Totals { tracks: tracks.iter().map(|track| track.head.buffer.tally()).collect() }
}

/// A lone track has nothing to be merged with, so each buffer is one run.
fn take_lone_track(
    head: &mut Head<Interpreted>,
    prefetch: &mut Prefetch<Interpreting>,
    consumer: &mut impl RunConsumer,
) {
    let mut since = 0;
    while let Some(&end) = head.buffer.run_ends.last() {
        consumer.take_run(&head.origin, since, head.rest());
        since = since.max(end.latest);
        head.next = end.index;
        head.advance(prefetch);
    }
}

fn count_behind(tracks: &[Deferred]) -> usize {
    tracks.iter().filter(|track| track.is_behind()).count()
}

/// Returns whether any track's turn has changed.
fn stop_deferring_where_forbidden(tracks: &mut [Deferred], consumer: &impl RunConsumer) -> bool {
    let mut any_changed = false;
    for track in tracks {
        if track.is_behind() && !consumer.may_defer(&track.head.origin) {
            track.plan(consumer);
            any_changed = true;
        }
    }
    any_changed
}

/// A track whose activities from `head.next` up to `undeferred` are deferred.
struct Deferred {
    head: Head<Interpreted>,
    /// The index of the next activity that cannot wait.
    undeferred: usize,
    /// That activity's time; `None` at the end of the track.
    due: Option<Ticks>,
    /// How many of the buffer's run ends are known to lie before `head.next`.
    passed_run_ends: usize,
    /// The latest time before `head.next`.
    since: Ticks,
    /// Tracks that share a lane must stay in order among themselves.
    owns_lane: bool,
}

impl Deferred {
    fn each(heads: Vec<Head<Interpreted>>) -> Vec<Self> {
        let mut tracks_of_lane = vec![0; heads.len()];
        for head in &heads {
            tracks_of_lane[head.origin.lane] += 1;
        }
        let tracks = heads.into_iter().map(|head| Self {
            owns_lane: tracks_of_lane[head.origin.lane] == 1,
            head,
            undeferred: 0,
            due: None,
            passed_run_ends: 0,
            since: 0,
        });
        tracks.collect()
    }

    /// The first run end from `head.next` on; `None` at the end of the track.
    #[inline]
    fn next_run_end(&mut self) -> Option<RunEnd> {
        let run_ends = &self.head.buffer.run_ends;
        while run_ends.get(self.passed_run_ends)?.index < self.head.next {
            self.passed_run_ends += 1;
        }
        Some(run_ends[self.passed_run_ends])
    }

    /// Finds the next activity that cannot wait. A buffer's last never can.
    #[inline]
    fn plan(&mut self, consumer: &impl RunConsumer) {
        let Some(end) = self.next_run_end() else {
            self.due = None;
            return;
        };
        if end.index > self.head.next && self.owns_lane && consumer.may_defer(&self.head.origin) {
            self.undeferred = end.index;
            self.due = Some(end.latest.max(self.since));
        } else {
            self.undeferred = self.head.next;
            self.due = Some(self.head.rest()[0].0.max(self.since));
        }
    }

    #[inline]
    fn is_behind(&self) -> bool {
        self.head.next < self.undeferred
    }

    /// Hands over all deferred activities.
    #[inline]
    fn take_run(&mut self, consumer: &mut impl RunConsumer) {
        let run = &self.head.rest()[..self.undeferred - self.head.next];
        consumer.take_run(&self.head.origin, self.since, run);
        self.head.next = self.undeferred;
    }

    /// Hands over the deferred activities whose time `is_due`.
    fn catch_up(&mut self, is_due: impl Fn(Ticks) -> bool, consumer: &mut impl RunConsumer) {
        let deferred = &self.head.rest()[..self.undeferred - self.head.next];
        let since = self.since;
        let mut length = 0;
        for (time, _) in deferred.iter().take_while(|(time, _)| is_due(since.max(*time))) {
            self.since = self.since.max(*time);
            length += 1;
        }
        if length > 0 {
            consumer.take_run(&self.head.origin, since, &deferred[..length]);
            self.head.next += length;
        }
    }

    /// Hands over the next activity, which is not deferred.
    #[inline]
    fn take_one(
        &mut self,
        time: Ticks,
        prefetch: &mut Prefetch<Interpreting>,
        consumer: &mut impl RunConsumer,
    ) {
        consumer.take(&self.head.origin, time, &self.head.rest()[0].1);
        self.head.advance(prefetch);
        if self.head.next == 0 {
            self.passed_run_ends = 0;
        }
        self.since = time;
        self.undeferred = self.head.next;
    }
}
