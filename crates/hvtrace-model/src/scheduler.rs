//! What a reader knows of its system's scheduler, and of the limits that are set on it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How a scheduler behaves. The engine draws a conclusion only from what is declared here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchedulerRules {
    /// A runnable task gives way to the idle task only when a limit on its CPU time holds it.
    pub never_idles_with_work: bool,
    /// The period of a CPU quota where the trace does not give it. Waits that end at this rhythm
    /// may be a quota's.
    pub usual_quota_period: Option<Duration>,
    /// The least priority that is real-time. A task's real-time priority is its priority less this.
    pub real_time_base: Option<i32>,
    /// Every exit in which a guest can ask to sleep is classed as a halt or as a hypercall. A sleep
    /// in any other exit is then the host's doing.
    pub halts_are_classed: bool,
    /// A halt may spin for a wake-up before it sleeps.
    pub halts_poll: bool,
    /// An entry does not deliver a pending virtual interrupt, unless that is logged as taken or as
    /// posted.
    pub logs_virq_delivery: bool,
}

/// A control group that holds a VM, or an ancestor of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ControlGroup {
    /// The kernel's number for it, by which events may name it.
    pub id: Option<u64>,
    /// Its path in its hierarchy, such as `/machine.slice/web`. An ancestor's is a prefix.
    pub path: String,
    /// The threads that are in it, and not in a group below it.
    pub threads: Vec<u32>,
    /// The processes whose other threads are in it.
    pub processes: Vec<u32>,
    /// Its own limit on CPU time.
    pub cpu_quota: Option<CpuQuota>,
    /// By the kernel's count, the microseconds that this limit held it during the recording.
    pub throttled_us: Option<u64>,
    /// Its own limit on memory, the lowest if it has several.
    pub memory_limit: Option<MemoryLimit>,
}

impl ControlGroup {
    /// Whether the group at `path` is the one at `ancestor`, or lies below it.
    pub fn is_within(path: &str, ancestor: &str) -> bool {
        std::path::Path::new(path).starts_with(ancestor)
    }
}

/// So much CPU time in each period.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CpuQuota {
    /// The time allowed.
    pub quota_us: u64,
    /// The period.
    pub period_us: u64,
    /// The file that holds the limit.
    pub file: String,
}

/// The memory beyond which a control group is slowed or swapped out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryLimit {
    /// The limit.
    pub bytes: u64,
    /// The file that holds it.
    pub file: String,
}

/// A remedy that only a reader can word, because it names its system's files and tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// Where to look for a CPU quota that the trace does not name.
    CpuQuota,
    /// Where the limit on real-time tasks is set.
    RealTimeLimit,
    /// Where to look when a VM waits for memory.
    Memory,
    /// Where the penalty for a split lock is switched off.
    SplitLock,
    /// How to keep CPUs out of deep sleep states.
    DeepIdle,
    /// A command line that records all that `why` can use.
    Recording,
}
