//! The host's threads, VMs and cgroups, and how a source describes them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hvtrace_formats::linux::{Host, TscReading, Vcpu, owner_in_name, vcpu_in_name};
use hvtrace_model::{CpuQuota, RunState, Source, TaskInfo, TaskKey, TaskKind};

use super::cgroups::Cgroups;
use super::cpus::{self, Cpus};
use super::hardware;
use super::proc::{self, Thread};
use super::vms::Vm;

/// Readings of the TSC that are kept. Beyond that, every second one of the older half goes.
const TSC_READINGS: usize = 256;

/// What is known of the host.
#[derive(Default)]
pub(super) struct Inventory {
    /// Empty if `/proc` does not number threads as the events do.
    threads: BTreeMap<u32, Thread>,
    vms: Vec<Vm>,
    cgroups: Cgroups,
    debugfs: Option<PathBuf>,
    reserved: Cpus,
    real_time_quota: Option<CpuQuota>,
    /// The VMs whose every entry into the guest is recorded.
    shows_entries: BTreeSet<u32>,
    /// The letters of VMs' threads that were the same before and after the start.
    steady_states: BTreeMap<u32, char>,
    /// The threads that held a CPU at the start, each with its count of context switches then.
    running: BTreeMap<u32, u64>,
    tsc: Vec<TscReading>,
}

impl Inventory {
    /// Looks at every process. The cgroups are those of VMs, or of all with `every_cgroup`.
    pub fn take(every_cgroup: bool) -> Self {
        let mounts = proc::mounts();
        let debugfs = mounts.iter().find(|mount| mount.fs_type == "debugfs");
        let mut inventory = Self {
            cgroups: Cgroups::new(&mounts),
            debugfs: debugfs.map(|mount| mount.mount_point.clone()),
            real_time_quota: real_time_quota(),
            ..Self::default()
        };
        let threads: Vec<_> = proc::pids().into_iter().flat_map(proc::threads).collect();
        inventory.reserved = cpus::reserved(threads.iter());
        if !proc::shares_pids() {
            return inventory;
        }
        inventory.threads = threads.iter().map(|thread| (thread.tid, thread.clone())).collect();
        for first in threads.iter().filter(|thread| thread.tid == thread.pid && !thread.is_kernel) {
            if !inventory.add_if_vm(first.pid) && every_cgroup {
                inventory.cgroups.add_thread(first.pid, first.pid);
            }
        }
        inventory
    }

    /// Whether it knows any process by the id that events give it.
    pub fn sees_processes(&self) -> bool {
        !self.threads.is_empty()
    }

    pub fn vms(&self) -> &[Vm] {
        &self.vms
    }

    pub fn cgroups(&self) -> &Cgroups {
        &self.cgroups
    }

    /// The CPUs that are isolated, or taken by a real-time thread.
    pub fn reserved(&self) -> &Cpus {
        &self.reserved
    }

    /// Every process, the kernel's threads among them.
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.threads.values().filter(|thread| thread.tid == thread.pid).map(|thread| thread.pid)
    }

    pub fn is_kernel_thread(&self, pid: u32) -> bool {
        self.threads.get(&pid).is_some_and(|thread| thread.is_kernel)
    }

    /// Adds the process if it is a VM, or what is new of it. Says whether anything was.
    pub fn add_if_vm(&mut self, pid: u32) -> bool {
        let known = self.vms.iter().position(|vm| vm.pid == pid);
        if known.is_none() {
            let Some(vm) = Vm::of(pid) else { return false };
            self.vms.push(vm);
        }
        let position = known.unwrap_or(self.vms.len() - 1);
        let threads = proc::threads(pid);
        let has_new_vcpus = self.vms[position].find_vcpus(&threads, self.debugfs.as_deref());
        // Its other threads come and go all the time, and events tell whose they are.
        if known.is_some() && !has_new_vcpus {
            return false;
        }
        self.cgroups.add_thread(pid, pid);
        for thread in threads {
            self.cgroups.add_thread(pid, thread.tid);
            self.threads.insert(thread.tid, thread);
        }
        // Before Linux 6.4 these are threads of the kernel's, which join their VM's cgroups.
        let is_worker = |it: &&Thread| it.is_kernel && owner_in_name(&it.name) == Some(pid);
        for worker in self.threads.values().filter(is_worker) {
            self.cgroups.add_thread(worker.pid, worker.tid);
        }
        true
    }

    /// Adds a new process's real-time threads, as events give no policy. Says whether any is new.
    pub fn add_real_time_threads(&mut self, pid: u32) -> bool {
        let mut has_new = false;
        for thread in proc::threads(pid).into_iter().filter(Thread::is_real_time) {
            let policy = thread.policy;
            has_new |= self.threads.insert(thread.tid, thread).is_none_or(|it| it.policy != policy);
        }
        has_new
    }

    /// Says whose entries into the guest are recorded: those of one VM, or of all that run now.
    pub fn expect_entries(&mut self, only: Option<u32>) {
        let pids = self.vms.iter().map(|vm| vm.pid);
        self.shows_entries = pids.filter(|&pid| only.is_none_or(|only| only == pid)).collect();
    }

    /// To be called just before tracing starts. With an earlier reading, the TSC's rate is known at once.
    pub fn start_counting(&mut self, earlier_tsc: Option<TscReading>) {
        self.tsc.extend(earlier_tsc);
        self.read_tsc();
        self.cgroups.restart_counting();
    }

    /// To be called just after tracing has started, if it shows every later change of state.
    pub fn confirm_states(&mut self) {
        let pids: BTreeSet<u32> = self.vms.iter().map(|vm| vm.pid).collect();
        for thread in self.threads.values().filter(|thread| pids.contains(&thread.pid)) {
            if Thread::read(thread.pid, thread.tid).is_some_and(|now| now.state == thread.state) {
                self.steady_states.insert(thread.tid, thread.state);
            }
        }
        for thread in holders(self.threads.values()) {
            let now = Thread::read(thread.pid, thread.tid);
            if now.is_some_and(|now| now.state == 'R' && now.cpu == thread.cpu)
                && thread.cpu != cpus::current()
                && let Some(switches) = proc::context_switches(format!("/proc/{}", thread.tid))
            {
                self.running.insert(thread.tid, switches);
            }
        }
    }

    /// Stops saying of a thread that it ran at the start once it has left its CPU. The events show
    /// it then, and a flight recorder's window may begin later. Says whether any has.
    pub fn forget_stale_states(&mut self) -> bool {
        let before = self.running.len();
        self.running.retain(|tid, switches| {
            proc::context_switches(format!("/proc/{tid}")) == Some(*switches)
        });
        self.running.len() < before
    }

    pub fn read_cgroups(&mut self) {
        self.cgroups.read_again();
    }

    /// Says whether any VM has a new one. See [`Vm::read_tsc_offsets`].
    pub fn read_tsc_offsets(&mut self, is_thorough: bool) -> bool {
        let mut has_changed = false;
        for vm in &mut self.vms {
            has_changed |= vm.read_tsc_offsets(is_thorough);
        }
        has_changed
    }

    pub fn read_tsc(&mut self) {
        if self.tsc.len() == TSC_READINGS {
            let newer = self.tsc.split_off(TSC_READINGS / 2);
            self.tsc = self.tsc.iter().copied().step_by(2).chain(newer).collect();
        }
        self.tsc.extend(hardware::read_tsc());
    }

    /// Replaces what `source` says of the host.
    pub fn describe(&self, source: &mut Source) {
        let recorder = self.sees_processes().then(std::process::id);
        source.groups = self.vms.iter().map(Vm::info).collect();

        let vcpus = self.vms.iter().flat_map(|vm| &vm.vcpus);
        let vcpus: BTreeMap<u32, &Vcpu> = vcpus.filter_map(|it| Some((it.tid?, it))).collect();
        // The kernel's ordinary threads are many, and events say all that there is to say of them.
        let threads = self.threads.values().filter(|thread| {
            !thread.is_kernel || thread.is_real_time() || owner_in_name(&thread.name).is_some()
        });
        source.tasks = threads.map(|it| self.task(it, vcpus.get(&it.tid).copied())).collect();

        source.control_groups = self.cgroups.control_groups();
        source.real_time_quota.clone_from(&self.real_time_quota);
        let host = Host {
            recorder,
            reserved_cpus: self.reserved.iter().copied().collect(),
            vcpus: self.vms.iter().flat_map(|vm| vm.vcpus.clone()).collect(),
            thread_states: self.steady_states.clone(),
            tsc: self.tsc.clone(),
            cgroups: self.cgroups.all().cloned().collect(),
        };
        host.store(source);
    }

    fn task(&self, thread: &Thread, vcpu: Option<&Vcpu>) -> TaskInfo {
        let mut task = TaskInfo::new(TaskKey::thread(thread.tid));
        task.name = Some(thread.name.clone());
        task.group = (!thread.is_kernel).then_some(thread.pid);
        task.policy = policy_name(thread.policy).map(String::from);
        task.real_time = Some(thread.is_real_time());

        // A declared vCPU is taken to be outside its guest until an entry is seen.
        if self.shows_entries.contains(&thread.pid) {
            task.vcpu = vcpu.map(|vcpu| vcpu.index).or_else(|| vcpu_in_name(&thread.name));
            task.kind = task.vcpu.map(|_| TaskKind::Vcpu);
            task.hardware_id = vcpu.filter(|vcpu| vcpu.id != vcpu.index).map(|vcpu| vcpu.id);
        }
        if self.running.contains_key(&thread.tid) {
            task.initial_state = Some(RunState::Running);
            task.initial_cpu = Some(thread.cpu);
        } else if task.vcpu.is_some() {
            task.initial_state = match self.steady_states.get(&thread.tid) {
                Some('R') | None => None,
                Some('T' | 't') => Some(RunState::Offline),
                Some(_) if self.cgroups.is_frozen(thread.tid) => Some(RunState::Offline),
                Some(_) => Some(RunState::Blocked),
            };
        }
        task
    }
}

/// The threads that can be told to hold their CPU. `/proc` gives those that wait for it the same
/// state, so a holder is one that is alone there, or more urgent than the others.
fn holders<'a>(threads: impl Iterator<Item = &'a Thread>) -> Vec<&'a Thread> {
    let mut contenders: Vec<_> = threads.filter(|thread| thread.state == 'R').collect();
    contenders.sort_by_key(|thread| (thread.cpu, Reverse(thread.real_time_priority)));
    let queues = contenders.chunk_by(|one, other| one.cpu == other.cpu);
    let holders = queues.filter_map(|queue| match queue {
        [first, second, ..] if first.real_time_priority == second.real_time_priority => None,
        _ => Some(queue[0]),
    });
    holders.filter(|thread| thread.pid != std::process::id()).collect()
}

fn policy_name(policy: i32) -> Option<&'static str> {
    Some(match policy {
        libc::SCHED_OTHER => "SCHED_OTHER",
        libc::SCHED_FIFO => "SCHED_FIFO",
        libc::SCHED_RR => "SCHED_RR",
        libc::SCHED_BATCH => "SCHED_BATCH",
        libc::SCHED_IDLE => "SCHED_IDLE",
        libc::SCHED_DEADLINE => "SCHED_DEADLINE",
        _ => return None,
    })
}

/// The kernel's limit on real-time threads, unless it is switched off.
fn real_time_quota() -> Option<CpuQuota> {
    let file = "/proc/sys/kernel/sched_rt_runtime_us";
    let quota_us = proc::number(file)?;
    let period_us = proc::number("/proc/sys/kernel/sched_rt_period_us")?;
    (quota_us < period_us).then(|| CpuQuota { quota_us, period_us, file: file.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_holds_its_cpu_only_if_no_other_could() {
        // Each is a thread's id, state, CPU and real-time priority.
        let threads = [
            (1, 'R', 0, 0),
            (2, 'S', 0, 50),
            (3, 'R', 1, 0),
            (4, 'R', 1, 0),
            (5, 'R', 2, 0),
            (6, 'R', 2, 1),
        ];
        let threads = threads.map(|(tid, state, cpu, real_time_priority)| Thread {
            tid,
            state,
            cpu,
            real_time_priority,
            ..Thread::default()
        });
        let found: Vec<_> = holders(threads.iter()).iter().map(|thread| thread.tid).collect();
        assert_eq!(found, [1, 6]);
    }
}
