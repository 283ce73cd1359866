//! One process that has a VM.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, iter};

use hvtrace_formats::linux::{vcpu_in_name, vm_name};
use procfs::FromRead;
use procfs::process::Stat;

use super::backoff::Backoff;
use super::cgroups::Throttling;
use super::files::{self, Mounts};
use crate::host::{Counter, Gains, VmReading};

/// The descriptors looked at to tell whether a process is a VM. A VMM opens its VM early.
const DESCRIPTOR_LIMIT: usize = 1024;

/// The files in a VM's folder in debugfs. Each is the sum over its vCPUs.
const STATISTICS: [(Counter, &str); 3] = [
    (Counter::Exits, "exits"),
    (Counter::HaltPollSuccess, "halt_poll_success_ns"),
    (Counter::HaltPollFailure, "halt_poll_fail_ns"),
];

pub(super) struct Vm {
    pid: u32,
    /// When the process started, which tells it from a later one with its id.
    start_time: u64,
    name: String,
    /// The link in `/proc` to its VM.
    descriptor: PathBuf,
    /// Its folder in debugfs.
    statistics: Option<PathBuf>,
    /// The time that each vCPU's thread has waited for a CPU.
    vcpus: BTreeMap<u32, Gains>,
    /// `None` until a vCPU is known. These keep the part of vCPUs that have ended.
    steal: Option<Steal>,
    throttling: Throttling,
    searches: Backoff,
    /// What the last search saw. A change brings the next one forward.
    searched: Option<Shape>,
    searched_at: Instant,
}

#[derive(Clone, Copy, Default)]
struct Steal {
    total_ns: u64,
    worst_vcpu_ns: u64,
}

#[derive(PartialEq)]
struct Shape {
    threads: i64,
    cgroups: Option<String>,
}

impl Vm {
    /// The process, if it has a VM.
    pub fn find(mounts: &Mounts, pid: u32, now: Instant) -> io::Result<Option<Self>> {
        let process = mounts.process(pid);
        let Some(descriptor) = vm_descriptor(&process)? else { return Ok(None) };
        let Ok(stat) = Stat::from_file(process.join("stat")) else { return Ok(None) };
        let command_line = files::text(process.join("cmdline")).unwrap_or_default();
        let arguments: Vec<_> = command_line.split('\0').collect();
        Ok(Some(Self {
            pid,
            start_time: stat.starttime,
            name: vm_name(&arguments).unwrap_or(stat.comm),
            descriptor,
            statistics: None,
            vcpus: BTreeMap::new(),
            steal: None,
            throttling: Throttling::default(),
            searches: Backoff::new(now, pid),
            searched: None,
            searched_at: now,
        }))
    }

    /// `None` once the VM has ended.
    pub fn read(&mut self, mounts: &Mounts, now: Instant) -> Option<VmReading> {
        let process = mounts.process(self.pid);
        let stat = Stat::from_file(process.join("stat")).ok()?;
        let shape =
            Shape { threads: stat.num_threads, cgroups: files::text(process.join("cgroup")) };
        // A cgroup's throttled time grows on each CPU that has a thread of it.
        let threads = u32::try_from(stat.num_threads).unwrap_or(1);
        let possible_throttling = (now - self.searched_at).saturating_mul(threads);
        let is_routine_search = self.searches.take_turn(now);
        if is_routine_search || self.searched.as_ref() != Some(&shape) {
            self.search(mounts, &process);
            self.searched = Some(shape);
            self.searched_at = now;
        }

        let mut counters = BTreeMap::new();
        counters.insert(Counter::CpuTime, cpu_time_ns(&stat));
        counters.insert(Counter::MajorFaults, stat.majflt);
        if let Some(steal) = self.read_steal(&process) {
            counters.insert(Counter::Steal, steal.total_ns);
            counters.insert(Counter::WorstVcpuSteal, steal.worst_vcpu_ns);
        }
        if let Some(mount) = &mounts.cgroups
            && let Some(ns) =
                self.throttling.read(mount.version, possible_throttling, is_routine_search)
        {
            counters.insert(Counter::Throttled, ns);
        }
        for (counter, file) in STATISTICS {
            if let Some(folder) = &self.statistics
                && let Some(value) = files::number(folder.join(file), 0)
            {
                counters.insert(counter, value);
            }
        }

        // Last, so that a VM which ended meanwhile is not taken for one that lacks some counters.
        let is_same_vm = stat.starttime == self.start_time && is_vm(&self.descriptor).ok()?;
        is_same_vm.then(|| VmReading {
            id: self.pid,
            generation: self.start_time,
            name: self.name.clone(),
            vcpus: self.vcpus.len() as u32,
            counters,
        })
    }

    /// Looks for new vCPUs, for their cgroups, and for KVM's statistics.
    fn search(&mut self, mounts: &Mounts, process: &Path) {
        let Ok(tids) = files::numbered(&process.join("task")) else { return };
        self.vcpus.retain(|tid, _| tids.contains(tid));
        for &tid in &tids {
            if !self.vcpus.contains_key(&tid) && is_vcpu(&thread(process, tid)) {
                self.vcpus.insert(tid, Gains::default());
            }
        }
        if let Some(mount) = &mounts.cgroups {
            let members = iter::once(&self.pid).chain(self.vcpus.keys());
            let memberships: Vec<_> = members
                .filter_map(|&tid| files::text(thread(process, tid).join("cgroup")))
                .collect();
            self.throttling.set_memberships(mount, &memberships);
        }
        if self.statistics.is_none() {
            self.statistics = mounts.statistics.as_ref().and_then(|all| folder_among(all, &tids));
        }
    }

    fn read_steal(&mut self, process: &Path) -> Option<Steal> {
        let mut worst_ns = 0;
        for (&tid, waited) in &mut self.vcpus {
            // The second number is what KVM tells the guest as its steal time.
            let Some(ns) = files::number(thread(process, tid).join("schedstat"), 1) else {
                continue;
            };
            let gain_ns = waited.observe(ns);
            self.steal.get_or_insert_default().total_ns += gain_ns;
            worst_ns = worst_ns.max(gain_ns);
        }
        self.steal.as_mut()?.worst_vcpu_ns += worst_ns;
        self.steal
    }
}

/// Whether a process exists, and has not begun to end.
pub(super) fn is_alive(mounts: &Mounts, pid: u32) -> bool {
    Stat::from_file(mounts.process(pid).join("stat")).is_ok_and(|stat| stat.vsize > 0)
}

fn thread(process: &Path, tid: u32) -> PathBuf {
    process.join(format!("task/{tid}"))
}

fn vm_descriptor(process: &Path) -> io::Result<Option<PathBuf>> {
    for entry in fs::read_dir(process.join("fd"))?.take(DESCRIPTOR_LIMIT) {
        let link = entry?.path();
        if is_vm(&link)? {
            return Ok(Some(link));
        }
    }
    Ok(None)
}

fn is_vm(descriptor: &Path) -> io::Result<bool> {
    match fs::read_link(descriptor) {
        Ok(target) => Ok(target == Path::new("anon_inode:kvm-vm")),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
        Err(cause) => Err(cause),
    }
}

/// Only vCPUs have time in a guest. That is counted at timer ticks, so a name tells it sooner.
fn is_vcpu(thread: &Path) -> bool {
    let Ok(stat) = Stat::from_file(thread.join("stat")) else { return false };
    stat.guest_time.is_some_and(|ticks| ticks > 0) || vcpu_in_name(&stat.comm).is_some()
}

fn cpu_time_ns(stat: &Stat) -> u64 {
    let tick = Duration::from_secs(1).as_nanos() as u64 / procfs::ticks_per_second();
    (stat.utime + stat.stime) * tick
}

/// KVM names a VM's folder after the thread that made the VM, and the descriptor.
fn folder_among(all: &Path, tids: &BTreeSet<u32>) -> Option<PathBuf> {
    let own = fs::read_dir(all).ok()?.flatten().find(|entry| {
        let name = entry.file_name();
        let maker = name.to_str().and_then(|name| name.split_once('-')?.0.parse().ok());
        maker.is_some_and(|tid| tids.contains(&tid))
    });
    Some(own?.path())
}
