//! The things that run: vCPUs and threads, in VMs and processes.

use serde::{Deserialize, Serialize};

/// A task as its source numbers it. Keys get reused; analyses add a generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskKey {
    /// The VM or process, or [`TaskKey::NO_GROUP`].
    pub group: u32,
    /// The vCPU or thread.
    pub id: u32,
}

impl TaskKey {
    /// The group of a task whose id is unique by itself, such as a Linux thread.
    pub const NO_GROUP: u32 = u32::MAX;

    /// As the group of an interrupt's target: the VM of whichever thread logs the event.
    pub const OWN_VM: u32 = u32::MAX - 1;

    /// The idle task of whichever CPU logs the event.
    pub const IDLE: Self = Self::new(u32::MAX - 2, 0);

    /// vCPU or thread `id` of VM or process `group`.
    pub const fn new(group: u32, id: u32) -> Self {
        Self { group, id }
    }

    /// A Linux thread. A [`TaskInfo`] can give it a process and a vCPU number later.
    pub const fn thread(tid: u32) -> Self {
        Self::new(Self::NO_GROUP, tid)
    }
}

/// Decides whose time a task's time is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// A guest's CPU.
    #[default]
    Vcpu,
    /// Any thread that is no vCPU.
    Thread,
    /// The hypervisor's own task.
    Hypervisor,
    /// What a CPU runs when it has no work.
    Idle,
}

impl TaskKind {
    /// The name used in output and in meanings.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Vcpu => "vcpu",
            Self::Thread => "thread",
            Self::Hypervisor => "hypervisor",
            Self::Idle => "idle",
        }
    }

    /// The inverse of [`TaskKind::name`].
    pub fn from_name(name: &str) -> Option<Self> {
        let kinds = [Self::Vcpu, Self::Thread, Self::Hypervisor, Self::Idle];
        kinds.into_iter().find(|kind| kind.name() == name)
    }
}

/// What the scheduler thinks of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// On a CPU.
    Running,
    /// Waiting for a CPU.
    Runnable,
    /// Waiting for something to happen.
    Blocked,
    /// Paused, not yet started, or gone.
    Offline,
    /// The trace does not say.
    Unknown,
}

impl RunState {
    /// Every state, in the order of its discriminant.
    pub const ALL: [Self; 5] =
        [Self::Running, Self::Runnable, Self::Blocked, Self::Offline, Self::Unknown];

    /// The name used in output and in meanings.
    pub const fn name(self) -> &'static str {
        ["running", "runnable", "blocked", "offline", "unknown"][self as usize]
    }
}

/// Facts about a task. Each one that is `None` leaves what was known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskInfo {
    /// The task described.
    pub key: TaskKey,
    /// Overrides the kind of its group and its source's default.
    pub kind: Option<TaskKind>,
    /// Its name.
    pub name: Option<String>,
    /// Its VM or process, where the key has none.
    pub group: Option<u32>,
    /// Its vCPU number, where that is not the key's id.
    pub vcpu: Option<u32>,
    /// Its state when recording began. Read only from [`crate::Source::tasks`].
    pub initial_state: Option<RunState>,
}

impl TaskInfo {
    /// No facts yet.
    pub fn new(key: TaskKey) -> Self {
        Self { key, kind: None, name: None, group: None, vcpu: None, initial_state: None }
    }
}

/// Facts about a VM or a process. Each one that is `None` leaves what was known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupInfo {
    /// The VM id or the pid.
    pub id: u32,
    /// Its name.
    pub name: Option<String>,
    /// The kind of its tasks.
    pub kind: Option<TaskKind>,
}
