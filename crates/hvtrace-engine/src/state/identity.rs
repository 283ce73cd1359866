//! Who the tasks are: their ids, names, kinds, and the VMs and processes that they belong to.

use std::sync::Arc;

use foldhash::HashMap;
use hvtrace_model::{GroupInfo, Source, SystemId, TaskInfo, TaskKey, TaskKind};
use serde::{Deserialize, Serialize};

use crate::ids::{GroupId, TaskId};

/// A vCPU or a thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// `None` for one that was seen at work on a CPU before anything said who it is.
    pub key: Option<TaskKey>,
    /// The kernel or hypervisor that runs it.
    pub system: SystemId,
    /// How many tasks had this key before.
    pub generation: u32,
    /// Its kind, as far as is known.
    pub kind: TaskKind,
    /// Its latest name.
    pub name: Option<String>,
    /// Its latest priority; greater is more urgent.
    pub priority: Option<i32>,
    /// The greatest priority that it has had.
    pub peak_priority: Option<i32>,
    /// Its scheduling policy, by its kernel's name.
    pub policy: Option<String>,
    /// Whether that policy is real-time.
    pub real_time: Option<bool>,
    /// Whether it is gone.
    pub ended: bool,
    vcpu: Option<u32>,
    hardware_id: Option<u32>,
    group: Option<GroupId>,
    is_kind_declared: bool,
    identified_as: Option<TaskId>,
    duty: Duty,
    has_issued_requests: bool,
}

/// What a thread does that makes its lateness matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Duty {
    None,
    /// A reader says that it works for the VM which has this id, or a thread with this id.
    WorksFor(u32),
    /// It was seen to do I/O for this vCPU.
    Serves(TaskId),
    /// It was seen to do I/O, which is a VM's if its process is one.
    DoesIo,
    /// It exists to measure how late it is.
    MeasuresLatency,
}

impl Task {
    pub(crate) fn has_issued_requests(&self) -> bool {
        self.has_issued_requests
    }

    /// The number shown as `vcpu`: the vCPU's, or else the thread's.
    pub fn number(&self) -> Option<u32> {
        self.vcpu_number().or(self.key.map(TaskKey::id))
    }

    /// Its vCPU number, where that is not the key's id.
    pub fn vcpu_number(&self) -> Option<u32> {
        self.vcpu.or(self.hardware_id)
    }

    /// Its thread id, if it is known by one alone.
    pub fn tid(&self) -> Option<u32> {
        self.key.filter(|key| matches!(key, TaskKey::Thread(_))).map(TaskKey::id)
    }

    /// Whether a user who gives this number means it.
    pub fn is_numbered(&self, number: u32) -> bool {
        self.number() == Some(number) || self.tid() == Some(number)
    }

    /// Its VM or process, if that is known.
    #[inline]
    pub fn group(&self) -> Option<GroupId> {
        self.group
    }

    pub(crate) fn measures_latency(&self) -> bool {
        self.duty == Duty::MeasuresLatency
    }

    /// The number by which interrupts address it.
    fn interrupt_address(&self) -> Option<u32> {
        self.hardware_id.or(self.vcpu)
    }

    fn declare_kind(&mut self, kind: TaskKind) {
        self.kind = kind;
        self.is_kind_declared = true;
    }
}

/// One life of a VM or a process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// The VM id or the pid.
    pub id: u32,
    /// The kernel or hypervisor that gave that id.
    pub system: SystemId,
    /// How many groups had this id before.
    pub generation: u32,
    /// Its latest name.
    pub name: Option<String>,
    /// If not, it goes by the name of its first thread.
    is_name_declared: bool,
    kind: Option<TaskKind>,
    has_vcpus: bool,
    ended: bool,
    members: Vec<TaskId>,
}

impl Group {
    pub(crate) fn members(&self) -> &[TaskId] {
        &self.members
    }
}

/// The ids of one system.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Namespace {
    /// By [`TaskKey::to_bits`], the latest task with that key.
    tasks: HashMap<u64, TaskId>,
    groups: HashMap<u32, GroupId>,
    /// By thread id, what a source says of threads that [`is_listed_only`].
    listed: Arc<HashMap<u32, TaskInfo>>,
    /// The vCPUs that have each interrupt address.
    addressed: HashMap<u32, Vec<TaskId>>,
}

/// A host lists thousands of threads that never run in the trace. We create a task for one only
/// when an event names it.
pub fn is_listed_only(info: &TaskInfo) -> bool {
    info.key.group().is_none() && info.kind.is_none() && info.initial_state.is_none()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identities {
    tasks: Vec<Task>,
    groups: Vec<Group>,
    namespaces: Vec<Namespace>,
    retired_tasks: Vec<TaskId>,
    retired_groups: Vec<GroupId>,
}

/// Looking up.
impl Identities {
    #[inline]
    pub fn task(&self, id: TaskId) -> &Task {
        &self.tasks[id.index()]
    }

    #[inline]
    pub fn group(&self, id: GroupId) -> &Group {
        &self.groups[id.0 as usize]
    }

    pub fn is_living(&self, id: GroupId) -> bool {
        !self.group(id).ended
    }

    pub fn iter(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        (0..).map(TaskId).zip(&self.tasks)
    }

    pub fn count(&self) -> usize {
        self.tasks.len() - self.retired_tasks.len()
    }

    #[inline]
    pub fn resolve(&self, id: TaskId) -> TaskId {
        self.task(id).identified_as.unwrap_or(id)
    }

    /// The latest task with this key, living or not.
    #[inline]
    pub fn find(&self, system: SystemId, key: TaskKey) -> Option<TaskId> {
        self.namespace(system)?.tasks.get(&key.to_bits()).copied()
    }

    pub fn find_group(&self, system: SystemId, id: u32) -> Option<GroupId> {
        self.namespace(system)?.groups.get(&id).copied()
    }

    /// The VM that a task works for, or else its own VM or process.
    pub fn owner(&self, id: TaskId) -> Option<GroupId> {
        let task = self.task(id);
        let served = match task.duty {
            Duty::WorksFor(vm) => {
                let by_thread = self.find(task.system, TaskKey::thread(vm));
                let of_thread = by_thread.and_then(|thread| self.task(thread).group);
                of_thread.or_else(|| self.find_group(task.system, vm))
            }
            Duty::Serves(vcpu) => self.task(vcpu).group,
            Duty::None | Duty::DoesIo | Duty::MeasuresLatency => None,
        };
        served.or(task.group)
    }

    /// Whether the trace does not rule out that two tasks belong to one VM.
    pub fn may_share_owner(&self, one: TaskId, other: TaskId) -> bool {
        self.owner(one).zip(self.owner(other)).is_none_or(|(one, other)| one == other)
    }

    /// Whether a task does a VM's I/O.
    #[inline]
    pub fn is_worker(&self, id: TaskId) -> bool {
        let task = self.task(id);
        match task.duty {
            Duty::WorksFor(_) | Duty::Serves(_) => true,
            Duty::DoesIo => task.group.is_some_and(|group| self.group(group).has_vcpus),
            Duty::None | Duty::MeasuresLatency => false,
        }
    }

    /// The vCPU whose I/O a task was last seen to do.
    pub fn served_vcpu(&self, id: TaskId) -> Option<TaskId> {
        match self.task(id).duty {
            Duty::Serves(vcpu) if !self.task(vcpu).ended => Some(vcpu),
            _ => None,
        }
    }

    /// The vCPU with this interrupt address in the VM that `sender` belongs to.
    pub fn vcpu_in_vm_of(&self, sender: TaskId, address: u32) -> Option<TaskId> {
        let mut known_vcpus = [Some(sender), self.served_vcpu(sender)].into_iter().flatten();
        if let Some(vcpu) = known_vcpus.find(|&id| self.has_address(id, address)) {
            return Some(vcpu);
        }
        let system = self.task(sender).system;
        let Some(owner) = self.owner(sender) else { return self.only_vcpu(system, address) };
        let mut candidates = self.vcpus_at(system, address);
        let in_vm = candidates.find(|&id| self.task(id).group == Some(owner));
        // If the sender is in a VM, the vCPU has not run yet. It is not that of another VM.
        let is_vm = self.group(owner).is_name_declared || self.group(owner).has_vcpus;
        in_vm.or_else(|| {
            let only = self.only_vcpu(system, address)?;
            (!is_vm || self.task(only).group.is_none()).then_some(only)
        })
    }

    /// The vCPU with this interrupt address, if only one VM has such a one.
    pub fn only_vcpu(&self, system: SystemId, address: u32) -> Option<TaskId> {
        let mut candidates = self.vcpus_at(system, address);
        let first = candidates.next()?;
        candidates.next().is_none().then_some(first)
    }

    fn vcpus_at(&self, system: SystemId, address: u32) -> impl Iterator<Item = TaskId> {
        let known = self.namespace(system).and_then(|names| names.addressed.get(&address));
        known.into_iter().flatten().copied().filter(move |&id| self.has_address(id, address))
    }

    pub fn has_address(&self, id: TaskId, address: u32) -> bool {
        let task = self.task(id);
        task.interrupt_address() == Some(address) && task.kind == TaskKind::Vcpu && !task.ended
    }

    #[inline]
    fn namespace(&self, system: SystemId) -> Option<&Namespace> {
        self.namespaces.get(usize::from(system.0))
    }
}

/// Learning.
impl Identities {
    pub fn list_threads(&mut self, sources: &[Source]) {
        let mut listed = HashMap::<SystemId, HashMap<u32, TaskInfo>>::default();
        for source in sources {
            let of_system = listed.entry(source.system.id).or_default();
            for info in source.tasks.iter().filter(|info| is_listed_only(info)) {
                of_system.insert(info.key.id(), info.clone());
            }
        }
        for (system, threads) in listed {
            self.namespace_mut(system).listed = Arc::new(threads);
        }
    }

    /// Starts a life of the task with this key.
    pub fn add_named(&mut self, system: SystemId, key: TaskKey, kind: TaskKind) -> TaskId {
        let id = self.add(system, Some(key), kind);
        let earlier = self.namespace_mut(system).tasks.insert(key.to_bits(), id);
        if let Some(earlier) = earlier {
            self.task_mut(id).generation = self.task(earlier).generation + 1;
        }
        if let Some(group) = key.group() {
            self.join(id, group);
        } else if earlier.is_none() {
            let listed = self.namespace_mut(system).listed.get(&key.id());
            if let Some(info) = listed.filter(|info| info.key == key).cloned() {
                self.describe(id, &info);
            }
        }
        id
    }

    pub fn add_anonymous(&mut self, system: SystemId, kind: TaskKind) -> TaskId {
        self.add(system, None, kind)
    }

    /// Each CPU has its own idle task, and all have one key.
    pub fn add_idle(&mut self, system: SystemId) -> TaskId {
        let id = self.add(system, Some(TaskKey::Idle), TaskKind::Idle);
        self.task_mut(id).is_kind_declared = true;
        id
    }

    fn add(&mut self, system: SystemId, key: Option<TaskKey>, kind: TaskKind) -> TaskId {
        let task = Task {
            key,
            system,
            generation: 0,
            kind,
            name: None,
            priority: None,
            peak_priority: None,
            policy: None,
            real_time: None,
            ended: false,
            vcpu: None,
            hardware_id: None,
            group: None,
            is_kind_declared: false,
            identified_as: None,
            duty: Duty::None,
            has_issued_requests: false,
        };
        if let Some(id) = self.retired_tasks.pop() {
            *self.task_mut(id) = task;
            return id;
        }
        self.tasks.push(task);
        TaskId(self.tasks.len() as u32 - 1)
    }

    pub fn describe(&mut self, id: TaskId, info: &TaskInfo) {
        if let Some(group) = info.group {
            if info.key == TaskKey::thread(group) {
                self.end_if_deserted(self.task(id).system, group);
            }
            self.join(id, group);
        }
        let task = self.task_mut(id);
        if let Some(kind) = info.kind {
            task.declare_kind(kind);
        }
        if let Some(vm) = info.works_for {
            task.duty = Duty::WorksFor(vm);
        }
        task.name = info.name.clone().or(task.name.take());
        task.policy = info.policy.clone().or(task.policy.take());
        task.real_time = info.real_time.or(task.real_time);
        let old_address = task.interrupt_address();
        task.vcpu = info.vcpu.or(task.vcpu);
        task.hardware_id = info.hardware_id.or(task.hardware_id);
        if let Some(address) = task.interrupt_address().filter(|&new| Some(new) != old_address) {
            self.index_address(id, address);
        }
        self.tell_group_of(id);
    }

    pub fn describe_group(&mut self, system: SystemId, info: &GroupInfo) {
        let id = self.living_group(system, info.id);
        let group = &mut self.groups[id.0 as usize];
        if let Some(name) = &info.name {
            // An empty name says that it has none, not even that of its first thread.
            let earlier = group.name.take().filter(|_| group.is_name_declared);
            group.name = if name.is_empty() { earlier } else { Some(name.clone()) };
            group.is_name_declared = true;
        }
        let Some(kind) = info.kind.filter(|&kind| group.kind != Some(kind)) else { return };
        group.kind = Some(kind);
        group.has_vcpus |= kind == TaskKind::Vcpu;
        for member in &group.members {
            let task = &mut self.tasks[member.index()];
            if !task.is_kind_declared {
                task.declare_kind(kind);
            }
        }
    }

    #[inline]
    pub fn set_priority(&mut self, id: TaskId, priority: i32) {
        let task = self.task_mut(id);
        task.priority = Some(priority);
        task.peak_priority = task.peak_priority.max(Some(priority));
    }

    /// A task that enters a guest is a vCPU, unless its source says otherwise.
    pub fn note_enters_guest(&mut self, id: TaskId) {
        let task = self.task_mut(id);
        if !task.is_kind_declared {
            task.kind = TaskKind::Vcpu;
        }
        self.tell_group_of(id);
    }

    pub fn note_serves(&mut self, id: TaskId, vcpu: TaskId) {
        let task = self.task_mut(id);
        if !matches!(task.duty, Duty::WorksFor(_)) {
            task.duty = Duty::Serves(vcpu);
        }
    }

    pub fn note_does_io(&mut self, id: TaskId) {
        let task = self.task_mut(id);
        if task.duty == Duty::None {
            task.duty = Duty::DoesIo;
        }
    }

    pub fn note_issues_requests(&mut self, id: TaskId) {
        self.note_does_io(id);
        self.task_mut(id).has_issued_requests = true;
    }

    pub fn note_measures_latency(&mut self, id: TaskId) {
        self.task_mut(id).duty = Duty::MeasuresLatency;
    }

    /// Says that an anonymous task has been `real` all along.
    pub fn identify(&mut self, anonymous: TaskId, real: TaskId) {
        self.task_mut(anonymous).identified_as = Some(real);
        self.end(anonymous);
    }

    pub fn end(&mut self, id: TaskId) {
        self.task_mut(id).ended = true;
    }

    /// Marks a group as gone, and returns the tasks that are still in it.
    pub fn end_group(&mut self, id: GroupId) -> Vec<TaskId> {
        let group = &mut self.groups[id.0 as usize];
        group.ended = true;
        let mut members = group.members.clone();
        members.retain(|&member| self.task(member).group == Some(id));
        members
    }

    /// A process that starts with the id of one whose threads are all gone is another.
    fn end_if_deserted(&mut self, system: SystemId, id: u32) {
        let Some(group) = self.find_group(system, id) else { return };
        let members = &self.group(group).members;
        if !members.is_empty() && members.iter().all(|&member| self.task(member).ended) {
            self.end_group(group);
        }
    }

    fn join(&mut self, id: TaskId, number: u32) {
        let group_id = self.living_group(self.task(id).system, number);
        let task = &mut self.tasks[id.index()];
        let group = &mut self.groups[group_id.0 as usize];
        if task.group.replace(group_id) != Some(group_id) {
            group.members.push(id);
        }
        if let Some(kind) = group.kind.filter(|_| !task.is_kind_declared) {
            task.declare_kind(kind);
        }
        group.has_vcpus |= task.kind == TaskKind::Vcpu;
    }

    /// A group is a VM if it has a vCPU, and is named after its first thread.
    fn tell_group_of(&mut self, id: TaskId) {
        let task = &self.tasks[id.index()];
        let Some(group) = task.group else { return };
        let group = &mut self.groups[group.0 as usize];
        group.has_vcpus |= task.kind == TaskKind::Vcpu;
        if task.tid() == Some(group.id) && !group.is_name_declared {
            group.name.clone_from(&task.name);
        }
    }

    fn index_address(&mut self, id: TaskId, address: u32) {
        let system = self.task(id).system;
        let mut alike = self.namespace_mut(system).addressed.remove(&address).unwrap_or_default();
        alike.retain(|&other| other != id && !self.task(other).ended);
        alike.push(id);
        self.namespace_mut(system).addressed.insert(address, alike);
    }

    fn living_group(&mut self, system: SystemId, number: u32) -> GroupId {
        let generation = match self.find_group(system, number) {
            Some(id) if !self.group(id).ended => return id,
            Some(earlier) => self.group(earlier).generation + 1,
            None => 0,
        };
        let group = Group {
            id: number,
            system,
            generation,
            name: None,
            is_name_declared: false,
            kind: None,
            has_vcpus: false,
            ended: false,
            members: Vec::new(),
        };
        let id = self.retired_groups.pop().unwrap_or(GroupId(self.groups.len() as u32));
        match self.groups.get_mut(id.0 as usize) {
            Some(retired) => *retired = group,
            None => self.groups.push(group),
        }
        self.namespace_mut(system).groups.insert(number, id);
        id
    }

    #[inline]
    fn task_mut(&mut self, id: TaskId) -> &mut Task {
        &mut self.tasks[id.index()]
    }

    fn namespace_mut(&mut self, system: SystemId) -> &mut Namespace {
        let index = usize::from(system.0);
        if index >= self.namespaces.len() {
            self.namespaces.resize_with(index + 1, Namespace::default);
        }
        &mut self.namespaces[index]
    }
}

/// Forgetting.
impl Identities {
    /// Frees the ids of the tasks that have ended, and of the groups that they leave empty.
    pub fn retire_ended(&mut self) {
        let is_gone: Vec<bool> = self.tasks.iter().map(|task| task.ended).collect();
        let lives = |task: &TaskId| !is_gone[task.index()];

        self.retired_groups.clear();
        for (id, group) in (0..).map(GroupId).zip(&mut self.groups) {
            let had_members = !group.members.is_empty();
            group.members.retain(lives);
            group.ended |= had_members && group.members.is_empty();
            if group.ended && group.members.is_empty() {
                self.retired_groups.push(id);
            }
        }
        for names in &mut self.namespaces {
            names.tasks.retain(|_, task| lives(task));
            names.groups.retain(|_, group| !self.groups[group.0 as usize].ended);
            names.addressed.values_mut().for_each(|vcpus| vcpus.retain(lives));
        }

        self.retired_tasks.clear();
        for (id, task) in (0..).map(TaskId).zip(&mut self.tasks) {
            if matches!(task.duty, Duty::Serves(vcpu) if !lives(&vcpu)) {
                task.duty = Duty::DoesIo;
            }
            if task.ended {
                // What the source listed under this id was about the thread that is now gone.
                let listed = &mut self.namespaces[usize::from(task.system.0)].listed;
                if let Some(tid) = task.tid().filter(|tid| listed.contains_key(tid)) {
                    Arc::make_mut(listed).remove(&tid);
                }
                task.key = None;
                task.group = None;
                task.identified_as = None;
                self.retired_tasks.push(id);
            }
        }
    }
}
