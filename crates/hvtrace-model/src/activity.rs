//! The one vocabulary in which every format says what its events mean.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Batch, Code, ConditionChange, DeviceActivity, Entry, Event, GroupInfo, Mark, Piece,
    RequestStep, RunState, Saved, Source, TaskInfo, TaskKey, Ticks,
};

/// Something that happened on a CPU. Unless it names a task, it is about the one running there.
/// Rare, large ones are boxed to keep the common ones small.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Activity {
    /// The CPU leaves the hypervisor for the task's own code.
    GuestEntry,
    /// The CPU leaves the task's own code. `pc` is 0 if it is not known.
    GuestExit {
        reason: Option<Code>,
        pc: u64,
    },
    /// The reason for the open exit, where that had none.
    ExitReason(Code),
    /// More about the open exit, such as its exception or why it goes to the VMM. Only a code that
    /// has a [`crate::CodeClass`] is of use.
    ExitDetail(Code),
    /// What the open exit touched.
    ExitAccess {
        space: AddressSpace,
        address: u64,
        write: Option<bool>,
    },
    /// The open exit is handed to the VMM's user space (`true`), or comes back.
    UserSpace(bool),
    /// The `ticks` before now went on polling for a wake-up, in the hope of not sleeping.
    HaltPolled {
        ticks: Ticks,
    },
    /// A halt that began `ticks` ago ends after a sleep. Until it slept, it polled in vain.
    HaltWaited {
        ticks: Ticks,
    },

    /// This task is on the CPU, whether or not it has just arrived.
    Running(TaskKey),
    /// The task changes state; to running, it takes this CPU. Where the source logs the state that
    /// it left, `from` lets missing records be noticed. `why` is the source's finer state.
    State {
        task: TaskKey,
        from: Option<RunState>,
        to: RunState,
        why: Option<Code>,
    },
    /// The task starts to run on `cpu`, which may not be the CPU that logs it. The number is its own
    /// system's.
    RunsOn {
        task: TaskKey,
        cpu: u32,
    },
    /// The task on this CPU, whoever it is, leaves the CPU for this state.
    Leave {
        to: RunState,
        why: Option<Code>,
    },
    /// The task that last left this CPU sleeps in this kernel function.
    SleptIn(Code),
    /// The task becomes runnable, unless it is so already or is running.
    Wake(TaskKey),
    /// As [`Activity::Wake`], by an interrupt's handler. The running task had no part in it.
    WakeByInterrupt(TaskKey),
    /// The task's priority from now on. Greater is more urgent.
    Priority {
        task: TaskKey,
        priority: i32,
    },
    /// The scheduler starts to switch tasks.
    SwitchBegin,
    SwitchEnd,
    /// Ends a [`Activity::SwitchBegin`] after which the scheduler kept the task: no switch is counted.
    SwitchCancelled,
    /// The task is gone: its key will next stand for a new one.
    TaskEnded(TaskKey),
    /// The VM or process is gone, with all its tasks.
    GroupEnded(u32),
    /// A name or another fact, true from now on.
    Describe(Box<Description>),

    /// A physical interrupt's handler starts. They nest.
    IrqBegin(Code),
    IrqEnd(Code),
    /// A physical interrupt logged as one event, with how long it had taken if that is known.
    Irq {
        irq: Code,
        ticks: Option<u32>,
    },
    /// A virtual interrupt is made pending.
    VirqInjected {
        irq: Code,
        target: VirqTarget,
    },
    /// The hardware delivers a virtual interrupt: at once to a vCPU that is in its guest, and else
    /// at its next entry. It may follow a [`Activity::VirqInjected`] of the same interrupt.
    VirqPosted {
        irq: Code,
        target: VirqTarget,
    },
    /// A virtual interrupt reaches the running task.
    VirqTaken(Code),

    /// A task, a control group or a run queue enters or leaves a condition.
    Condition(Box<ConditionChange>),
    /// This CPU enters the named sleep state, or leaves the one that it is in.
    IdleState(Option<Code>),
    /// A step of a request to a block device. `position` tells it from the device's other requests.
    Request {
        device: Code,
        position: u64,
        step: RequestStep,
    },
    /// The running task sends `signal`, which stops `target` and the rest of its process. If
    /// `target` next goes offline with no finer state, `signal` stands for that.
    StopSignal {
        target: TaskKey,
        signal: Code,
    },
    /// The running task sets a timer that is to wake it at `due_ns` on the timer's own clock.
    TimerSet {
        timer: u64,
        due_ns: u64,
    },
    /// A timer fires at `now_ns` on its own clock.
    TimerFired {
        timer: u64,
        now_ns: u64,
    },
    /// The running task says that it was due to run `ticks` ago.
    TimerLate {
        ticks: Ticks,
    },

    /// A hypercall, kernel call or trap whose end is not logged.
    Call(Code),
    CallBegin(Code),
    /// Ends the running task's innermost call.
    CallEnd,

    /// A step of a message. Steps of one message share `token`; `peer` is the other side.
    Message {
        step: MessageStep,
        token: u32,
        peer: Option<TaskKey>,
    },
    Sample(Box<Sample>),
    /// Something that an emulated device does, or that is done to it.
    Device(Box<DeviceActivity>),
    /// Data of a device activity. [`crate::DeviceReader`] joins the pieces.
    Transfer(Box<Piece>),
    /// The value of a named counter of the running task (`of_task`), else of the CPU.
    Counter {
        name: Code,
        of_task: bool,
        value: i64,
    },
    Marker(Box<String>),
    SpanBegin(Box<String>),
    SpanEnd,

    /// Events are lost or masked from here on. Gaps nest.
    GapBegin,
    GapEnd,
    /// This thread logs what follows. It says nothing of who holds a CPU.
    Writer(TaskKey),
}

impl Activity {
    /// Whether it changes only its CPU and the task that holds it. These own no memory.
    #[inline]
    pub fn is_local(&self) -> bool {
        matches!(
            self,
            Self::Call(_)
                | Self::CallBegin(_)
                | Self::CallEnd
                | Self::IrqBegin(_)
                | Self::IrqEnd(_)
                | Self::Message { .. }
                | Self::GuestEntry
                | Self::GuestExit { .. }
                | Self::ExitReason(_)
                | Self::ExitAccess { .. }
                | Self::Irq { .. }
                | Self::SwitchBegin
                | Self::SwitchEnd
                | Self::SwitchCancelled
        )
    }
}

/// The vCPU that a virtual interrupt is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VirqTarget {
    /// The one that runs on this CPU.
    Running,
    /// This one.
    Task(TaskKey),
    /// The one with this [`TaskInfo::hardware_id`], in the VM of whoever logs the event.
    InOwnVm(u32),
    /// The one with this hardware id in a VM that is not known, as when a handler logs the event.
    InAnyVm(u32),
    /// Some vCPU of the VM of whoever logs the event. The interrupt gets no latency, but it ends
    /// the I/O that led to it.
    AnyInOwnVm,
}

/// See [`Activity::ExitAccess`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AddressSpace {
    /// An x86 I/O port.
    Port,
    /// Device memory.
    Mmio,
    /// Guest memory that was not mapped.
    Memory,
    /// A model-specific or system register.
    Register,
}

/// See [`Activity::Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MessageStep {
    /// The client sends and waits for a reply.
    Send,
    /// The sender does not wait: a pulse or a signal.
    Notify,
    /// The server takes the message.
    Receive,
    /// The server answers.
    Reply,
}

/// See [`Activity::Describe`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Description {
    /// Of a vCPU or thread.
    Task(TaskInfo),
    /// A thread is in the same process as another.
    #[allow(missing_docs)]
    Sibling { task: TaskKey, of: TaskKey },
    /// Of a VM or process.
    Group(GroupInfo),
    /// The name of a code that only events reveal, such as an interrupt's handler.
    Code(Code, String),
}

/// Where a profiler found a CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// The VM sampled, where the event names it.
    pub group: Option<u32>,
    /// The program counter, then return addresses outwards.
    pub frames: Vec<u64>,
    /// It is no new sample: `frames` are more return addresses of this CPU's last one.
    pub continues: bool,
    /// Its place among this CPU's samples. A jump means that some were missed.
    pub number: Option<u64>,
    /// The guest was in user mode.
    pub user: bool,
    /// The code was the hypervisor's sidekick, not the VM's own.
    pub sidekick: bool,
    /// The guest's process, or 0.
    pub process: u32,
    /// Whose addresses they are: an index in its source's [`crate::CodeMap::spaces`].
    pub space: Option<u32>,
}

impl Sample {
    /// The [`crate::Source::properties`] key for the microseconds between samples.
    pub const PERIOD_US: &str = "sampling_period_us";
}

/// A family of activities that a trace has or lacks as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Topic {
    /// Who runs where.
    Scheduling,
    /// Tasks becoming runnable.
    Wakeups,
    /// Guest entries and exits.
    Exits,
    Interrupts,
    VirtualInterrupts,
    Calls,
    Messages,
    Samples,
    Devices,
    Counters,
    Markers,
    /// When a quota of CPU time runs out, and is renewed.
    Throttling,
    /// Requests to block devices.
    BlockRequests,
    /// Waits for a page, reclaim and compaction.
    Memory,
    /// The signals and freezers that pause a VM.
    Pauses,
    /// The kernel function in which a task sleeps.
    SleepStacks,
    /// The sleep states of idle CPUs.
    IdleStates,
    /// When timers are due, and fire.
    Timers,
}

/// Activities with their times, in order.
pub type Activities = Vec<(Ticks, Activity)>;

/// Says what one track's events mean. Keep next to no state: a trace may be entered in the middle,
/// and whatever spans CPUs belongs to the analysis.
pub trait Interpreter: Any + Send {
    /// Appends what `event` means, at the event's time.
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities);

    /// Adds to `source` what its reader knows and no file stores: the classes of its codes, its
    /// scheduler's rules and its remedies. A trace calls it once for each source that it is given.
    fn declare(&self, source: &mut Source) {
        source.class_codes_as_declared();
    }

    /// Forgets what a gap may have made untrue.
    fn reset(&mut self) {}

    /// All that it remembers of the events so far; `None` if that cannot be saved now.
    fn save(&self) -> Option<Saved> {
        None
    }

    /// Makes a new interpreter remember what another of the same source has saved.
    fn restore(&mut self, _saved: &Saved) -> Option<()> {
        None
    }

    /// Appends what `entry` means.
    #[inline(always)]
    fn interpret_entry(&mut self, entry: &Entry<'_>, out: &mut Activities) {
        match *entry {
            Entry::Event(ref event) => self.interpret(event, out),
            Entry::Mark(time, Mark::Losing | Mark::Masked(true)) => {
                self.reset();
                out.push((time, Activity::GapBegin));
            }
            Entry::Mark(time, Mark::Lost(_) | Mark::Masked(false)) => {
                out.push((time, Activity::GapEnd));
            }
            Entry::Mark(time, Mark::Writer(task)) => out.push((time, Activity::Writer(task))),
            Entry::Mark(_, Mark::LostBefore(_) | Mark::Complete) => {}
        }
    }

    /// Appends what a whole batch means: one dynamic call, with `interpret` inlined in its loop.
    fn interpret_batch(&mut self, batch: &Batch, out: &mut Activities) {
        for entry in batch.iter() {
            self.interpret_entry(&entry, out);
        }
    }
}

/// Makes an [`Interpreter`] for each track of a source.
pub type Interpreters = Arc<dyn Fn() -> Box<dyn Interpreter> + Send + Sync>;

const _: () = assert!(size_of::<(Ticks, Activity)>() <= 32, "millions of these cross cores");
