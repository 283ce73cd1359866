//! What holds a task or a CPU back besides its run state, and requests that complete out of order.

use serde::{Deserialize, Serialize};

use crate::{Code, TaskKey};

/// A way of being held back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConditionKind {
    /// A quota, cap or budget of CPU time is spent.
    Throttled,
    /// A signal, a freezer or the VMM has stopped it.
    Paused,
    /// A page that it needs is being read in. A guest may run or halt meanwhile.
    WaitingForPage,
    /// It frees or compacts memory before it may have more.
    Reclaiming,
    /// A block request of its own is in flight. Readers say this with [`crate::Activity::Request`].
    WaitingForDisk,
    /// A CPU is in a sleep state, which takes time to leave.
    DeepIdle,
}

impl ConditionKind {
    /// What a task or a CPU in this condition is, as a table or a timeline says it.
    pub const fn words(self) -> &'static str {
        match self {
            Self::Throttled => "throttled",
            Self::Paused => "paused",
            Self::WaitingForPage => "waiting for a page",
            Self::Reclaiming => "reclaiming memory",
            Self::WaitingForDisk => "waiting for a disk",
            Self::DeepIdle => "in deep idle",
        }
    }
}

/// What is in a condition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    /// The task that runs on the CPU which logs the event.
    RunningTask,
    /// This task.
    Task(TaskKey),
    /// Every task of this VM or process.
    Group(u32),
    /// Every task in the control group with this path, or below it.
    ControlGroup(String),
    /// The share of one CPU that belongs to the control group with this [`crate::ControlGroup::id`].
    ControlGroupOnCpu {
        /// The control group.
        id: u64,
        /// The CPU, by its own system's number.
        cpu: u32,
    },
    /// One control group's share of one CPU, known only by this number. The engine learns whose it
    /// is from the task that then leaves the CPU.
    RunQueue(u64),
}

/// See [`crate::Activity::Condition`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConditionChange {
    /// Who enters or leaves it.
    pub subject: Subject,
    /// Which condition.
    pub kind: ConditionKind,
    /// Whether it holds from now on.
    pub holds: bool,
    /// Pairs a beginning with its end, where several may be open at once. Otherwise 0.
    pub token: u64,
    /// The source's name for it, such as `direct reclaim` or `cap`.
    pub detail: Option<Code>,
}

impl ConditionChange {
    /// A change with no token and no detail.
    pub fn new(subject: Subject, kind: ConditionKind, holds: bool) -> Self {
        Self { subject, kind, holds, token: 0, detail: None }
    }
}

/// See [`crate::Activity::Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestStep {
    /// The running task asks for it. Optional, but a kernel thread may do the issuing.
    Queued,
    /// It goes to the device.
    Issued,
    /// The device has finished it.
    Completed,
}
