//! What the monitor needs of a hypervisor.

use std::collections::BTreeMap;
use std::time::Instant;

use hvtrace_capture::Sources;

use crate::error::Error;

/// A hypervisor with VMs.
pub trait Host: Send {
    /// Reads the counters of every VM. This must cost the VMs nothing.
    fn read(&mut self, now: Instant) -> Result<Reading, Error>;

    /// What to record in a window.
    fn sources(&self) -> Sources;

    /// Whether some CPUs are set apart for work that even a short trace could disturb.
    fn has_isolated_cpus(&mut self) -> bool;
}

/// The VMs that run now.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// In any order.
    pub vms: Vec<VmReading>,
    /// What could not be seen, as sentences.
    pub warnings: Vec<&'static str>,
}

/// One VM's counters.
#[derive(Clone, Debug)]
pub struct VmReading {
    /// As traces have it: a process id or a domain id.
    pub id: u32,
    /// Differs between two VMs that have had the same id.
    pub generation: u64,
    /// As the host has it, so it may be any text.
    pub name: String,
    /// How many vCPUs are known.
    pub vcpus: u32,
    /// Totals since the VM began. Those that the host does not tell are absent.
    pub counters: BTreeMap<Counter, u64>,
}

/// Something that a host counts for each VM. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counter {
    /// Time on a CPU, of the vCPUs and the VMM's other threads.
    CpuTime,
    /// Time that the vCPUs were runnable, but had no CPU.
    Steal,
    /// The same, but from one reading to the next only of the vCPU that lost most.
    WorstVcpuSteal,
    /// Time that the VM's cgroups were out of CPU quota.
    Throttled,
    /// Page faults that waited for a disk.
    MajorFaults,
    /// Exits from the guest.
    Exits,
    /// Time of halt polls that ended in a wake-up.
    HaltPollSuccess,
    /// Time of halt polls after which the vCPU slept anyway.
    HaltPollFailure,
}

/// The sum of what a counter has gained. It never falls, even if the counter is cleared.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gains {
    last: u64,
    total: u64,
}

impl Gains {
    /// Takes the counter's value, and returns what it has gained since the last one.
    pub fn observe(&mut self, value: u64) -> u64 {
        let gain = value.saturating_sub(self.last);
        self.last = value;
        self.total = self.total.saturating_add(gain);
        gain
    }

    pub fn total(&self) -> u64 {
        self.total
    }
}
