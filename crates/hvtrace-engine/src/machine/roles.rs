//! Whose delays count, and which of them the whole trace bears out.

use std::collections::BTreeSet;

use hvtrace_model::{SystemId, TaskKey, TaskKind, Topic, VmSelector};

use super::Machine;
use crate::facts::{Delay, DelayKind, Evidence, Grounds, Proviso};
use crate::ids::TaskId;

/// Says whose delays count. A host's own threads wait all the time, so beside vCPUs they are left
/// out, and appear only as causes.
#[derive(Clone, Debug, Default)]
pub struct Audience {
    /// The systems in which the user has chosen a vCPU.
    with_vcpus: BTreeSet<SystemId>,
}

impl Audience {
    /// For the tasks that `is_chosen` takes.
    pub fn new(machine: &Machine, is_chosen: impl Fn(TaskId) -> bool) -> Self {
        let mut audience = Self::default();
        for (id, _) in machine.tasks().filter(|&(id, _)| machine.is_vcpu(id) && is_chosen(id)) {
            audience.add(machine, id);
        }
        audience
    }

    /// Takes in one more chosen task.
    #[inline]
    pub fn add(&mut self, machine: &Machine, id: TaskId) {
        if machine.is_vcpu(id) {
            self.with_vcpus.insert(machine.task(id).system);
        }
    }

    /// Whether a chosen task's delays of this kind count.
    #[inline]
    pub fn counts(&self, machine: &Machine, id: TaskId, kind: DelayKind) -> bool {
        let task = machine.task(machine.resolve(id));
        let is_alone = task.kind != TaskKind::Idle && !self.with_vcpus.contains(&task.system);
        // A thread's requests to a disk are I/O latency only if they are a guest's.
        machine.always_counts(id, kind) || (is_alone && kind != DelayKind::IoLatency)
    }
}

impl Machine {
    /// Whether a task is, or turned out to be, a vCPU.
    #[inline]
    pub fn is_vcpu(&self, id: TaskId) -> bool {
        self.task(self.resolve(id)).kind == TaskKind::Vcpu
    }

    /// Whether a task is, or turned out to be, a CPU's idle task.
    #[inline]
    pub fn is_idle(&self, id: TaskId) -> bool {
        self.task(self.resolve(id)).kind == TaskKind::Idle
    }

    /// Whether a thread does a VM's I/O, so that its waits are the VM's.
    #[inline]
    pub fn is_worker(&self, id: TaskId) -> bool {
        self.identities.is_worker(self.resolve(id))
    }

    /// Whether a task's delays of this kind count in any [`Audience`].
    #[inline]
    pub fn always_counts(&self, id: TaskId, kind: DelayKind) -> bool {
        let task = self.task(self.resolve(id));
        match (task.kind, kind) {
            (TaskKind::Idle, _) => false,
            (TaskKind::Vcpu, _) => true,
            (_, DelayKind::MessageRoundTrip | DelayKind::LockWait) => true,
            (_, DelayKind::TimerLatency) if task.measures_latency() => true,
            // A pause stops all of a VM's threads, and its vCPUs tell of it.
            (_, DelayKind::Paused) => false,
            _ => self.is_worker(id),
        }
    }

    /// Whether a filter on VMs takes a task. A worker goes with its VM, and so does a thread of its
    /// guest. A thread whose process is unknown goes by its own id and name.
    #[inline]
    pub fn is_in(&self, id: TaskId, vms: &VmSelector) -> bool {
        vms.is_all() || self.is_in_narrow(id, vms)
    }

    fn is_in_narrow(&self, id: TaskId, vms: &VmSelector) -> bool {
        let id = self.resolve(id);
        let task = self.task(id);
        if !vms.takes_thread(task.key.map(TaskKey::id), task.name.as_deref()) {
            return false;
        }
        let owner = self.owner(id).map(|group| self.identities.group(group));
        let by_group = match self.group(id) {
            Some(group) => vms.matches(group.id, group.name.as_deref()),
            None => task.tid().is_some_and(|tid| vms.matches(tid, task.name.as_deref())),
        };
        by_group
            || owner.is_some_and(|group| vms.matches(group.id, group.name.as_deref()))
            || self.is_guest_of(id, vms)
    }

    fn is_guest_of(&self, id: TaskId, vms: &VmSelector) -> bool {
        let system = self.system_of(id);
        let Some(host) = system.host() else { return false };
        // A trace.dat names its guests, but does not say which process each is.
        let Some(vm) = host.vm else {
            return system.name().is_some_and(|name| vms.matches_name(name));
        };
        let name = self.find_group(host.system, vm).and_then(|group| group.name.as_deref());
        vms.matches(vm, name.or(system.name()))
    }

    /// Whether the trace so far bears out a proviso on a delay of this task.
    #[inline]
    pub fn upholds(&self, id: TaskId, proviso: Option<Proviso>) -> bool {
        let system = self.system_of(id);
        match proviso {
            None => true,
            Some(Proviso::RequestShown) => false,
            Some(Proviso::CpusTraced) => !self.is_partly_seen(id),
            Some(Proviso::SleepsShown) => system.records(Topic::Scheduling),
            Some(Proviso::HaltsShown) => {
                system.records(Topic::Scheduling)
                    && (system.shows_halt_ends() || !system.rules().halts_poll)
            }
        }
    }

    /// Whether a delay may be no more than a guest's own rest, or its wait for input. A live view,
    /// which cannot wait for the end of the trace, leaves out these and believes the others.
    pub fn may_be_rest(&self, delay: &Delay) -> bool {
        matches!(delay.proviso, Some(Proviso::HaltsShown | Proviso::RequestShown))
            && !self.upholds(delay.task, delay.proviso)
    }

    /// Whether a task may also have run on CPUs that are not traced: its records are often missing,
    /// or those of another in its VM are and it is seen too rarely to tell.
    pub fn is_partly_seen(&self, id: TaskId) -> bool {
        let id = self.resolve(id);
        if self.system_of(id).lacks_cpus() {
            return true;
        }
        if self.contradictions() == 0 {
            return false;
        }
        let state = self.states.of(id);
        let mut siblings = self.group(id).into_iter().flat_map(|group| group.members());
        state.is_often_missing()
            || (state.is_rarely_seen()
                && siblings.any(|&sibling| self.states.of(sibling).is_often_missing()))
    }

    /// The grounds of a condition as the trace so far bears them out. `None` if they were a
    /// suspicion, and nothing has confirmed it.
    pub fn confirm(&self, id: TaskId, grounds: Grounds) -> Option<Grounds> {
        let Evidence::Suspected(phase) = grounds.evidence else { return Some(grounds) };
        let evidence = self.quotas.confirmed(id, phase)?;
        Some(Grounds { evidence, ..grounds })
    }
}
