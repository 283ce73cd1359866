//! The ways of being late.

use std::str::FromStr;

use hvtrace_model::{AddressSpace, Ticks, Topic, did_you_mean};
use serde::{Deserialize, Serialize};

use hvtrace_engine::{CodeId, TaskId};

/// A way of being late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelayKind {
    /// From a wake-up until the task runs.
    WakeLatency,
    /// From losing a CPU while runnable until getting one back.
    Preempted,
    /// A vCPU sleeps inside an exit that needs a device, memory or the VMM.
    BlockedInHost,
    /// From a virtual interrupt's injection until it reaches the guest.
    InterruptLatency,
    /// The CPU time of one exit, halt polling aside.
    LongExit,
    /// From sending a message until its reply.
    MessageRoundTrip,
    /// A thread waits for a lock.
    LockWait,
}

impl DelayKind {
    /// Every kind, in the order of its discriminant.
    pub const ALL: [Self; 7] = [
        Self::WakeLatency,
        Self::Preempted,
        Self::BlockedInHost,
        Self::InterruptLatency,
        Self::LongExit,
        Self::MessageRoundTrip,
        Self::LockWait,
    ];

    /// The name in JSON, triggers and rules.
    pub const fn name(self) -> &'static str {
        match self {
            Self::WakeLatency => "wake_latency",
            Self::Preempted => "preempted",
            Self::BlockedInHost => "blocked_in_host",
            Self::InterruptLatency => "interrupt_latency",
            Self::LongExit => "long_exit",
            Self::MessageRoundTrip => "message_round_trip",
            Self::LockWait => "lock_wait",
        }
    }

    /// The events without which there is no such delay.
    pub(crate) const fn topic(self) -> Topic {
        match self {
            Self::WakeLatency => Topic::Wakeups,
            Self::Preempted | Self::LockWait => Topic::Scheduling,
            Self::BlockedInHost | Self::LongExit => Topic::Exits,
            Self::InterruptLatency => Topic::VirtualInterrupts,
            Self::MessageRoundTrip => Topic::Messages,
        }
    }

    /// Whether it is a thread's wait for another, and not for a CPU or a hypervisor.
    pub const fn is_between_threads(self) -> bool {
        matches!(self, Self::MessageRoundTrip | Self::LockWait)
    }

    /// Whether its delays have a code, which a rule's `reason` can name.
    pub(crate) const fn has_reason(self) -> bool {
        !matches!(self, Self::WakeLatency | Self::Preempted | Self::MessageRoundTrip)
    }

    /// Whether the task was runnable, and only lacked a CPU.
    pub(crate) fn is_wait_for_cpu(self) -> bool {
        matches!(self, Self::WakeLatency | Self::Preempted)
    }
}

impl FromStr for DelayKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let names = Self::ALL.map(Self::name);
        Self::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
            format!("`{name}` is none of {}{}", names.join(", "), did_you_mean(name, names))
        })
    }
}

/// One time that a task was late.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Delay {
    pub kind: DelayKind,
    /// It may be anonymous; see [`crate::Machine::resolve`].
    pub task: TaskId,
    pub start: Ticks,
    pub end: Ticks,
    /// `end - start`, but for an exit only its time on a CPU.
    pub duration: Ticks,
    /// The lane that it waited for or happened on.
    pub lane: Option<usize>,
    /// The exit's reason, the interrupt, or the state of a lock wait.
    pub code: Option<CodeId>,
    /// What the exit touched.
    pub access: Option<(AddressSpace, u64)>,
    /// The server that replied, or else the one that has the message.
    pub peer: Option<TaskId>,
    /// If not, a gap or the end of the trace cut it short.
    pub finished: bool,
}

impl Delay {
    /// Whether it is a message that had no reply when the trace ended.
    pub(crate) fn is_unanswered(&self) -> bool {
        self.kind == DelayKind::MessageRoundTrip && !self.finished
    }

    #[inline]
    pub(super) fn new(
        kind: DelayKind,
        task: TaskId,
        start: Ticks,
        end: Ticks,
        lane: Option<usize>,
    ) -> Self {
        let duration = end - start;
        Self {
            kind,
            task,
            start,
            end,
            duration,
            lane,
            code: None,
            access: None,
            peer: None,
            finished: true,
        }
    }
}
