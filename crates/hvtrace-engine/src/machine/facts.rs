//! What the machine tells its observer. A fact is told once, when it has ended.

use hvtrace_model::{Activity, AddressSpace, Origin, RunState, TaskKind, Ticks};
use serde::{Deserialize, Serialize};

use super::{CodeId, Machine, TaskId};

/// Takes facts from a [`Machine`]. Every method does nothing by default.
///
/// Lanes are indices in [`hvtrace_model::Trace::lanes`]. A task may be anonymous when it is told
/// of, and be identified later: look it up with [`Machine::resolve`] when reporting.
#[allow(unused_variables)]
pub trait Observer {
    /// If `false`, a replay may tell exits, calls, interrupts and stretches after later facts of
    /// other lanes, which is faster. Each lane's and each task's own facts stay in order.
    fn needs_time_order(&self) -> bool {
        true
    }
    /// Each lane's stretches follow one another from the start of the trace to its end.
    fn stretch(&mut self, stretch: &Stretch) {}
    /// Each task's spans follow one another from its first mention to the end of the trace.
    /// Those of an anonymous task stop when it is identified.
    fn state(&mut self, span: &StateSpan) {}
    /// An exit ended, or was cut short.
    fn exit(&mut self, task: TaskId, exit: &Exit) {}
    /// A call ended, was cut short, or has no logged end.
    fn call(&mut self, call: &Call) {}
    /// Selected calls with no logged end, and when each was made. Only an observer that needs no
    /// time order gets them so, and without their activities. It must take them all.
    #[inline]
    fn calls(&mut self, lane: usize, task: TaskId, calls: impl Iterator<Item = (Ticks, CodeId)>) {
        for (start, code) in calls {
            self.call(&Call { lane, task, code, start, end: None, selected: true });
        }
    }
    /// A vCPU's selected exits that follow one another with nothing else between. Only an observer
    /// that needs no time order gets them so, and without their activities. It must take them all.
    #[inline]
    fn round_trips(&mut self, lane: usize, task: TaskId, trips: impl Iterator<Item = RoundTrip>) {
        trips.for_each(|trip| trip.tell(task, self));
    }
    /// A physical interrupt ended, was cut short, or has no logged end.
    fn irq(&mut self, irq: &Irq) {}
    /// A virtual interrupt took a step.
    fn virq(&mut self, virq: &Virq) {}
    /// A lane went from one task to another, or the cost of that became known.
    fn switch(&mut self, lane: usize, time: Ticks, step: SwitchStep) {}
    /// Every activity, after the machine has applied it. `time` never goes back.
    fn activity(&mut self, machine: &Machine, origin: &Origin, time: Ticks, activity: &Activity) {}
}

/// Observes nothing: for a caller that only asks the machine who runs.
impl Observer for () {}

/// What a CPU was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Running the task's own code; for a vCPU without entries and exits, also working for it.
    Own,
    /// In the hypervisor, on the task's behalf.
    Handling,
    /// In the VMM's user space, on the task's behalf.
    UserSpace,
    /// Spinning in a halt, in the hope of a wake-up.
    Polling,
    /// Between two tasks.
    Switching,
    /// The trace does not say.
    Unknown,
}

/// Whose time a stretch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Usage {
    Guest,
    Hypervisor,
    Host,
    Idle,
    Unknown,
}

impl Usage {
    #[inline]
    pub(super) fn of(phase: Phase, kind: TaskKind) -> Self {
        match (phase, kind) {
            (Phase::Own, TaskKind::Vcpu) => Self::Guest,
            (Phase::Own, TaskKind::Thread) => Self::Host,
            (Phase::Own, TaskKind::Idle) => Self::Idle,
            (Phase::Unknown, _) => Self::Unknown,
            _ => Self::Hypervisor,
        }
    }
}

/// Time in which one lane did one thing. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Stretch {
    pub lane: usize,
    pub start: Ticks,
    pub end: Ticks,
    /// Who held the CPU, if anyone is known to have.
    pub task: Option<TaskId>,
    pub phase: Phase,
    pub usage: Usage,
    /// The reason for the exit that the task is in.
    pub reason: Option<CodeId>,
}

/// Time that one task spent in one state. It may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct StateSpan {
    pub task: TaskId,
    pub start: Ticks,
    pub end: Ticks,
    /// Unknown wherever a gap or a contradiction leaves room for doubt.
    pub state: RunState,
    /// The source's finer state.
    pub why: Option<CodeId>,
    pub before: RunState,
    /// Unknown if a gap or the end of the trace cut the span short.
    pub after: RunState,
    /// Where it ran, or where it runs next if `after` is running.
    pub lane: Option<usize>,
    /// It runs next, on another lane than it last did.
    pub migrates: bool,
    /// Who ended a blocked span: the task that ran where that was logged, unless it was idle or
    /// interrupted.
    pub waker: Option<TaskId>,
    /// The interrupt whose handler ended a blocked span.
    pub waking_irq: Option<CodeId>,
    /// The reason for the exit that the task is in.
    pub reason: Option<CodeId>,
    /// That exit waits for a device, for memory or for the VMM.
    pub needs_host: bool,
}

impl StateSpan {
    /// Whether this is the whole wait from a wake-up to a CPU.
    pub fn is_wake_latency(&self) -> bool {
        self.is_whole_wait() && matches!(self.before, RunState::Blocked | RunState::Offline)
    }

    /// Whether this is the whole wait from losing a CPU to getting one back.
    pub fn is_preemption(&self) -> bool {
        self.is_whole_wait() && self.before == RunState::Running
    }

    fn is_whole_wait(&self) -> bool {
        self.state == RunState::Runnable && self.after == RunState::Running
    }
}

/// From a guest exit to the next entry of the same task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Exit {
    /// Where it began.
    pub lane: usize,
    pub start: Ticks,
    pub end: Ticks,
    pub reason: Option<CodeId>,
    /// 0 if not known.
    pub pc: u64,
    /// The first address that it touched, and whether it wrote.
    pub access: Option<(AddressSpace, u64, Option<bool>)>,
    /// The hypervisor's time on it while the task held a CPU, without the next two.
    pub handling: Ticks,
    pub user_space: Ticks,
    pub polling: Ticks,
    /// The part of `polling` that ended in sleep. Stretches told it as handling: it is known late.
    pub vain_polling: Ticks,
    /// When its task first lost the CPU.
    pub descheduled: Option<Ticks>,
    /// Whether an entry ended it. If not, its times are lower bounds.
    pub finished: bool,
    /// Whether the filter took its event; see [`Machine::select`].
    pub selected: bool,
}

/// A stretch of a guest's own code, and then an exit that is all handling.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct RoundTrip {
    pub entered: Ticks,
    pub exit: Exit,
}

impl RoundTrip {
    /// Tells the same as separate facts.
    #[inline(always)]
    pub fn tell(&self, task: TaskId, out: &mut (impl Observer + ?Sized)) {
        let (Exit { lane, start: left, end, reason, .. }, holder) = (self.exit, Some(task));
        if self.entered < left {
            let (start, phase, usage) = (self.entered, Phase::Own, Usage::Guest);
            out.stretch(&Stretch {
                lane,
                start,
                end: left,
                task: holder,
                phase,
                usage,
                reason: None,
            });
        }
        if left < end {
            let (phase, usage) = (Phase::Handling, Usage::Hypervisor);
            out.stretch(&Stretch { lane, start: left, end, task: holder, phase, usage, reason });
        }
        out.exit(task, &self.exit);
    }
}

/// A hypercall, a kernel call or a trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Call {
    pub lane: usize,
    pub task: TaskId,
    pub code: CodeId,
    pub start: Ticks,
    /// `None` if its end is not in the trace.
    pub end: Option<Ticks>,
    pub selected: bool,
}

/// A physical interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Irq {
    pub lane: usize,
    pub code: CodeId,
    pub start: Ticks,
    /// `None` if its end is not in the trace.
    pub end: Option<Ticks>,
    /// The task that it interrupted.
    pub task: Option<TaskId>,
    /// The part of it that went on interrupts nested inside.
    pub nested: Ticks,
    pub selected: bool,
}

/// A step of a virtual interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Virq {
    pub lane: usize,
    pub task: TaskId,
    pub code: CodeId,
    pub time: Ticks,
    pub step: VirqStep,
    pub selected: bool,
}

/// See [`Virq`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VirqStep {
    /// It was made pending.
    Injected,
    /// The source says that the guest took it.
    Taken,
    /// The one injected at this time reached the guest: when taken, or else at the next entry.
    Delivered(Ticks),
}

/// See [`Observer::switch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwitchStep {
    /// The lane went from the first task to the second.
    Changed(TaskId, TaskId),
    /// The source timed a switch, which began at this time.
    Timed(Ticks),
    /// The incoming task entered its guest; the outgoing one had left at this time.
    Entered(Ticks),
}
