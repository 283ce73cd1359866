//! KVM's VMs, from `/proc`, cgroups and KVM's statistics in debugfs.
//!
//! Processes come and go, so a file that cannot be read is just absent. No file stays open: one of
//! KVM's would keep its VM's memory from being freed.

mod backoff;
mod cgroups;
mod files;
mod vm;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Instant;

use hvtrace_capture::{Sources, kvm};

use crate::error::Error;
use crate::host::{Counter, Host, Reading};
use backoff::Backoff;
use files::Mounts;
use vm::Vm;

const DENIED: &str = "some processes cannot be inspected, so VMs among them are left out; that \
    needs root, with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";
const NO_STATISTICS: &str = "exits and halt polling are left out where KVM's statistics cannot be \
    read; that needs root, a mounted debugfs, and a kernel that is not locked down";
const NO_CGROUPS: &str = "throttled time is left out where a VM's cgroup cannot be seen; in a \
    container, share the host's cgroup namespace and /sys/fs/cgroup";

/// A Linux host's KVM.
pub struct Kvm {
    mounts: Mounts,
    processes: BTreeMap<u32, Process>,
}

enum Process {
    Vm(Box<Vm>),
    /// It may yet become one: some VMMs wait for orders before they create their VM.
    Other(Backoff),
}

impl Kvm {
    /// The host whose `proc` and `sys` are in `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { mounts: Mounts::read(&root.into()), processes: BTreeMap::new() }
    }

    /// Forgets the processes that have ended, and adds the new ones.
    fn list_processes(&mut self, now: Instant) -> Result<(), Error> {
        let proc = &self.mounts.proc;
        let pids = files::numbered(proc)
            .map_err(|cause| Error::Processes { path: proc.clone(), cause })?;
        self.processes.retain(|pid, _| pids.contains(pid));
        for pid in pids {
            self.processes.entry(pid).or_insert_with(|| Process::Other(Backoff::new(now, pid)));
        }
        Ok(())
    }
}

impl Host for Kvm {
    fn read(&mut self, now: Instant) -> Result<Reading, Error> {
        self.list_processes(now)?;
        let mut reading = Reading::default();
        let mut is_denied = false;
        for (&pid, process) in &mut self.processes {
            if let Process::Other(backoff) = process
                && backoff.take_turn(now)
            {
                match Vm::find(&self.mounts, pid, now) {
                    Ok(Some(vm)) => *process = Process::Vm(Box::new(vm)),
                    Ok(None) => {}
                    // The kernel also refuses a look at a process that is just ending.
                    Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                        is_denied |= vm::is_alive(&self.mounts, pid);
                    }
                    Err(_) => {}
                }
            }
            if let Process::Vm(vm) = process {
                match vm.read(&self.mounts, now) {
                    Some(vm) => reading.vms.push(vm),
                    None => *process = Process::Other(Backoff::new(now, pid)),
                }
            }
        }

        if is_denied {
            reading.warnings.push(DENIED);
        }
        for (counter, warning) in
            [(Counter::Exits, NO_STATISTICS), (Counter::Throttled, NO_CGROUPS)]
        {
            if reading.vms.iter().any(|vm| !vm.counters.contains_key(&counter)) {
                reading.warnings.push(warning);
            }
        }
        Ok(reading)
    }

    fn sources(&self) -> Sources {
        Sources { kvm: Some(kvm::Options::default()), ..Sources::default() }
    }

    fn has_isolated_cpus(&mut self) -> bool {
        kvm::has_isolated_cpus()
    }
}
