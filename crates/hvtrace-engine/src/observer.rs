//! The one way in which an analysis learns of a trace: it is told facts.

use hvtrace_model::{Activity, Origin, Saved};

use crate::facts::{
    Call, ConditionSpan, DeepIdle, Delay, Exit, Irq, Phase, RoundTrip, StateSpan, Stretch, Switch,
    Usage, Virq,
};
use crate::ids::{CodeId, TaskId};
use crate::machine::{Machine, RoundTrips};
use crate::time::Moment;
use crate::warming::Upcoming;

/// Something that the machine has worked out.
#[derive(Clone, Copy)]
pub enum Fact<'a> {
    /// Each lane's stretches follow one another from the start of the trace to its end.
    Stretch(&'a Stretch),
    /// Each task's spans follow one another from its first mention to the end of the trace.
    /// Those of an anonymous task stop when it is identified.
    State(&'a StateSpan),
    /// It comes no later than the state span that it lies in.
    Condition(&'a ConditionSpan),
    /// An exit of this task ended, or was cut short.
    Exit(TaskId, &'a Exit),
    /// A call ended, was cut short, or has no logged end.
    Call(&'a Call),
    /// A physical interrupt ended, was cut short, or has no logged end.
    Irq(&'a Irq),
    /// A virtual interrupt took a step.
    Virq(&'a Virq),
    /// A lane changed hands.
    Switch(&'a Switch),
    /// A CPU left a sleep state.
    DeepIdle(&'a DeepIdle),
    /// An activity, after the machine has applied it. Its time is [`Machine::now`].
    Activity(&'a Machine, &'a Origin, &'a Activity),
    /// A task was late. It comes after the other facts of its time, so they can explain it.
    Delay(&'a Machine, &'a Delay),
}

/// Takes facts from a [`Machine`]. A pair of observers is one too, so several can share a pass.
pub trait Observer {
    /// Takes the next fact. Mark it `#[inline(always)]`: then each place that tells a fact keeps
    /// only the arm for that kind.
    fn observe(&mut self, fact: Fact<'_>);

    /// Whether the machine should look for delays.
    #[inline(always)]
    fn wants_delays(&self) -> bool {
        false
    }

    /// If `false`, a replay may tell a lane's facts after later ones of other lanes, which is
    /// faster. Each lane's and each task's own facts stay in order. Where delays are wanted, only
    /// calls and [`RoundTrips`] come late.
    fn needs_time_order(&self) -> bool {
        true
    }

    /// Whether it will look for the causes of `delay` in the exits of other lanes. Then none of
    /// those comes late.
    #[inline]
    fn will_explain(&self, _: &Machine, _delay: &Delay) -> bool {
        true
    }

    /// Selected calls with no logged end, and when each was made. Only an observer that needs no
    /// time order gets them so, and without their activities. It must take them all.
    #[inline]
    fn calls(&mut self, lane: usize, task: TaskId, calls: impl Iterator<Item = (Moment, CodeId)>) {
        for (start, code) in calls {
            self.observe(Fact::Call(&Call::new(lane, task, code, start)));
        }
    }

    /// Takes as many of `trips` as it likes, in place of their stretches, exits, activities and
    /// delays. The others are told as usual. Only an observer that needs no time order is asked.
    #[inline]
    fn round_trips(&mut self, _trips: &mut RoundTrips<'_>) {}

    /// May [ask for the memory](crate::warming) in which it keeps what it knows of a task.
    #[inline]
    fn warm(&self, _: Upcoming) {}

    /// What it has worked out so far that no piece of a trace could. Checkpoints keep this from the
    /// pass that leaves them, for a later [replay in pieces](crate::replay_in_pieces).
    fn memo(&self) -> Option<Saved> {
        None
    }
}

/// Observes nothing: for a caller that only asks the machine who runs.
impl Observer for () {
    #[inline(always)]
    fn observe(&mut self, _: Fact<'_>) {}

    fn needs_time_order(&self) -> bool {
        false
    }

    #[inline]
    fn will_explain(&self, _: &Machine, _: &Delay) -> bool {
        false
    }

    #[inline]
    fn round_trips(&mut self, trips: &mut RoundTrips<'_>) {
        trips.for_each(drop);
    }
}

impl<A: Observer, B: Observer> Observer for (A, B) {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        self.0.observe(fact);
        self.1.observe(fact);
    }

    #[inline(always)]
    fn wants_delays(&self) -> bool {
        self.0.wants_delays() || self.1.wants_delays()
    }

    fn needs_time_order(&self) -> bool {
        self.0.needs_time_order() || self.1.needs_time_order()
    }

    #[inline]
    fn will_explain(&self, machine: &Machine, delay: &Delay) -> bool {
        self.0.will_explain(machine, delay) || self.1.will_explain(machine, delay)
    }

    #[inline]
    fn warm(&self, upcoming: Upcoming) {
        self.0.warm(upcoming);
        self.1.warm(upcoming);
    }

    fn memo(&self) -> Option<Saved> {
        self.0.memo().or_else(|| self.1.memo())
    }
}

impl RoundTrip {
    /// Tells the same as separate facts.
    #[inline(always)]
    pub(crate) fn tell(&self, task: TaskId, out: &mut impl Observer) {
        let in_guest = Stretch {
            lane: self.exit.lane,
            period: self.entered.until(self.exit.period.start),
            task: Some(task),
            phase: Phase::Own,
            usage: Usage::Guest,
            reason: None,
        };
        let in_exit = Stretch {
            period: self.exit.period,
            phase: Phase::Handling,
            usage: Usage::Hypervisor,
            reason: self.exit.reason,
            ..in_guest
        };
        for stretch in [in_guest, in_exit] {
            if !stretch.period.is_empty() {
                out.observe(Fact::Stretch(&stretch));
            }
        }
        out.observe(Fact::Exit(task, &self.exit));
    }
}
