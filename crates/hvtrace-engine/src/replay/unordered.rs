//! A replay for an observer that needs no time order: the machine takes most activities in runs.

use hvtrace_model::{Totals, Trace};

use super::scout::Scout;
use crate::machine::Machine;
use crate::merge::{Deferrable, Interpreting, Reach, RunMerge, Turn};
use crate::observer::{Fact, Observer};

/// Applies every activity of `trace`, and returns its counts.
pub(super) fn replay(trace: &Trace, machine: &mut Machine, out: &mut impl Observer) -> Totals {
    let mut pass = Unordered::new(trace, Interpreting::each_track(trace), machine, out);
    pass.merge.take_all_if_lone(|run| pass.machine.take_run(run, pass.out));
    while let Some(turn) = pass.merge.next_turn() {
        pass.take_turn(turn);
    }
    pass.merge.totals()
}

/// A pass that is under way.
pub(crate) struct Unordered<'a, O> {
    pub merge: RunMerge,
    pub machine: &'a mut Machine,
    pub out: &'a mut O,
    scout: Option<Scout>,
}

impl<'a, O: Observer> Unordered<'a, O> {
    /// `jobs` has one for each track of `trace`.
    pub fn new(
        trace: &Trace,
        jobs: impl Iterator<Item = Interpreting>,
        machine: &'a mut Machine,
        out: &'a mut O,
    ) -> Self {
        let jobs = jobs.map(|job| job.finding_runs_of(deferrable(out)));
        let merge = RunMerge::new(trace, jobs, machine.now().ticks());
        Self { merge, machine, out, scout: Scout::new(trace.tracks().len()) }
    }

    /// Applies the activity of `turn`, after the deferred ones that it depends on.
    #[inline(always)]
    pub fn take_turn(&mut self, turn: Turn) {
        self.take_own_run(turn);
        if self.merge.is_any_behind() {
            let head = self.merge.head(turn.track);
            self.catch_up(self.machine.reach(&head.origin, head.next_activity()), turn);
        }

        let head = self.merge.head(turn.track);
        self.machine.apply_keeping_delays(&head.origin, turn.time, head.next_activity(), self.out);
        if self.out.wants_delays() && self.machine.has_delays() {
            self.tell_delays(turn);
        }

        let origin = self.merge.head(turn.track).origin;
        let outlook = self.machine.outlook(origin, deferrable(self.out));
        self.merge.advance(turn, (!self.out.needs_time_order()).then_some(outlook));
        if let Some(scout) = &mut self.scout {
            scout.look_ahead(turn, &self.merge, self.machine, self.out);
        }
    }

    /// Applies what the track whose turn it is has deferred.
    #[inline]
    pub fn take_own_run(&mut self, turn: Turn) {
        self.merge.take_own_run(turn, |run| self.machine.take_run(run, self.out));
    }

    /// Applies what the lanes in `reach` have deferred from before `turn`.
    #[inline]
    pub fn catch_up(&mut self, reach: Reach, turn: Turn) {
        self.merge.catch_up(reach, turn, |run| self.machine.take_run(run, self.out));
    }

    fn tell_delays(&mut self, turn: Turn) {
        // They are taken out, since catching up tells delays of its own.
        let delays = self.machine.take_delays();
        let own_lane = Reach::Lane(self.merge.head(turn.track).origin.lane);
        for delay in &delays {
            let reach = self.machine.reach_of_delay(delay);
            let reaches_others = reach != Reach::Nobody && reach != own_lane;
            if reaches_others && self.out.will_explain(self.machine, delay) {
                self.catch_up(reach, turn);
            }
            self.out.observe(Fact::Delay(self.machine, delay));
        }
        self.machine.reuse_room_for_delays(delays);
    }
}

#[inline(always)]
fn deferrable(out: &impl Observer) -> Deferrable {
    if out.wants_delays() { Deferrable::RoundTrips } else { Deferrable::Local }
}
