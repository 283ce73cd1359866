//! Facts about a task.

use hvtrace_model::{AddressSpace, RunState};
use serde::{Deserialize, Serialize};

use crate::ids::{CodeId, TaskId};
use crate::time::{Duration, Moment, Period};

/// Time that one task spent in one state. It may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[derive(Serialize, Deserialize)]
pub struct StateSpan {
    pub task: TaskId,
    pub period: Period,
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
    /// Who ended a sleep: the task that ran where that was logged, unless it was idle or
    /// interrupted.
    pub waker: Option<TaskId>,
    /// The interrupt whose handler ended a sleep.
    pub waking_irq: Option<CodeId>,
    /// The reason for the exit that the task is in.
    pub reason: Option<CodeId>,
    /// What kind of sleep it is, if the task is blocked or offline.
    pub sleep: Option<Sleep>,
    /// The kernel function that it sleeps in, or the penalty that it serves.
    pub slept_in: Option<CodeId>,
    /// For a guest's thread that seemed to run: the part in which the host withheld its vCPU.
    pub stolen: Duration,
}

impl StateSpan {
    /// Whether this is the whole wait from a wake-up to a CPU.
    #[inline]
    pub fn is_wake_latency(&self) -> bool {
        self.is_whole_wait() && matches!(self.before, RunState::Blocked | RunState::Offline)
    }

    /// Whether this is the whole wait from losing a CPU to getting one back.
    #[inline]
    pub fn is_preemption(&self) -> bool {
        self.is_whole_wait() && self.before == RunState::Running
    }

    #[inline]
    fn is_whole_wait(&self) -> bool {
        self.state == RunState::Runnable && self.after == RunState::Running
    }
}

/// Why a task wants no CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sleep {
    /// It has nothing to do, or waits for something of its own choosing. A halt is one.
    Chosen,
    /// Its exit waits for a device or for the VMM.
    ForDevice,
    /// A page that it touched is not in memory.
    ForPage,
    /// It waits for a lock.
    ForLock,
    /// The kernel holds it for any other reason.
    InKernel,
    /// A signal, a freezer or the VMM has stopped it.
    Paused,
    /// The scheduler has parked it, because its share of CPU time is spent.
    Throttled,
}

/// From a guest exit to the next entry of the same task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Exit {
    /// Where it began.
    pub lane: usize,
    pub period: Period,
    pub reason: Option<CodeId>,
    /// 0 if not known.
    pub pc: u64,
    /// The first address that it touched, and whether it wrote.
    pub access: Option<(AddressSpace, u64, Option<bool>)>,
    /// The hypervisor's time on it while the task held a CPU, without the next two.
    pub handling: Duration,
    pub user_space: Duration,
    pub polling: Duration,
    /// The part of `polling` that ended in sleep. Stretches told it as handling: it is known late.
    pub vain_polling: Duration,
    /// When its task first lost the CPU.
    pub descheduled: Option<Moment>,
    /// Whether an entry ended it. If not, its times are lower bounds.
    pub finished: bool,
    /// Whether the filter took its event; see [`crate::Machine::select`].
    pub selected: bool,
}

/// A stretch of a guest's own code, and then an exit that is all handling.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct RoundTrip {
    pub entered: Moment,
    pub exit: Exit,
}

/// A hypercall, a kernel call or a trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Call {
    pub lane: usize,
    pub task: TaskId,
    pub code: CodeId,
    pub start: Moment,
    /// `None` if its end is not in the trace.
    pub end: Option<Moment>,
    /// The part of it in which its task was not seen to run.
    pub off_cpu: Duration,
    pub selected: bool,
}

impl Call {
    /// A selected call that has just been made.
    #[inline]
    pub fn new(lane: usize, task: TaskId, code: CodeId, start: Moment) -> Self {
        Self { lane, task, code, start, end: None, off_cpu: Duration::ZERO, selected: true }
    }

    /// From its start to its end; empty if it has none.
    #[inline]
    pub fn period(&self) -> Period {
        self.start.until(self.end.unwrap_or(self.start))
    }

    /// How long it took, if that is known.
    #[inline]
    pub fn duration(&self) -> Option<Duration> {
        self.end.map(|end| end - self.start)
    }
}

/// A step of a virtual interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[derive(Serialize, Deserialize)]
pub struct Virq {
    pub lane: usize,
    pub task: TaskId,
    pub code: CodeId,
    pub time: Moment,
    pub step: VirqStep,
    pub selected: bool,
}

impl Virq {
    /// For a delivery, the time since the injection. Any other step takes none.
    #[inline]
    pub fn period(&self) -> Period {
        match self.step {
            VirqStep::Delivered(injected) => injected.until(self.time),
            VirqStep::Injected | VirqStep::Taken => self.time.until(self.time),
        }
    }
}

/// See [`Virq`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VirqStep {
    /// It was made pending.
    Injected,
    /// The source says that the guest took it.
    Taken,
    /// The one injected at this moment reached the guest.
    Delivered(Moment),
}
