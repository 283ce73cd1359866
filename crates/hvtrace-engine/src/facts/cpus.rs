//! Facts about a CPU.

use hvtrace_model::TaskKind;
use serde::{Deserialize, Serialize};

use crate::ids::{CodeId, TaskId};
use crate::time::{Duration, Moment, Period};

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
    pub(crate) fn of(phase: Phase, kind: TaskKind) -> Self {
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
#[derive(Serialize, Deserialize)]
pub struct Stretch {
    pub lane: usize,
    pub period: Period,
    /// Who held the CPU, if anyone is known to have.
    pub task: Option<TaskId>,
    pub phase: Phase,
    pub usage: Usage,
    /// The reason for the exit that the task is in.
    pub reason: Option<CodeId>,
}

/// A physical interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Irq {
    pub lane: usize,
    pub code: CodeId,
    pub start: Moment,
    /// `None` if its end is not in the trace.
    pub end: Option<Moment>,
    /// The task that it interrupted.
    pub task: Option<TaskId>,
    /// The part of it that went on other work: interrupts nested inside, or tasks that preempted it.
    pub nested: Duration,
    /// Its handler ran in a thread, and lost the CPU on the way.
    pub was_preempted: bool,
    pub selected: bool,
}

impl Irq {
    /// From its start to its end; empty if it has none.
    #[inline]
    pub fn period(&self) -> Period {
        self.start.until(self.end.unwrap_or(self.start))
    }

    /// The time that its own handler took, if that is known.
    #[inline]
    pub fn own_time(&self) -> Option<Duration> {
        self.end.map(|end| end - self.start - self.nested)
    }
}

/// A lane went from one task to another, or the cost of that became known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[derive(Serialize, Deserialize)]
pub struct Switch {
    pub lane: usize,
    pub time: Moment,
    pub step: SwitchStep,
}

/// See [`Switch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SwitchStep {
    /// The lane went from the first task to the second.
    Changed(TaskId, TaskId),
    /// The source timed a switch, which began at this moment.
    Timed(Moment),
    /// The incoming task entered its guest; the outgoing one had left at this moment.
    Entered(Moment),
}

/// Time that an idle CPU spent in one sleep state, until it was awake again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[derive(Serialize, Deserialize)]
pub struct DeepIdle {
    pub lane: usize,
    pub period: Period,
    pub state: CodeId,
}
