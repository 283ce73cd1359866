//! The throttles and pauses that events have announced, and when each held.
//!
//! A restraint is on a task, a VM, a control group or one CPU's run queue. Which tasks it held back
//! is worked out only when one of their waits ends, so that announcing it visits no task.

use std::collections::VecDeque;

use foldhash::HashMap;
use hvtrace_model::{ConditionKind, SystemId};
use serde::{Deserialize, Serialize};

use crate::facts::Grounds;
use crate::ids::{CodeId, ControlGroupId, GroupId, TaskId};
use crate::time::{Moment, Period};

/// One wait rarely outlasts more.
const PERIODS_KEPT: usize = 8;
/// More than a host has control groups on all of its CPUs.
const MOST_RESTRAINTS: usize = 1 << 18;
const SIGNALS_KEPT: usize = 64;

/// What a restraint is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scope {
    Task(TaskId),
    Group(GroupId),
    ControlGroup(ControlGroupId),
    /// A known control group's share of the CPU that is this lane.
    ControlGroupOnLane(ControlGroupId, usize),
    /// A share of some CPU, known only by a number. See [`Restraints::claim_run_queue`].
    RunQueue(SystemId, u64),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Restraint {
    grounds: Grounds,
    open_since: Option<Moment>,
    past: VecDeque<Period>,
}

/// A signal that stops a process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StopSignal {
    pub time: Moment,
    pub sender: Option<TaskId>,
    pub target: TaskId,
    pub signal: CodeId,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Restraints {
    all: HashMap<(Scope, ConditionKind), Restraint>,
    /// The control groups that have been frozen.
    frozen: Vec<ControlGroupId>,
    /// By lane, the run queue that was last throttled there, and when.
    unclaimed: HashMap<usize, (Scope, Moment)>,
    /// The run queue of a task on a lane, and that of any task of its VM or process.
    queue_of_task: HashMap<(TaskId, usize), Scope>,
    queue_of_group: HashMap<(GroupId, usize), Scope>,
    /// Oldest first.
    signals: VecDeque<StopSignal>,
}

impl Restraints {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn impose(&mut self, scope: Scope, kind: ConditionKind, grounds: Grounds, now: Moment) {
        let restraint = self.entry(scope, kind);
        restraint.grounds = grounds;
        restraint.open_since.get_or_insert(now);
    }

    /// Whether an event has ever told of this one.
    pub fn is_known(&self, scope: Scope, kind: ConditionKind) -> bool {
        self.all.contains_key(&(scope, kind))
    }

    pub fn lift(&mut self, scope: Scope, kind: ConditionKind, now: Moment) {
        let Some(restraint) = self.all.get_mut(&(scope, kind)) else { return };
        let Some(since) = restraint.open_since.take() else { return };
        if restraint.past.len() == PERIODS_KEPT {
            restraint.past.pop_front();
        }
        restraint.past.push_back(since.until(now));
    }

    fn entry(&mut self, scope: Scope, kind: ConditionKind) -> &mut Restraint {
        if self.all.len() == MOST_RESTRAINTS {
            *self = Self::default();
        }
        if let Scope::ControlGroup(id) = scope
            && !self.all.contains_key(&(scope, kind))
        {
            self.frozen.push(id);
        }
        self.all.entry((scope, kind)).or_default()
    }

    /// The parts of `period` in which a restraint held, earliest first. One that still holds
    /// counts only if `with_open` is set.
    pub fn during(
        &self,
        scope: Scope,
        kind: ConditionKind,
        period: Period,
        with_open: bool,
    ) -> impl Iterator<Item = (Period, Grounds)> {
        self.all.get(&(scope, kind)).into_iter().flat_map(move |restraint| {
            let open = restraint.open_since.filter(|_| with_open);
            let all = restraint.past.iter().copied().chain(open.map(|it| it.until(period.end)));
            let parts = all.map(move |held| held.within(period));
            parts.filter(|part| !part.is_empty()).map(|part| (part, restraint.grounds))
        })
    }

    pub fn frozen_control_groups(&self) -> &[ControlGroupId] {
        &self.frozen
    }

    pub fn note_throttled_on(&mut self, lane: usize, run_queue: Scope, now: Moment) {
        self.unclaimed.insert(lane, (run_queue, now));
    }

    /// `task` is forced off `lane`. If a run queue was throttled there since `recently`, that is why.
    pub fn claim_run_queue(
        &mut self,
        lane: usize,
        task: TaskId,
        group: Option<GroupId>,
        recently: Moment,
    ) {
        let Some((queue, time)) = self.unclaimed.remove(&lane) else { return };
        if time >= recently {
            self.queue_of_task.insert((task, lane), queue);
            self.queue_of_group.extend(group.map(|group| ((group, lane), queue)));
        }
    }

    pub fn run_queue(&self, lane: usize, task: TaskId, group: Option<GroupId>) -> Option<Scope> {
        let own = self.queue_of_task.get(&(task, lane));
        own.or_else(|| self.queue_of_group.get(&(group?, lane))).copied()
    }

    pub fn note_signal(&mut self, signal: StopSignal) {
        if self.signals.len() == SIGNALS_KEPT {
            self.signals.pop_front();
        }
        self.signals.push_back(signal);
    }

    /// Latest first.
    pub fn signals(&self) -> impl Iterator<Item = &StopSignal> {
        self.signals.iter().rev()
    }

    /// A gap may hide the end of any of them.
    pub fn forget_open(&mut self) {
        self.all.values_mut().for_each(|restraint| restraint.open_since = None);
        self.unclaimed.clear();
    }

    /// Drops the references to tasks and groups whose ids are about to be reused.
    pub fn retire(&mut self, is_gone: impl Fn(TaskId) -> bool, lives: impl Fn(GroupId) -> bool) {
        self.all.retain(|&(scope, _), restraint| {
            restraint.grounds.by.take_if(|by| is_gone(*by));
            match scope {
                Scope::Task(task) => !is_gone(task),
                Scope::Group(group) => lives(group),
                _ => true,
            }
        });
        self.queue_of_task.retain(|&(task, _), _| !is_gone(task));
        self.queue_of_group.retain(|&(group, _), _| lives(group));
        self.signals.retain_mut(|signal| {
            signal.sender.take_if(|sender| is_gone(*sender));
            !is_gone(signal.target)
        });
    }
}
