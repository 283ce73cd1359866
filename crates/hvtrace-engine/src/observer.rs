//! The one way in which an analysis learns of a trace: it is told facts.

use hvtrace_model::{Activity, Origin};

use crate::facts::{
    Call, ConditionSpan, DeepIdle, Delay, Exit, Irq, Phase, RoundTrip, StateSpan, Stretch, Switch,
    Usage, Virq,
};
use crate::ids::{CodeId, TaskId};
use crate::machine::Machine;
use crate::time::Moment;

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

    /// Whether the machine should look for delays, which needs time order.
    #[inline(always)]
    fn wants_delays(&self) -> bool {
        false
    }

    /// If `false`, a replay may tell exits, calls, interrupts and stretches after later facts of
    /// other lanes, which is faster. Each lane's and each task's own facts stay in order.
    fn needs_time_order(&self) -> bool {
        true
    }

    /// Selected calls with no logged end, and when each was made. Only an observer that needs no
    /// time order gets them so, and without their activities. It must take them all.
    #[inline]
    fn calls(&mut self, lane: usize, task: TaskId, calls: impl Iterator<Item = (Moment, CodeId)>) {
        for (start, code) in calls {
            self.observe(Fact::Call(&Call { lane, task, code, start, end: None, selected: true }));
        }
    }

    /// A vCPU's selected exits that follow one another with nothing else between. Only an observer
    /// that needs no time order gets them so, and without their activities. It must take them all.
    #[inline]
    fn round_trips(&mut self, _lane: usize, task: TaskId, trips: impl Iterator<Item = RoundTrip>) {
        trips.for_each(|trip| trip.tell(task, self));
    }
}

/// Observes nothing: for a caller that only asks the machine who runs.
impl Observer for () {
    #[inline(always)]
    fn observe(&mut self, _: Fact<'_>) {}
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
}

impl RoundTrip {
    /// Tells the same as separate facts.
    #[inline(always)]
    pub fn tell(&self, task: TaskId, out: &mut (impl Observer + ?Sized)) {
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
