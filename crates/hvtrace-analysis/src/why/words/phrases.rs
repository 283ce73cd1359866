//! What the words for a cause are looked up in.

use hvtrace_engine::{CodeId, Evidence, Grounds, Machine, TaskId};
use hvtrace_model::{Source, Topic, Trace};

use crate::why::cause::{Cause, HoldId, Holds};
use crate::why::handlers::Handlers;

/// Words causes that are in their final form.
pub(in crate::why) struct Phrases<'a> {
    pub trace: &'a Trace,
    pub machine: &'a Machine,
    pub holds: &'a Holds,
    pub handlers: &'a Handlers,
}

impl Phrases<'_> {
    /// Whether no event says that this was the cause.
    pub fn is_inferred(&self, cause: Cause) -> bool {
        match cause {
            Cause::Throttled(_, hold) | Cause::Paused(_, hold) => {
                self.grounds(hold).evidence != Evidence::Measured
            }
            Cause::Exit(task, _) | Cause::UserSpace(task, _) => self.lacks_switches(task),
            Cause::HeldRequest(_) => true,
            _ => false,
        }
    }

    /// Whether a task's time in exits may include sleep, and other tasks' work.
    pub(super) fn lacks_switches(&self, task: TaskId) -> bool {
        let can_schedule =
            self.sources_of(task).any(|it| it.topics.contains_key(&Topic::Scheduling));
        can_schedule && !self.machine.system_of(task).records(Topic::Scheduling)
    }

    pub(super) fn sources_of(&self, task: TaskId) -> impl Iterator<Item = &Source> {
        let system = self.machine.task(task).system;
        self.trace.sources().iter().filter(move |source| source.system.id == system)
    }

    pub(super) fn grounds(&self, hold: HoldId) -> Grounds {
        let (_, grounds) = self.holds.get(hold);
        grounds
    }

    pub(super) fn code(&self, code: CodeId) -> String {
        self.machine.code_name(self.trace.sources(), code).name
    }

    pub(super) fn code_or(&self, code: Option<CodeId>, fallback: &str) -> String {
        code.map_or(fallback.into(), |code| self.code(code))
    }

    /// `SCHED_FIFO priority 50`, for a task that has had a real-time priority.
    pub(super) fn real_time_rank(&self, id: TaskId) -> Option<String> {
        let task = self.machine.task(id);
        let base = self.machine.system_of(id).rules().real_time_base?;
        let peak = task.peak_priority.filter(|&peak| peak > base)? - base;
        let is_real_time_now = task.priority > Some(base);
        Some(match (&task.policy, task.real_time) {
            (_, Some(false)) => format!("boosted to real-time priority {peak}"),
            _ if !is_real_time_now => format!("at times at real-time priority {peak}"),
            (Some(policy), _) => format!("real-time, {policy} priority {peak}"),
            (None, _) => format!("real-time, priority {peak}"),
        })
    }
}
