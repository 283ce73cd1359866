//! Where a piece of a delay can go. To add a cause, add it here: the compiler then finds the places
//! that must name it, word it and advise on it.

use std::num::NonZeroU32;

use foldhash::HashMap;
use hvtrace_engine::{CodeId, Grounds, Machine, Phase, Stretch, TaskId, Usage};
use hvtrace_model::TaskKind;
use serde::Serialize;

/// Where a piece of a delay went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Cause {
    /// This task ran.
    Task(TaskId),
    /// The hypervisor handled an exit of this task, for this reason.
    Exit(TaskId, Option<CodeId>),
    /// The VMM did.
    UserSpace(TaskId, Option<CodeId>),
    /// The handler of the device with this index did.
    Device(TaskId, u32),
    Polling(TaskId),
    Irq(CodeId),
    Switch,
    /// The CPU did nothing.
    Idle,
    /// The CPU was waking from this sleep state.
    IdleExit(CodeId),
    /// This task slept, in this state or until this interrupt, and no task is known to have woken it.
    Asleep(TaskId, Option<CodeId>),
    Offline(TaskId),
    /// This vCPU slept, in an exit for this reason, until its VMM or a device had answered.
    AwaitedDevice(TaskId, Option<CodeId>),
    /// This worker worked on a guest's I/O.
    Worked(TaskId),
    /// This worker slept between a guest's kick and the request to a disk.
    HeldRequest(TaskId),
    Throttled(TaskId, HoldId),
    Paused(TaskId, HoldId),
    Disk(CodeId),
    Memory(TaskId, MemoryWait, Option<CodeId>),
    /// This task slept in the kernel, in this exit and this function.
    KernelWait {
        task: TaskId,
        exit: Option<CodeId>,
        function: Option<CodeId>,
    },
    Unknown,
}

/// How a task waited for memory. [`Cause::Memory`] has the code that each mentions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum MemoryWait {
    /// It slept in a fault, perhaps in a known function.
    Fault,
    /// It slept in a fault, while this disk read the page.
    SwapIn,
    /// The page was fetched in the background.
    Asynchronous,
    /// It had to free memory first, in this way.
    Reclaim,
}

impl Cause {
    /// Who held the CPU in a stretch.
    #[inline]
    pub fn holder(stretch: &Stretch) -> Self {
        match (stretch.phase, stretch.task) {
            (Phase::Switching, _) => Self::Switch,
            (Phase::Unknown, _) | (_, None) => Self::Unknown,
            _ if stretch.usage == Usage::Idle => Self::Idle,
            (_, Some(task)) => Self::Task(task),
        }
    }

    /// What was done for the holder in a stretch, if it did not run its own code.
    #[inline]
    pub fn service(stretch: &Stretch) -> Option<Self> {
        match stretch.phase {
            Phase::Handling => Some(Self::Exit(stretch.task?, stretch.reason)),
            Phase::UserSpace => Some(Self::UserSpace(stretch.task?, stretch.reason)),
            Phase::Polling => Some(Self::Polling(stretch.task?)),
            Phase::Own | Phase::Switching | Phase::Unknown => None,
        }
    }

    /// The task that it is about.
    pub fn task(mut self) -> Option<TaskId> {
        self.task_mut().copied()
    }

    /// The same cause, about the task that an anonymous one turned out to be.
    pub fn resolved(mut self, machine: &Machine) -> Self {
        if let Some(task) = self.task_mut() {
            *task = machine.resolve(*task);
        }
        self
    }

    /// The task that held a CPU, if that is what this cause is.
    pub fn holding_task(self) -> Option<TaskId> {
        match self {
            Self::Task(task)
            | Self::Exit(task, _)
            | Self::UserSpace(task, _)
            | Self::Device(task, _)
            | Self::Polling(task) => Some(task),
            _ => None,
        }
    }

    fn task_mut(&mut self) -> Option<&mut TaskId> {
        match self {
            Self::Task(task)
            | Self::Exit(task, _)
            | Self::UserSpace(task, _)
            | Self::Device(task, _)
            | Self::Polling(task)
            | Self::Asleep(task, _)
            | Self::Offline(task)
            | Self::AwaitedDevice(task, _)
            | Self::Worked(task)
            | Self::HeldRequest(task)
            | Self::Throttled(task, _)
            | Self::Paused(task, _)
            | Self::Memory(task, ..)
            | Self::KernelWait { task, .. } => Some(task),
            Self::Irq(_)
            | Self::Switch
            | Self::Idle
            | Self::IdleExit(_)
            | Self::Disk(_)
            | Self::Unknown => None,
        }
    }

    pub fn kind(self, machine: &Machine) -> CauseKind {
        match self {
            Self::Task(task) | Self::Worked(task) => match machine.task(task).kind {
                TaskKind::Vcpu => CauseKind::Vcpu,
                TaskKind::Thread => CauseKind::Thread,
                TaskKind::Hypervisor => CauseKind::Hypervisor,
                TaskKind::Idle => CauseKind::Idle,
            },
            Self::Exit(..) => CauseKind::Exit,
            Self::UserSpace(..) => CauseKind::UserSpace,
            Self::Device(..) => CauseKind::Device,
            Self::Polling(_) => CauseKind::Polling,
            Self::Irq(_) => CauseKind::Irq,
            Self::Switch => CauseKind::Switch,
            Self::Idle => CauseKind::Idle,
            Self::IdleExit(_) => CauseKind::IdleExit,
            Self::Asleep(..) | Self::AwaitedDevice(..) | Self::HeldRequest(_) => CauseKind::Blocked,
            Self::Offline(_) => CauseKind::Offline,
            Self::Throttled(..) => CauseKind::Throttled,
            Self::Paused(..) => CauseKind::Paused,
            Self::Disk(_) => CauseKind::Disk,
            Self::Memory(..) => CauseKind::Memory,
            Self::KernelWait { .. } => CauseKind::KernelWait,
            Self::Unknown => CauseKind::Unknown,
        }
    }
}

/// A cause, as a piece of a delay is charged to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Charge {
    pub cause: Cause,
    pub side: Side,
    /// The piece goes to this quota instead, if the rest of the trace confirms that there is one.
    pub suspected_quota: Option<HoldId>,
}

impl Charge {
    #[inline]
    pub fn on_host(cause: Cause) -> Self {
        Self { cause, side: Side::Host, suspected_quota: None }
    }
}

/// Whose kernel a cause lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Side {
    Host,
    Guest,
}

/// Stands for one task and the grounds on which it was throttled or paused. It keeps a [`Cause`]
/// small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct HoldId(NonZeroU32);

impl HoldId {
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// What each [`HoldId`] stands for.
#[derive(Clone, Debug, Default)]
pub(super) struct Holds {
    all: Vec<(TaskId, Grounds)>,
    ids: HashMap<(TaskId, Grounds), HoldId>,
}

impl Holds {
    pub fn intern(&mut self, task: TaskId, grounds: Grounds) -> HoldId {
        *self.ids.entry((task, grounds)).or_insert_with(|| {
            let id = HoldId(NonZeroU32::MIN.saturating_add(self.all.len() as u32));
            self.all.push((task, grounds));
            id
        })
    }

    pub fn get(&self, id: HoldId) -> (TaskId, Grounds) {
        self.all[id.index()]
    }

    /// Takes in the holds of a later piece of the trace.
    pub fn append(&mut self, later: &Self) -> Renumbering {
        Renumbering(later.all.iter().map(|&(task, grounds)| self.intern(task, grounds)).collect())
    }
}

/// For each [`HoldId`] of one piece of a trace, the id that it has in the whole.
pub(super) struct Renumbering(Vec<HoldId>);

impl Renumbering {
    pub fn apply(&self, mut charge: Charge) -> Charge {
        if let Cause::Throttled(_, hold) | Cause::Paused(_, hold) = &mut charge.cause {
            *hold = self.0[hold.index()];
        }
        charge.suspected_quota = charge.suspected_quota.map(|hold| self.0[hold.index()]);
        charge
    }
}

/// The kind of a cause, as scripts and the viewer know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    /// A vCPU ran its guest's code.
    Vcpu,
    /// A thread ran.
    Thread,
    /// One of the hypervisor's own tasks ran.
    Hypervisor,
    /// The hypervisor handled an exit.
    Exit,
    /// The VMM handled an exit.
    UserSpace,
    /// A device's handler ran or slept.
    Device,
    /// A halt spun for a wake-up.
    Polling,
    /// An interrupt's handler ran.
    Irq,
    /// The CPU switched tasks.
    Switch,
    /// The CPU was idle.
    Idle,
    /// The CPU was waking from a sleep state.
    IdleExit,
    /// A task slept.
    Blocked,
    /// A task was offline.
    Offline,
    /// A quota, a cap or the limit on real-time tasks held a task.
    Throttled,
    /// A signal, a freezer or the VMM had stopped a task.
    Paused,
    /// A disk of the host worked on a request.
    Disk,
    /// A task waited for a page, or had to free memory.
    Memory,
    /// A task slept in the kernel for any other reason.
    KernelWait,
    /// The trace does not say.
    Unknown,
}

impl CauseKind {
    /// Every kind, in the order of its discriminant.
    pub const ALL: [Self; 19] = [
        Self::Vcpu,
        Self::Thread,
        Self::Hypervisor,
        Self::Exit,
        Self::UserSpace,
        Self::Device,
        Self::Polling,
        Self::Irq,
        Self::Switch,
        Self::Idle,
        Self::IdleExit,
        Self::Blocked,
        Self::Offline,
        Self::Throttled,
        Self::Paused,
        Self::Disk,
        Self::Memory,
        Self::KernelWait,
        Self::Unknown,
    ];

    /// The name in JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Vcpu => "vcpu",
            Self::Thread => "thread",
            Self::Hypervisor => "hypervisor",
            Self::Exit => "exit",
            Self::UserSpace => "user_space",
            Self::Device => "device",
            Self::Polling => "polling",
            Self::Irq => "irq",
            Self::Switch => "switch",
            Self::Idle => "idle",
            Self::IdleExit => "idle_exit",
            Self::Blocked => "blocked",
            Self::Offline => "offline",
            Self::Throttled => "throttled",
            Self::Paused => "paused",
            Self::Disk => "disk",
            Self::Memory => "memory",
            Self::KernelWait => "kernel_wait",
            Self::Unknown => "unknown",
        }
    }
}
