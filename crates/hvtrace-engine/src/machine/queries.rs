//! What an observer or a report can ask of the machine.

use hvtrace_model::{CodeClass, ControlGroup, Source, SystemId, TaskKey, Topic};

use super::Machine;
use crate::facts::{Exit, Irq};
use crate::ids::{CodeId, ControlGroupId, GroupId, TaskId};
use crate::state::codes::CodeName;
use crate::state::identity::{Group, Task};
use crate::state::systems::System;
use crate::time::{Moment, Period};

/// Time, and what the trace shows.
impl Machine {
    /// The time of the trace's first event.
    pub fn start(&self) -> Moment {
        self.start
    }

    /// The time of the latest activity.
    #[inline]
    pub fn now(&self) -> Moment {
        self.now
    }

    /// The part of the trace so far that lies in `window`.
    pub fn period_in(&self, window: impl Into<Period>) -> Period {
        self.start.until(self.now).within(window.into())
    }

    /// What [`Machine::select`] was last told.
    pub fn is_selected(&self) -> bool {
        self.selected
    }

    /// Whether there has been any stack sample.
    pub fn has_samples(&self) -> bool {
        self.has_samples
    }

    /// How often a record showed that others are missing, outside any known gap.
    pub fn contradictions(&self) -> u64 {
        self.states.contradictions()
    }

    /// Every kernel and hypervisor of the trace.
    pub fn systems(&self) -> impl Iterator<Item = (SystemId, &System)> {
        self.systems.iter()
    }

    /// One kernel or hypervisor.
    pub fn system(&self, id: SystemId) -> &System {
        self.systems.get(id)
    }

    /// The kernel or hypervisor that runs a task.
    #[inline]
    pub fn system_of(&self, id: TaskId) -> &System {
        self.systems.get(self.task(id).system)
    }

    /// The kernel or hypervisor that a lane belongs to.
    #[inline]
    pub fn system_of_lane(&self, lane: usize) -> &System {
        self.systems.get(self.cpus[lane].system())
    }

    /// Whether any system's events of `topic` were recorded.
    pub fn records(&self, topic: Topic) -> bool {
        self.systems().any(|(_, system)| system.records(topic))
    }

    /// Whether any system's exits were recorded without the entries that end them.
    pub fn lacks_entries(&self) -> bool {
        self.systems().any(|(_, system)| system.lacks_entries())
    }

    /// The latest exits in which a vCPU ended, and that were taken for its VM's shutdown.
    pub fn shutdowns(&self) -> &[(TaskId, Period)] {
        &self.shutdowns
    }
}

/// Tasks.
impl Machine {
    /// A task, without following [`Machine::resolve`].
    #[inline]
    pub fn task(&self, id: TaskId) -> &Task {
        self.identities.task(id)
    }

    /// Every task so far, in the order of their ids.
    pub fn tasks(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        self.identities.iter()
    }

    /// How many tasks it remembers.
    pub fn task_count(&self) -> usize {
        self.identities.count()
    }

    /// Who an anonymous task turned out to be; any other task is itself.
    #[inline]
    pub fn resolve(&self, id: TaskId) -> TaskId {
        self.identities.resolve(id)
    }

    /// The latest task with this key, in the system of `lane`.
    #[inline]
    pub fn find_on(&self, lane: usize, key: TaskKey) -> Option<TaskId> {
        self.identities.find(self.cpus[lane].system(), key)
    }

    /// The latest VM or process with this id, in the system of `lane`.
    pub fn find_group_on(&self, lane: usize, id: u32) -> Option<&Group> {
        self.find_group(self.cpus[lane].system(), id)
    }

    /// As [`Machine::find_group_on`], for a caller that keeps it.
    pub fn find_group_id_on(&self, lane: usize, id: u32) -> Option<GroupId> {
        self.identities.find_group(self.cpus[lane].system(), id)
    }

    /// The latest VM or process with this id.
    pub fn find_group(&self, system: SystemId, id: u32) -> Option<&Group> {
        self.identities.find_group(system, id).map(|group| self.identities.group(group))
    }

    /// A task's VM or process, if that is known.
    pub fn group(&self, id: TaskId) -> Option<&Group> {
        self.task(id).group().map(|group| self.identities.group(group))
    }

    /// A VM or process.
    pub fn group_by_id(&self, id: GroupId) -> &Group {
        self.identities.group(id)
    }

    /// The VM that a task works for, or else its own VM or process.
    pub fn owner(&self, id: TaskId) -> Option<GroupId> {
        self.identities.owner(id)
    }

    /// Whether the trace does not rule out that two tasks belong to one VM.
    pub fn may_share_owner(&self, one: TaskId, other: TaskId) -> bool {
        self.identities.may_share_owner(one, other)
    }

    /// The lane that a task runs on, or last ran on.
    pub fn last_lane(&self, id: TaskId) -> Option<usize> {
        self.states.of(id).last_lane()
    }

    /// Whether entries and exits tell a task's own time from the hypervisor's.
    pub fn has_entries(&self, id: TaskId) -> bool {
        self.exits.has_entries(id)
    }

    /// The exit that a task is in.
    pub fn open_exit(&self, id: TaskId) -> Option<&Exit> {
        self.exits.open(id).map(|open| &open.exit)
    }

    /// The control group that a task is in, if the recorder stored that.
    pub fn control_group_of(&self, id: TaskId) -> Option<ControlGroupId> {
        let task = self.task(id);
        let process = self.group(id).map(|group| group.id);
        self.control_groups.of_thread(task.system, task.tid(), process)
    }

    /// A control group's path and limits.
    pub fn control_group(&self, id: ControlGroupId) -> &ControlGroup {
        self.control_groups.get(id)
    }

    /// A control group and its known ancestors, nearest first.
    pub fn lineage(&self, id: ControlGroupId) -> impl Iterator<Item = &ControlGroup> {
        self.control_groups.lineage(id).map(|id| self.control_group(id))
    }
}

/// Lanes and codes.
impl Machine {
    /// The task that holds a lane, or else the thread that writes it.
    #[inline]
    pub fn current(&self, lane: usize) -> Option<TaskId> {
        self.cpus[lane].holder().or(self.cpus[lane].writer())
    }

    /// The lane that a task holds.
    #[inline]
    pub(super) fn lane_of(&self, id: TaskId) -> Option<usize> {
        self.last_lane(id).filter(|&lane| self.cpus[lane].holder() == Some(id))
    }

    /// The host's task that is this lane, if the lane is a CPU of a guest.
    #[inline]
    pub fn host_vcpu(&self, lane: usize) -> Option<TaskId> {
        if self.guest_lanes.is_empty() {
            return None;
        }
        let host = self.system_of_lane(lane).host()?;
        let key = host.vcpus.get(&self.cpus[lane].number()?)?;
        self.identities.find(host.system, *key)
    }

    /// The guest's lane that this task of a host is.
    #[inline]
    pub fn guest_lane(&self, vcpu: TaskId) -> Option<usize> {
        if self.guest_lanes.is_empty() {
            return None;
        }
        let task = self.task(vcpu);
        self.guest_lanes.get(&(task.system, task.key?.to_bits())).copied()
    }

    /// The innermost interrupt that a lane is handling.
    #[inline]
    pub fn open_irq(&self, lane: usize) -> Option<&Irq> {
        self.irqs.innermost(lane)
    }

    /// What a code stands for, if its reader says.
    #[inline]
    pub fn class(&self, code: Option<CodeId>) -> Option<CodeClass> {
        self.codes.class(code)
    }

    /// The name of a code; `sources` are those of the trace.
    pub fn code_name(&self, sources: &[Source], id: CodeId) -> CodeName {
        self.codes.name(sources, id)
    }
}
