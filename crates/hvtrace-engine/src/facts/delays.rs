//! The ways of being late. `why`, triggers, `check`, `diff` and `top` all take them from here.

use std::str::FromStr;

use hvtrace_model::{AddressSpace, Topic, did_you_mean};
use serde::{Deserialize, Serialize};

use crate::ids::{CodeId, TaskId};
use crate::time::{Duration, Period};

/// A way of being late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelayKind {
    /// From a wake-up until the task runs.
    WakeLatency,
    /// From losing a CPU while runnable until getting one back.
    Preempted,
    /// A vCPU sleeps inside an exit, and did not ask to.
    BlockedInHost,
    /// From a virtual interrupt's injection until it reaches the guest.
    InterruptLatency,
    /// The CPU time of one exit, halt polling aside.
    LongExit,
    /// From sending a message until its reply.
    MessageRoundTrip,
    /// A thread waits for a lock.
    LockWait,
    /// From a guest's kick of a device until the interrupt that answers it.
    IoLatency,
    /// A guest waits for a page of its memory.
    PageWait,
    /// A signal, a freezer or the VMM has stopped a task.
    Paused,
    /// From when a timer is due until its thread runs.
    TimerLatency,
}

impl DelayKind {
    /// Every kind, in the order of its discriminant.
    pub const ALL: [Self; 11] = [
        Self::WakeLatency,
        Self::Preempted,
        Self::BlockedInHost,
        Self::InterruptLatency,
        Self::LongExit,
        Self::MessageRoundTrip,
        Self::LockWait,
        Self::IoLatency,
        Self::PageWait,
        Self::Paused,
        Self::TimerLatency,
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
            Self::IoLatency => "io_latency",
            Self::PageWait => "page_wait",
            Self::Paused => "paused",
            Self::TimerLatency => "timer_latency",
        }
    }

    /// The events without which there is no such delay.
    pub const fn topic(self) -> Topic {
        match self {
            Self::WakeLatency => Topic::Wakeups,
            Self::Preempted | Self::LockWait | Self::Paused => Topic::Scheduling,
            Self::BlockedInHost | Self::LongExit | Self::PageWait => Topic::Exits,
            Self::InterruptLatency => Topic::VirtualInterrupts,
            Self::MessageRoundTrip => Topic::Messages,
            Self::IoLatency => Topic::BlockRequests,
            Self::TimerLatency => Topic::Timers,
        }
    }

    /// Whether its delays have a code, which a rule's `reason` can name.
    pub const fn has_reason(self) -> bool {
        match self {
            Self::BlockedInHost
            | Self::InterruptLatency
            | Self::LongExit
            | Self::LockWait
            | Self::PageWait => true,
            Self::WakeLatency
            | Self::Preempted
            | Self::MessageRoundTrip
            | Self::IoLatency
            | Self::Paused
            | Self::TimerLatency => false,
        }
    }

    /// Whether the task was runnable, and only lacked a CPU.
    #[inline]
    pub const fn is_wait_for_cpu(self) -> bool {
        matches!(self, Self::WakeLatency | Self::Preempted)
    }

    /// Whether a question or a rule about this kind takes `delay`. A vCPU that sleeps in an exit
    /// for a page is blocked in the host too.
    #[inline]
    pub fn includes(self, delay: &Delay) -> bool {
        let sleeps_in_exit = delay.kind == Self::PageWait && delay.code.is_some();
        self == delay.kind || (self == Self::BlockedInHost && sleeps_in_exit)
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

/// What must be true of the whole trace for a delay to be what it seems.
///
/// That is known only at the end, so an analysis keeps such delays apart, and then asks
/// [`crate::Machine::upholds`]. No trace is read twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Proviso {
    /// The task ran only on CPUs that were traced. Otherwise a long wait may be two short ones,
    /// with work between them.
    CpusTraced,
    /// The scheduler's events were recorded. Otherwise the task may have slept by its own wish in
    /// this time.
    SleepsShown,
    /// The trace tells a halt's sleeping and polling from the work on it.
    HaltsShown,
    /// The worker had a request to serve while it slept. No trace shows that without a request to a
    /// disk: remote storage looks the same as a network queue that waits for a packet.
    RequestShown,
}

/// One time that a task was late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Delay {
    pub kind: DelayKind,
    /// It may be anonymous; see [`crate::Machine::resolve`].
    pub task: TaskId,
    pub period: Period,
    /// The length of `period`, but for an exit only its time on a CPU, and `hung_asleep`.
    pub duration: Duration,
    /// The lane that it waited for or happened on.
    pub lane: Option<usize>,
    /// The exit's reason, the interrupt, the disk, or the state of a lock wait.
    pub code: Option<CodeId>,
    /// What the exit touched.
    pub access: Option<(AddressSpace, u64)>,
    /// The server that has the message, or the worker that has the I/O.
    pub peer: Option<TaskId>,
    /// If not, a gap or the end of the trace cut it short.
    pub finished: bool,
    /// The vCPU was free to do other things meanwhile.
    pub is_asynchronous: bool,
    /// No event marked its start and its end. It was worked out from others.
    pub is_inferred: bool,
    pub proviso: Option<Proviso>,
    /// For an exit that never ended: the time that it slept, which another delay also tells.
    pub hung_asleep: Duration,
    /// For an exit that never ended: the error that stopped the vCPU.
    pub error: Option<CodeId>,
}

impl Delay {
    /// Whether it is a message that had no reply when the trace ended.
    pub fn is_unanswered(&self) -> bool {
        self.kind == DelayKind::MessageRoundTrip && !self.finished
    }

    #[inline]
    pub(crate) fn new(kind: DelayKind, task: TaskId, period: Period, lane: Option<usize>) -> Self {
        Self {
            kind,
            task,
            period,
            duration: period.length(),
            lane,
            code: None,
            access: None,
            peer: None,
            finished: true,
            is_asynchronous: false,
            is_inferred: false,
            proviso: None,
            hung_asleep: Duration::ZERO,
            error: None,
        }
    }
}
