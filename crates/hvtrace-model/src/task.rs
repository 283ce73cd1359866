//! The things that run: vCPUs and threads, in VMs and processes.

use serde::{Deserialize, Serialize};

/// A task as its source numbers it. Keys get reused; the engine adds a generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "StoredKey", into = "StoredKey")]
pub enum TaskKey {
    /// A vCPU or thread that is numbered within its VM or process.
    Member {
        /// The VM or process.
        group: u32,
        /// The vCPU or thread.
        id: u32,
    },
    /// A thread whose id is unique by itself. A [`TaskInfo`] can give it a process later.
    Thread(u32),
    /// The idle task of whichever CPU logs the event.
    Idle,
}

impl TaskKey {
    /// vCPU or thread `id` of VM or process `group`.
    pub const fn new(group: u32, id: u32) -> Self {
        Self::Member { group, id }
    }

    /// A thread whose id is unique by itself.
    pub const fn thread(tid: u32) -> Self {
        Self::Thread(tid)
    }

    /// The VM or process, if the key names one.
    pub const fn group(self) -> Option<u32> {
        match self {
            Self::Member { group, .. } => Some(group),
            Self::Thread(_) | Self::Idle => None,
        }
    }

    /// The number of the vCPU or thread. Kernels give their idle task 0.
    pub const fn id(self) -> u32 {
        match self {
            Self::Member { id, .. } | Self::Thread(id) => id,
            Self::Idle => 0,
        }
    }

    /// The key as one number, as a file stores it.
    #[inline]
    pub fn to_bits(self) -> u64 {
        let stored = StoredKey::from(self);
        u64::from(stored.group) << 32 | u64::from(stored.id)
    }

    /// The inverse of [`TaskKey::to_bits`].
    pub fn from_bits(bits: u64) -> Self {
        StoredKey { group: (bits >> 32) as u32, id: bits as u32 }.into()
    }
}

/// A key as a `.hvt` file spells it.
#[derive(Serialize, Deserialize)]
struct StoredKey {
    group: u32,
    id: u32,
}

impl StoredKey {
    const NO_GROUP: u32 = u32::MAX;
    const IDLE_GROUP: u32 = u32::MAX - 2;
}

impl From<StoredKey> for TaskKey {
    fn from(StoredKey { group, id }: StoredKey) -> Self {
        match group {
            StoredKey::NO_GROUP => Self::Thread(id),
            StoredKey::IDLE_GROUP => Self::Idle,
            _ => Self::Member { group, id },
        }
    }
}

impl From<TaskKey> for StoredKey {
    #[inline]
    fn from(key: TaskKey) -> Self {
        match key {
            TaskKey::Member { group, id } => Self { group, id },
            TaskKey::Thread(id) => Self { group: Self::NO_GROUP, id },
            TaskKey::Idle => Self { group: Self::IDLE_GROUP, id: 0 },
        }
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
    /// The CPU that it ran on when recording began, if it ran.
    pub initial_cpu: Option<u32>,
    /// The number by which interrupts address this vCPU, where that is not its vCPU number.
    pub hardware_id: Option<u32>,
    /// The VM whose I/O this thread does, or any thread of that VM. Its waits are then the VM's.
    pub works_for: Option<u32>,
    /// Its scheduling policy by its kernel's name, such as `SCHED_FIFO`.
    pub policy: Option<String>,
    /// Whether that policy is real-time. If not, a real-time priority is a boost.
    pub real_time: Option<bool>,
}

impl TaskInfo {
    /// No facts yet.
    pub fn new(key: TaskKey) -> Self {
        Self {
            key,
            kind: None,
            name: None,
            group: None,
            vcpu: None,
            initial_state: None,
            initial_cpu: None,
            hardware_id: None,
            works_for: None,
            policy: None,
            real_time: None,
        }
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
