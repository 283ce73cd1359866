//! The summary as users and scripts see it. Field names are JSON keys; times are ticks.

#![allow(missing_docs)]

use hvtrace_model::{TaskKind, Ticks};
use serde::Serialize;

use super::Caveat;
use crate::{Distribution, name_in_guest};

/// Everything that `hvtrace summary` shows. Lists of reasons come by total time, greatest first.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub hz: Option<u64>,
    /// The part of the trace that is reported on starts here.
    pub start: Ticks,
    pub duration: Ticks,
    /// In the whole trace, whatever the filters.
    pub events: u64,
    /// Events known to be lost, `lost_before` included.
    pub lost: u64,
    /// Lost before the trace began, which takes nothing from it.
    pub lost_before: u64,
    /// Places inside the trace where events are missing.
    pub gaps: u64,
    pub cpus: Vec<CpuRow>,
    /// VMs and processes.
    pub vms: Vec<VmRow>,
    /// Every task but the idle ones.
    pub vcpus: Vec<TaskRow>,
    /// Work of tasks that the trace never names.
    pub unattributed: Vec<UnattributedRow>,
    /// Of all listed tasks together, unattributed ones included.
    pub exits: Vec<ExitRow>,
    pub calls: Vec<CallRow>,
    pub virtual_interrupts: Vec<VirqRow>,
    pub interrupts: Vec<IrqRow>,
    pub context_switches: Switches,
    /// What this trace cannot tell, and what to do about it.
    pub caveats: Vec<Caveat>,
}

/// The five parts add up to the duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CpuTime {
    pub guest: Ticks,
    pub hypervisor: Ticks,
    pub host: Ticks,
    pub idle: Ticks,
    pub unknown: Ticks,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CpuRow {
    pub cpu: u32,
    /// False for a process's ring.
    pub physical: bool,
    /// For a guest's CPU, its VM. Its time is then part of a CPU's of the host.
    pub of_guest: Option<String>,
    #[serde(flatten)]
    pub time: CpuTime,
    /// The part of `hypervisor` that went on context switches.
    pub switching: Ticks,
    pub switches: u64,
    pub interrupts: u64,
    /// Time in interrupt handlers. It overlaps the five parts.
    pub interrupt_time: Ticks,
}

/// For one task, the five states add up to the duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct StateTime {
    pub running: Ticks,
    pub runnable: Ticks,
    pub blocked: Ticks,
    pub offline: Ticks,
    pub unknown: Ticks,
}

/// What held a task back. These times lie within those of its states.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct HeldTime {
    /// By a quota, a cap or the limit on real-time tasks.
    pub throttled: Ticks,
    /// The part of `throttled` that no event announced.
    pub throttled_inferred: Ticks,
    pub paused: Ticks,
    /// Waiting for pages, or freeing memory.
    pub memory: Ticks,
    /// For a guest's thread: the part of `running` in which the host withheld its vCPU.
    pub stolen: Ticks,
    /// Its requests to the host's disks. They may overlap.
    pub disk_requests: Distribution,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TaskRow {
    #[serde(skip)]
    pub id: hvtrace_engine::TaskId,
    /// The VM or process; `None` if the trace does not say.
    pub vm: Option<u32>,
    pub vcpu: u32,
    pub kind: TaskKind,
    /// Its own name, else its VM's.
    pub name: Option<String>,
    /// What to call it in a sentence.
    pub label: String,
    /// It seems also to run on CPUs that are not traced, so its waits may hide work.
    pub partly_seen: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// The VM whose kernel it belongs to; `None` on the host.
    pub guest: Option<String>,
    /// How many tasks had its ids before.
    pub generation: u32,
    #[serde(flatten)]
    pub states: StateTime,
    #[serde(flatten)]
    pub held: HeldTime,
    /// CPU time in its own code.
    pub own: Ticks,
    /// CPU time in the hypervisor, in the VMM's user space and in halt polling, on its behalf.
    pub handling: Ticks,
    pub user_space: Ticks,
    pub polling: Ticks,
    /// The CPUs that it ran on.
    pub cpus: Vec<u32>,
    pub migrations: u64,
    /// From a wake-up to a CPU.
    pub wake_latency: Distribution,
    /// From losing a CPU while runnable to getting one back.
    pub preemptions: Distribution,
    /// `None` if it works at no steady rate.
    pub periodic: Option<crate::Periodic>,
    /// Time in the source's own finer states.
    pub waits: Vec<WaitRow>,
    pub exits: Vec<ExitRow>,
    pub calls: Vec<CallRow>,
    pub virtual_interrupts: Vec<VirqRow>,
}

/// The sums over the listed tasks of one VM or process.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VmRow {
    pub vm: u32,
    pub generation: u32,
    pub name: Option<String>,
    /// `vcpu` if it has any vCPU: then only its vCPUs are summed.
    pub kind: TaskKind,
    pub vcpus: usize,
    /// For a process in a guest, the VM whose kernel it belongs to.
    pub guest: Option<String>,
    #[serde(flatten)]
    pub states: StateTime,
    #[serde(flatten)]
    pub held: HeldTime,
    pub own: Ticks,
    pub handling: Ticks,
    pub user_space: Ticks,
    pub polling: Ticks,
    pub wake_latency: Distribution,
    pub exits: Vec<ExitRow>,
    pub calls: Vec<CallRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnattributedRow {
    pub cpu: u32,
    pub exits: Vec<ExitRow>,
    pub calls: Vec<CallRow>,
}

/// Exits of one reason. `time` is the hypervisor's, while the vCPU held a CPU.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ExitRow {
    pub reason: String,
    pub code: Option<u32>,
    #[serde(flatten)]
    pub time: Distribution,
    /// Not part of `time`.
    pub user_space: Ticks,
    pub polling: Ticks,
    /// Those that a gap or the end of the trace cut short. They count with the time seen.
    pub unfinished: u64,
}

/// Hypercalls, kernel calls or traps of one number, or physical interrupts of one line.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CallRow {
    /// The numbering that `code` belongs to: `hypercall`, `irq`, and so on.
    pub kind: String,
    pub name: String,
    pub code: Option<u32>,
    /// For an interrupt that a guest's kernel logged, its VM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guest: Option<String>,
    pub count: u64,
    /// How many have their end in the trace. Without any, the times are `None`.
    pub timed: u64,
    pub total: Option<Ticks>,
    pub p50: Option<Ticks>,
    pub p99: Option<Ticks>,
    pub max: Option<Ticks>,
}

impl CallRow {
    /// Its name, and its guest's if it has one.
    pub fn label(&self) -> String {
        name_in_guest(&self.name, self.guest.as_deref())
    }
}

/// An interrupt's time leaves out those nested inside it.
pub type IrqRow = CallRow;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VirqRow {
    pub name: String,
    pub code: Option<u32>,
    pub injected: u64,
    pub taken: u64,
    /// From injection until the guest took it, or else was next entered.
    pub latency: Distribution,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WaitRow {
    pub state: String,
    pub code: Option<u32>,
    #[serde(flatten)]
    pub time: Distribution,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Switches {
    pub count: u64,
    /// As the source times them; empty if it does not.
    pub cost: Distribution,
    /// From one task leaving a CPU to the next one's guest entry.
    pub to_guest_entry: Distribution,
}
