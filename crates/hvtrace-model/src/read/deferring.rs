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

use super::activities::Head;
use super::tournament::Tournament;
use crate::{Activity, Origin, Ticks, Totals, Trace};

/// Takes activities from [`Trace::activities_in_runs`]. No time given is earlier than one before it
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

/// A track whose activities from `head.next` up to `stop` are deferred.
struct Deferred {
    head: Head,
    stop: usize,
    /// The latest time before `head.next`.
    since: Ticks,
    /// Tracks that share a lane must stay in order among themselves.
    owns_lane: bool,
}

impl Deferred {
    /// Finds the next activity that cannot wait, and returns its time. A buffer's last never does.
    #[inline]
    fn plan<C: RunConsumer>(&mut self, consumer: &C) -> Option<Ticks> {
        let stop = self.head.stop()?;
        let defers =
            stop.index > self.head.next && self.owns_lane && consumer.may_defer(&self.head.origin);
        let (index, time) = if defers {
            (stop.index, stop.latest)
        } else {
            (self.head.next, self.head.rest()[0].0)
        };
        self.stop = index;
        Some(time.max(self.since))
    }

    fn is_behind(&self) -> bool {
        self.head.next < self.stop
    }

    /// Hands over the deferred activities whose time is `due`.
    fn catch_up(&mut self, due: impl Fn(Ticks) -> bool, consumer: &mut impl RunConsumer) {
        let (deferred, since) = (&self.head.rest()[..self.stop - self.head.next], self.since);
        let mut length = 0;
        for (time, _) in deferred.iter().take_while(|(time, _)| due(since.max(*time))) {
            (self.since, length) = (self.since.max(*time), length + 1);
        }
        if length > 0 {
            consumer.take_run(&self.head.origin, since, &deferred[..length]);
            self.head.next += length;
        }
    }
}

impl Trace {
    /// As [`Trace::activities`], for a consumer to which the order between some activities of
    /// different lanes makes no difference. With many CPUs it is several times faster.
    pub fn activities_in_runs(&self, consumer: &mut impl RunConsumer) -> Totals {
        let (mut prefetch, mut heads) = self.start_interpreting();
        // A lone track has nothing to be merged with: each buffer is one run.
        if let [head] = &mut heads[..] {
            let mut since = 0;
            while let Some(last) = head.rest().len().checked_sub(1) {
                consumer.take_run(&head.origin, since, head.rest());
                head.next += last;
                since = head.stop().map_or(since, |stop| since.max(stop.latest));
                head.advance(&mut prefetch);
            }
            return Totals { tracks: vec![head.tally()] };
        }
        let mut sharers = vec![0; heads.len()];
        heads.iter().for_each(|head| sharers[head.origin.lane] += 1);
        let defer = |head: Head| Deferred {
            owns_lane: sharers[head.origin.lane] == 1,
            head,
            stop: 0,
            since: 0,
        };
        let mut tracks: Vec<_> = heads.into_iter().map(defer).collect();
        let mut times: Vec<_> = tracks.iter_mut().map(|track| track.plan(consumer)).collect();
        let mut tournament = Tournament::new(&times);
        let count_behind =
            |tracks: &[Deferred]| tracks.iter().filter(|track| track.is_behind()).count();
        let mut behind = count_behind(&tracks);

        while let Some((winner, Some(time))) =
            tournament.winner().map(|winner| (winner, times[winner]))
        {
            let track = &mut tracks[winner];
            if track.is_behind() {
                let run = &track.head.rest()[..track.stop - track.head.next];
                consumer.take_run(&track.head.origin, track.since, run);
                (track.head.next, behind) = (track.stop, behind - 1);
            }
            let reaches_others =
                behind > 0 && consumer.reaches_others(&track.head.origin, &track.head.rest()[0].1);
            if reaches_others {
                for (index, other) in tracks.iter_mut().enumerate() {
                    other.catch_up(|at| (at, index) < (time, winner), consumer);
                }
            }

            let track = &mut tracks[winner];
            consumer.take(&track.head.origin, time, &track.head.rest()[0].1);
            track.head.advance(&mut prefetch);
            (track.since, track.stop) = (time, track.head.next);
            times[winner] = track.plan(consumer);
            behind += usize::from(track.is_behind());
            tournament.replace(winner, times[winner]);

            if reaches_others {
                let mut replanned = false;
                for (other, time) in tracks.iter_mut().zip(&mut times) {
                    if other.is_behind() && !consumer.may_defer(&other.head.origin) {
                        (*time, replanned) = (other.plan(consumer), true);
                    }
                }
                if replanned {
                    tournament = Tournament::new(&times);
                }
                behind = count_behind(&tracks);
            }
        }
        Totals { tracks: tracks.iter().map(|track| track.head.tally()).collect() }
    }
}
