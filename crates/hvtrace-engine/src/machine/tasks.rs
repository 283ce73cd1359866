//! Who the tasks are: dense ids, names, kinds and generations.

use hvtrace_model::{GroupInfo, RunState, TaskInfo, TaskKey, TaskKind, Ticks};
use serde::{Deserialize, Serialize};

use super::{Call, CodeId, Exit, Machine};

/// One life of one task: an index that is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskId(u32);

impl TaskId {
    /// For tables indexed by task.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One life of a VM or a process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// The VM id or the pid.
    pub id: u32,
    /// How many groups had this id before.
    pub generation: u32,
    /// Its latest name.
    pub name: Option<String>,
    /// If not, it goes by the name of its first thread.
    pub(super) name_declared: bool,
    kind: Option<TaskKind>,
    ended: bool,
    members: Vec<TaskId>,
}

/// Where a task's program counter is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Side {
    /// No entry or exit has told yet.
    Untold,
    Inside,
    Outside,
    UserSpace,
}

/// A vCPU or a thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// `None` for one that was seen at work on a CPU before anything said who it is.
    pub key: Option<TaskKey>,
    /// How many tasks had this key before.
    pub generation: u32,
    /// Its kind, as far as is known.
    pub kind: TaskKind,
    /// Its latest name.
    pub name: Option<String>,
    /// Its vCPU number, where that is not the key's id.
    pub vcpu: Option<u32>,
    /// Its latest priority; greater is more urgent.
    pub priority: Option<i32>,
    /// Whether entries and exits tell its own time from the hypervisor's.
    pub has_entries: bool,
    /// The lane that it runs on, or last ran on.
    pub last_lane: Option<usize>,
    /// The state that its last record gave it, and since when.
    pub state: RunState,
    /// See `state`.
    pub since: Ticks,
    pub(super) group: Option<usize>,
    pub(super) kind_declared: bool,
    pub(super) identified_as: Option<TaskId>,
    /// Whether it is gone.
    pub ended: bool,
    /// A span of it has been told, so `since` can no longer move back.
    pub(super) told: bool,
    pub(super) why: Option<CodeId>,
    pub(super) before: RunState,
    /// A gap may hide changes of its present state.
    pub(super) doubtful: bool,
    /// It is in the machine's list of tasks that the next gap casts doubt on.
    pub(super) listed: bool,
    /// How often records of its changes have been missing without a gap, as under a CPU mask.
    pub(super) contradictions: u64,
    /// How often it was seen to get a CPU.
    pub(super) arrivals: u64,
    /// Its state is the recorder's reading, taken a moment after the trace began.
    pub(super) presumed: bool,
    pub(super) side: Side,
    pub(super) exit: Option<Exit>,
    pub(super) calls: Vec<Call>,
    pub(super) pending_virqs: Vec<(CodeId, Ticks, bool)>,
    pub(super) logs_virq_taken: bool,
}

impl Task {
    /// The number shown as `vcpu`: the vCPU's, or else the thread's.
    pub fn number(&self) -> Option<u32> {
        self.vcpu.or(self.key.map(TaskKey::id))
    }

    /// Its Linux thread id, if it is known by one.
    pub fn tid(&self) -> Option<u32> {
        self.key.filter(|key| matches!(key, TaskKey::Thread(_))).map(TaskKey::id)
    }

    /// Whether `--vcpu` means it by this number.
    pub fn is_numbered(&self, number: u32) -> bool {
        self.number() == Some(number) || self.tid() == Some(number)
    }

    /// The exit that it is in.
    pub fn open_exit(&self) -> Option<&Exit> {
        self.exit.as_ref()
    }
}

#[inline]
fn packed(key: TaskKey) -> u64 {
    u64::from(key.group().unwrap_or(u32::MAX)) << 32 | u64::from(key.id())
}

impl Machine {
    /// A task, without following [`Machine::resolve`].
    #[inline]
    pub fn task(&self, id: TaskId) -> &Task {
        &self.tasks[id.index()]
    }

    /// Every task so far, in the order of their ids.
    pub fn tasks(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        (0..).map(TaskId).zip(&self.tasks)
    }

    /// Who an anonymous task turned out to be; any other task is itself.
    pub fn resolve(&self, id: TaskId) -> TaskId {
        self.task(id).identified_as.unwrap_or(id)
    }

    /// The latest task with this key.
    #[inline]
    pub fn find(&self, key: TaskKey) -> Option<TaskId> {
        self.by_key.get(&packed(key)).copied()
    }

    /// A task's VM or process, if that is known.
    pub fn group(&self, id: TaskId) -> Option<&Group> {
        self.task(id).group.map(|group| &self.groups[group])
    }

    /// The latest VM or process with this id.
    pub fn find_group(&self, id: u32) -> Option<&Group> {
        self.group_by_id.get(&id).map(|&group| &self.groups[group])
    }

    /// What to call a task in a sentence: `web (VM 3) vCPU 0`, `sshd (thread 812)`.
    pub fn label(&self, id: TaskId) -> String {
        let id = self.resolve(id);
        let (task, group) = (self.task(id), self.group(id));
        let Some(number) = task.number() else { return "an unidentified task".into() };
        let group_name = group.and_then(|group| group.name.as_deref());
        match (task.kind, group, task.name.as_deref().or(group_name)) {
            (TaskKind::Idle, ..) => "idle".into(),
            (TaskKind::Vcpu, Some(Group { id, name: Some(name), .. }), _) => {
                format!("{name} (VM {id}) vCPU {number}")
            }
            (TaskKind::Vcpu, Some(Group { id, .. }), _) => format!("VM {id} vCPU {number}"),
            (TaskKind::Vcpu, None, _) => match task.tid().filter(|_| task.vcpu.is_some()) {
                Some(tid) => format!("vCPU {number} (thread {tid})"),
                None => format!("vCPU {number}"),
            },
            (kind, group, name) => {
                let noun = if kind == TaskKind::Thread { "thread" } else { "task" };
                let ids = match group.filter(|_| task.tid().is_none()) {
                    Some(group) => format!("{noun} {}/{number}", group.id),
                    None => format!("{noun} {number}"),
                };
                name.map_or_else(|| ids.clone(), |name| format!("{name} ({ids})"))
            }
        }
    }

    /// The living task with this key, made if there is none.
    #[inline]
    pub(super) fn intern(&mut self, key: TaskKey, source: usize) -> TaskId {
        match self.find(key) {
            Some(id) if !self.task(id).ended => id,
            earlier => self.add_named(key, earlier, self.sources[source].default_kind),
        }
    }

    #[cold]
    pub(super) fn add_named(
        &mut self,
        key: TaskKey,
        earlier: Option<TaskId>,
        kind: TaskKind,
    ) -> TaskId {
        let id = self.add_task(Some(key), kind);
        self.tasks[id.index()].generation = earlier.map_or(0, |old| self.task(old).generation + 1);
        self.by_key.insert(packed(key), id);
        if let Some(group) = key.group() {
            self.join(id, group);
        } else if let Some(info) = self.threads.listed(key).filter(|_| earlier.is_none()) {
            self.learn(id, &info);
        }
        id
    }

    pub(super) fn add_task(&mut self, key: Option<TaskKey>, kind: TaskKind) -> TaskId {
        self.tasks.push(Task {
            key,
            generation: 0,
            kind,
            name: None,
            vcpu: None,
            priority: None,
            has_entries: false,
            last_lane: None,
            state: RunState::Unknown,
            since: self.now,
            group: None,
            kind_declared: false,
            identified_as: None,
            ended: false,
            told: false,
            why: None,
            before: RunState::Unknown,
            doubtful: false,
            listed: false,
            contradictions: 0,
            arrivals: 0,
            presumed: false,
            side: Side::Untold,
            exit: None,
            calls: Vec::new(),
            pending_virqs: Vec::new(),
            logs_virq_taken: false,
        });
        TaskId(self.tasks.len() as u32 - 1)
    }

    fn intern_group(&mut self, id: u32) -> usize {
        let earlier = self.group_by_id.get(&id).copied();
        earlier.filter(|&group| !self.groups[group].ended).unwrap_or_else(|| {
            let generation = earlier.map_or(0, |group| self.groups[group].generation + 1);
            let members = Vec::new();
            self.groups.push(Group {
                id,
                generation,
                name: None,
                name_declared: false,
                kind: None,
                ended: false,
                members,
            });
            self.group_by_id.insert(id, self.groups.len() - 1);
            self.groups.len() - 1
        })
    }

    fn join(&mut self, id: TaskId, group: u32) {
        let group = self.intern_group(group);
        let task = &mut self.tasks[id.index()];
        if task.group.replace(group) != Some(group) {
            self.groups[group].members.push(id);
        }
        if let Some(kind) = self.groups[group].kind.filter(|_| !task.kind_declared) {
            (task.kind, task.kind_declared) = (kind, true);
        }
    }

    pub(super) fn describe_task(&mut self, info: &TaskInfo, source: usize) -> TaskId {
        let id = self.intern(info.key, source);
        self.learn(id, info);
        id
    }

    fn learn(&mut self, id: TaskId, info: &TaskInfo) {
        if let Some(group) = info.group {
            // A process that starts with the id of one whose threads are all gone is another.
            let gone = |old: &Group| old.members.iter().all(|&member| self.task(member).ended);
            if info.key == TaskKey::thread(group)
                && self.find_group(group).is_some_and(|old| !old.members.is_empty() && gone(old))
            {
                self.end_group(group);
            }
            self.join(id, group);
        }
        let task = &mut self.tasks[id.index()];
        if let Some(kind) = info.kind {
            (task.kind, task.kind_declared) = (kind, true);
        }
        task.name = info.name.clone().or(task.name.take());
        if let Some(group) = task.group.map(|group| &mut self.groups[group])
            && task.tid() == Some(group.id)
            && !group.name_declared
        {
            group.name.clone_from(&task.name);
        }
        if let Some(number) = info.vcpu.or(self.task(id).vcpu).or(info.hardware_id) {
            self.number_vcpu(id, number);
        }
    }

    pub(super) fn describe_group(&mut self, info: &GroupInfo) {
        let index = self.intern_group(info.id);
        let group = &mut self.groups[index];
        group.name = info.name.clone().or(group.name.take());
        group.name_declared |= info.name.is_some();
        if let Some(kind) = info.kind.filter(|&kind| group.kind != Some(kind)) {
            group.kind = Some(kind);
            for member in &group.members {
                let task = &mut self.tasks[member.index()];
                if !task.kind_declared {
                    (task.kind, task.kind_declared) = (kind, true);
                }
            }
        }
    }

    /// Marks a group as gone, and returns the tasks that are still in it.
    pub(super) fn end_group(&mut self, id: u32) -> Vec<TaskId> {
        let Some(&index) = self.group_by_id.get(&id) else { return Vec::new() };
        self.groups[index].ended = true;
        let mut members = std::mem::take(&mut self.groups[index].members);
        members.retain(|&member| self.task(member).group == Some(index));
        members
    }
}

impl Machine {
    /// Whether `--vm` takes a task. A thread whose process is unknown goes by its own id and name.
    pub fn is_in(&self, task: TaskId, vms: &hvtrace_model::VmSelector) -> bool {
        let id = self.resolve(task);
        vms.is_all()
            || match (self.group(id), self.task(id)) {
                (Some(group), _) => vms.matches(group.id, group.name.as_deref()),
                (None, task) => {
                    task.tid().is_some_and(|tid| vms.matches(tid, task.name.as_deref()))
                }
            }
    }
}
