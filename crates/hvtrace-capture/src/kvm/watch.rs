//! Keeps up with a host that changes while it is recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use hvtrace_model::map_of;

use super::buffer::Buffers;
use super::events::thread_filter;
use super::host::{self, Vm};
use super::tracefs::write;
use crate::{Capture, Result};

const PERIOD: Duration = Duration::from_secs(1);
/// A new process is asked this often whether it has a VM yet.
const LOOKS: u8 = 5;

pub(super) struct Watch {
    all: Buffers,
    last: Instant,
    cpus: BTreeSet<u32>,
    /// Each process, and how many looks it has left. `None` if `/proc` is of no use.
    processes: Option<BTreeMap<u32, u8>>,
    /// The one VM that is recorded, and its threads in the kernel's filter.
    only: Option<(u32, Vec<u32>)>,
}

impl Watch {
    pub fn new(
        all: &Buffers,
        cpus: BTreeSet<u32>,
        processes: &[u32],
        vms: &[Vm],
        only: Option<u32>,
    ) -> Result<Self> {
        // A VMM may be starting up just now.
        let looks = |&pid: &u32| {
            (pid, u8::from(vms.iter().all(|vm| vm.pid != pid) && is_young(pid, processes)))
        };
        let processes = (!processes.is_empty()).then(|| map_of(processes.iter().map(looks)));
        let only = only.map(|pid| (pid, Vec::new()));
        let mut watch = Self { all: all.clone(), last: Instant::now(), cpus, processes, only };
        watch.filter_threads().map(|()| watch)
    }

    /// Looks around if it is time to, or the `last` chance. Returns the CPUs that came online.
    pub fn look(&mut self, capture: &Capture, last: bool) -> Result<Vec<u32>> {
        if !last && self.last.elapsed() < PERIOD {
            return Ok(Vec::new());
        }
        self.last = Instant::now();
        self.filter_threads()?;
        self.name_new_vms(capture)?;
        Ok(host::cpus("online").into_iter().filter(|&cpu| self.cpus.insert(cpu)).collect())
    }

    /// Only KVM's own events are filtered: the scheduler's tell who kept this VM waiting.
    fn filter_threads(&mut self) -> Result<()> {
        let Some((pid, filtered)) = &mut self.only else { return Ok(()) };
        let tids = host::tids(*pid);
        if tids.iter().any(|tid| filtered.binary_search(tid).is_err()) {
            write(&self.all.instance.join("events/kvm/filter"), &thread_filter(&tids))?;
            *filtered = tids;
        }
        Ok(())
    }

    fn name_new_vms(&mut self, capture: &Capture) -> Result<()> {
        let Some(known) = &mut self.processes else { return Ok(()) };
        let mut vms = Vec::new();
        let look = |pid| match known.get(&pid).copied().unwrap_or(LOOKS) {
            0 => (pid, 0),
            left => (
                pid,
                Vm::of(pid).map_or(left - 1, |vm| {
                    vms.push(vm);
                    0
                }),
            ),
        };
        *known = map_of(host::processes().into_iter().map(look));
        if vms.is_empty() {
            return Ok(());
        }
        let threads: Vec<_> = vms.iter().flat_map(|vm| host::threads(vm.pid, false)).collect();
        capture.update_source(self.all.source, |source| {
            source.groups.extend(vms.iter().map(Vm::info));
            source.tasks.extend(threads);
        })
    }
}

/// Whether `pid` is among the last that were started, as far as numbers tell.
fn is_young(pid: u32, processes: &[u32]) -> bool {
    processes.iter().rev().take(16).any(|&other| other == pid)
}
