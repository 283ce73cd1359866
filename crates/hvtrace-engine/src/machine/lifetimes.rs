//! How tasks come to be known, are described, end, and are forgotten.

use hvtrace_model::{Description, Origin, RunState, TaskInfo, TaskKey, TaskKind};

use super::{Cutoff, Machine};
use crate::facts::Call;
use crate::ids::{CodeId, TaskId};
use crate::observer::{Fact, Observer};
use crate::state::exits::Side;

impl Machine {
    /// The living task with this key, made if there is none.
    #[inline]
    pub(super) fn intern(&mut self, key: TaskKey, source: usize) -> TaskId {
        let traits = self.systems.source(source);
        match self.identities.find(traits.system, key) {
            Some(id) if !self.task(id).ended => id,
            _ => self.add_named(key, source, traits.default_kind),
        }
    }

    /// As [`Machine::intern`], for a key that may be [`TaskKey::Idle`].
    #[inline]
    pub(super) fn intern_on(&mut self, key: TaskKey, origin: &Origin) -> TaskId {
        if key != TaskKey::Idle {
            return self.intern(key, origin.source);
        }
        if let Some(idle) = self.cpus[origin.lane].idle_task() {
            return idle;
        }
        let idle = self.identities.add_idle(self.cpus[origin.lane].system());
        self.cpus[origin.lane].set_idle_task(idle);
        self.start_life(idle)
    }

    #[cold]
    fn add_named(&mut self, key: TaskKey, source: usize, kind: TaskKind) -> TaskId {
        let id = self.identities.add_named(self.systems.source(source).system, key, kind);
        self.start_life(id)
    }

    pub(super) fn add_anonymous(&mut self, source: usize) -> TaskId {
        let traits = self.systems.source(source);
        let id = self.identities.add_anonymous(traits.system, traits.default_kind);
        self.start_life(id)
    }

    fn start_life(&mut self, id: TaskId) -> TaskId {
        self.states.add(id, self.now);
        self.exits.add(id);
        self.virqs.add(id);
        id
    }

    /// A thread that writes a ring is no vCPU, whatever its source's other tasks are.
    pub(super) fn set_writer(&mut self, origin: &Origin, key: TaskKey) {
        let writer = match self.find_on(origin.lane, key) {
            Some(id) if !self.task(id).ended => id,
            _ => self.add_named(key, origin.source, TaskKind::Thread),
        };
        self.cpus[origin.lane].set_writer(writer);
    }

    pub(super) fn describe(&mut self, source: usize, description: &Description) {
        match *description {
            Description::Task(ref info) => self.describe_task(info, source),
            Description::Sibling { task, of } => {
                // Unless more is known, `of` is the first thread of its own process.
                let parent = self.intern(of, source);
                let group = Some(self.group(parent).map_or(of.id(), |group| group.id));
                for key in [of, task] {
                    self.describe_task(&TaskInfo { group, ..TaskInfo::new(key) }, source);
                }
            }
            Description::Group(ref info) => {
                self.identities.describe_group(self.systems.source(source).system, info);
            }
            Description::Code(code, ref name) => {
                self.codes.learn_name(CodeId::new(source, code), name);
            }
        }
    }

    fn describe_task(&mut self, info: &TaskInfo, source: usize) {
        let task = self.intern(info.key, source);
        self.identities.describe(task, info);
    }

    pub(super) fn task_ended(&mut self, origin: &Origin, key: TaskKey, out: &mut impl Observer) {
        if let Some(task) = self.find_on(origin.lane, key) {
            self.end_task(task, out);
        }
    }

    pub(super) fn group_ended(&mut self, origin: &Origin, id: u32, out: &mut impl Observer) {
        let system = self.cpus[origin.lane].system();
        let Some(group) = self.identities.find_group(system, id) else { return };
        for task in self.identities.end_group(group) {
            self.end_task(task, out);
        }
    }

    fn end_task(&mut self, id: TaskId, out: &mut impl Observer) {
        if let Some(lane) = self.lane_of(id) {
            self.close_stretch(lane, self.phase(lane), out);
            self.vacate(lane, RunState::Offline);
        }
        self.abandon_work(id, Cutoff::TaskEnd, out);
        self.identities.end(id);
        self.cut_span(id, RunState::Offline, out);
        // No gap can hide a change of a task that is gone.
        self.states.enter(id, RunState::Offline, None, false);
    }

    /// Tells a task's open exit, calls and handler as unfinished, and forgets what it waits for.
    pub(super) fn abandon_work(&mut self, id: TaskId, cutoff: Cutoff, out: &mut impl Observer) {
        self.close_exit(id, Some(cutoff), out);
        self.exits.set_side(id, Side::Unknown);
        while let Some(call) = self.calls.pop(id) {
            out.observe(Fact::Call(&Call { end: None, ..call }));
        }
        if let Some((irq, _)) = self.irqs.take_suspended(id) {
            out.observe(Fact::Irq(&irq));
        }
        self.virqs.forget(id);
        self.memory.abandon(id);
        self.timers.take_due(id);
        self.abandon_kick(id);
    }

    /// Forgets the tasks that have ended, so that memory follows the living ones. Their ids will be
    /// used again: call it only when no observer keeps anything under a task's id.
    pub fn retire(&mut self) {
        // An anonymous task that has lost its CPU can never be identified.
        let strays =
            self.tasks().filter(|&(id, task)| task.key.is_none() && self.lane_of(id).is_none());
        for id in strays.map(|(id, _)| id).collect::<Vec<_>>() {
            self.abandon_work(id, Cutoff::MissingRecords, &mut ());
            self.identities.end(id);
        }
        self.identities.retire_ended();

        let identities = &self.identities;
        let is_gone = |id| identities.task(id).ended;
        for (id, _) in identities.iter().filter(|&(id, _)| is_gone(id)) {
            *self.habits.entry(id) = Default::default();
            self.quotas.forget(id);
            self.memory.forget(id);
        }
        self.states.take_trusted(|id, _| is_gone(id));
        self.cpus.iter_mut().for_each(|cpu| cpu.retire(is_gone));
        self.restraints.retire(is_gone, |group| identities.is_living(group));
        self.io.retire(is_gone);
        self.timers.retire(is_gone);
        self.messages.retire(is_gone);
        self.stopping.retain(|&id| !is_gone(id));
        self.shutdowns.clear();
        self.delays.clear();
    }
}
