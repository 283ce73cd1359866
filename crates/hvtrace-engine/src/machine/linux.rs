//! What a host kernel's events leave to be worked out across CPUs: which process a thread is in,
//! which vCPU an interrupt is for, and which idle task is meant.

use std::sync::Arc;

use foldhash::HashMap;
use hvtrace_model::{Origin, TaskInfo, TaskKey, TaskKind, Trace};
use serde::{Deserialize, Serialize};

use super::{Machine, TaskId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Threads {
    /// Facts about threads that may never show up: a host has thousands.
    directory: Arc<HashMap<u32, TaskInfo>>,
    /// The tasks that were given each vCPU number.
    numbered: HashMap<u32, Vec<TaskId>>,
}

impl Threads {
    pub fn list(&mut self, trace: &Trace) {
        let known = trace.sources().iter().flat_map(|source| &source.tasks);
        let directory =
            known.filter(|info| Self::can_wait(info)).map(|info| (info.key.id(), info.clone()));
        self.directory = Arc::new(directory.collect());
    }

    /// Whether a task that a source lists is left out until an event mentions it.
    pub fn can_wait(info: &TaskInfo) -> bool {
        info.key.group().is_none() && info.kind.is_none() && info.initial_state.is_none()
    }

    pub fn listed(&self, key: TaskKey) -> Option<TaskInfo> {
        self.directory.get(&key.id()).filter(|info| info.key == key).cloned()
    }
}

impl Machine {
    /// As [`Machine::intern`], for a key that may be [`TaskKey::Idle`].
    #[inline]
    pub(super) fn intern_on(&mut self, key: TaskKey, origin: &Origin) -> TaskId {
        if key != TaskKey::Idle {
            return self.intern(key, origin.source);
        }
        self.cpus[origin.lane].idle.unwrap_or_else(|| {
            let id = self.add_task(Some(TaskKey::Idle), TaskKind::Idle);
            self.tasks[id.index()].kind_declared = true;
            *self.cpus[origin.lane].idle.insert(id)
        })
    }

    /// Puts `task` in the process of `of`, which is taken to be the first thread of its own unless
    /// more is known.
    pub(super) fn make_sibling(&mut self, task: TaskKey, of: TaskKey, source: usize) {
        let parent = self.intern(of, source);
        let group = Some(self.group(parent).map_or(of.id(), |group| group.id));
        for key in [of, task] {
            self.describe_task(&TaskInfo { group, ..TaskInfo::new(key) }, source);
        }
    }

    pub(super) fn number_vcpu(&mut self, id: TaskId, number: u32) {
        if self.tasks[id.index()].vcpu.replace(number) != Some(number) {
            let alike = self.threads.numbered.entry(number).or_default();
            alike.retain(|&other| other != id && !self.tasks[other.index()].ended);
            alike.push(id);
        }
    }

    /// vCPU `number` of the VM whose thread holds `lane`, or else the only vCPU of that number.
    pub(super) fn own_vcpu(&self, lane: usize, number: u32) -> Option<TaskId> {
        let fits = |id: &TaskId| {
            let task = self.task(*id);
            task.vcpu == Some(number) && task.kind == TaskKind::Vcpu && !task.ended
        };
        let holder = self.current(lane);
        holder.filter(fits).or_else(|| {
            let mut candidates = self.threads.numbered.get(&number)?.iter().copied().filter(fits);
            let group = holder.and_then(|id| self.task(id).group);
            let related =
                candidates.clone().find(|&id| group.is_some() && self.task(id).group == group);
            // Only VMs have declared names. This one's vCPU has not run yet, so has no number.
            let is_for_own_vm = self.open_irq(lane).is_none()
                && holder.and_then(|id| self.group(id)).is_some_and(|group| group.name_declared);
            related.or_else(|| {
                candidates.next().filter(|_| !is_for_own_vm && candidates.next().is_none())
            })
        })
    }
}
