//! Takes the events that announce a condition, and tells each task's time in one.

use hvtrace_model::{ConditionChange, ConditionKind, Origin, RunState, Subject, TaskKey, Topic};

use super::Machine;
use crate::facts::{ConditionSpan, DeepIdle, Delay, DelayKind, Grounds, Sleep, StateSpan};
use crate::ids::{CodeId, TaskId};
use crate::observer::{Fact, Observer};
use crate::state::restraints::{Scope, StopSignal};
use crate::time::Period;

impl Machine {
    pub(super) fn change_condition(
        &mut self,
        origin: &Origin,
        change: &ConditionChange,
        out: &mut impl Observer,
    ) {
        let detail = change.detail.map(|code| CodeId::new(origin.source, code));
        let Some(scope) = self.scope(origin, &change.subject, out) else { return };
        match (change.kind, scope) {
            (ConditionKind::Throttled | ConditionKind::Paused, _) => {
                self.change_restraint(origin.lane, scope, change, detail);
            }
            (ConditionKind::Reclaiming, Scope::Task(task)) if change.holds => {
                self.note_topic(origin.lane, Topic::Memory);
                self.memory.begin_reclaim(task, change.token, detail, self.now);
            }
            (ConditionKind::Reclaiming, Scope::Task(task)) => {
                self.tell_reclaim(task, out);
                self.memory.end_reclaim(task, change.token);
            }
            (ConditionKind::WaitingForPage, Scope::Task(task)) if change.holds => {
                self.memory.begin_fault(task, change.token, detail, self.now);
            }
            (ConditionKind::WaitingForPage, Scope::Task(task)) => {
                self.end_fault(origin.lane, task, change.token, out);
            }
            // Only a task can wait for memory, and the other two have activities of their own.
            (ConditionKind::Reclaiming | ConditionKind::WaitingForPage, _)
            | (ConditionKind::WaitingForDisk | ConditionKind::DeepIdle, _) => {}
        }
    }

    fn scope(
        &mut self,
        origin: &Origin,
        subject: &Subject,
        out: &mut impl Observer,
    ) -> Option<Scope> {
        let system = self.cpus[origin.lane].system();
        Some(match *subject {
            Subject::RunningTask => Scope::Task(self.actor(origin, out)),
            Subject::Task(key) => Scope::Task(self.intern(key, origin.source)),
            Subject::Group(id) => Scope::Group(self.identities.find_group(system, id)?),
            Subject::ControlGroup(ref path) => {
                Scope::ControlGroup(self.control_groups.at_path(system, path)?)
            }
            Subject::ControlGroupOnCpu { id, cpu } => {
                match (self.control_groups.numbered(system, id), self.lanes.get(&(system, cpu))) {
                    (Some(group), Some(&lane)) => Scope::ControlGroupOnLane(group, lane),
                    // The group was made after the recorder listed them.
                    _ => Scope::RunQueue(system, id << 16 ^ u64::from(cpu)),
                }
            }
            Subject::RunQueue(number) => Scope::RunQueue(system, number),
        })
    }

    fn change_restraint(
        &mut self,
        lane: usize,
        scope: Scope,
        change: &ConditionChange,
        detail: Option<CodeId>,
    ) {
        let kind = change.kind;
        let is_pause = kind == ConditionKind::Paused;
        self.note_topic(lane, if is_pause { Topic::Pauses } else { Topic::Throttling });
        let control_group = match scope {
            Scope::ControlGroup(id) | Scope::ControlGroupOnLane(id, _) => Some(id),
            Scope::Task(_) | Scope::Group(_) | Scope::RunQueue(..) => None,
        };
        let grounds = Grounds { detail, control_group, ..Grounds::default() };
        if change.holds {
            let by = self.current(lane).filter(|&task| is_pause && !self.is_idle(task));
            self.restraints.impose(scope, kind, Grounds { by, ..grounds }, self.now);
            if let Scope::RunQueue(..) = scope {
                self.restraints.note_throttled_on(lane, scope, self.now);
            }
            return;
        }
        // A control group is only ever released from a restraint, so that began before the trace.
        if control_group.is_some() && !self.restraints.is_known(scope, kind) {
            let since = self.system_of_lane(lane).last_gap_end().max(self.start);
            self.restraints.impose(scope, kind, grounds, since);
        }
        self.restraints.lift(scope, kind, self.now);
    }

    pub(super) fn stop_signal(&mut self, origin: &Origin, target: TaskKey, signal: CodeId) {
        self.note_topic(origin.lane, Topic::Pauses);
        let target = self.intern(target, origin.source);
        let sender = self.waker_on(origin.lane, target).task;
        self.restraints.note_signal(StopSignal { time: self.now, sender, target, signal });
    }

    pub(super) fn change_sleep_state(
        &mut self,
        lane: usize,
        state: Option<CodeId>,
        out: &mut impl Observer,
    ) {
        self.note_topic(lane, Topic::IdleStates);
        if let Some((state, since)) = self.cpus[lane].change_sleep_state(state, self.now) {
            out.observe(Fact::DeepIdle(&DeepIdle { lane, period: since.until(self.now), state }));
        }
    }

    /// A page that was read in while its vCPU went on is now there.
    fn end_fault(&mut self, lane: usize, task: TaskId, token: u64, out: &mut impl Observer) {
        let Some(fault) = self.memory.end_fault(task, token) else { return };
        let period = fault.start.until(self.now);
        self.tell_page_wait(
            task,
            period,
            Grounds { detail: fault.detail, ..Grounds::default() },
            out,
        );
        if out.wants_delays() {
            let delay = Delay::new(DelayKind::PageWait, task, period, Some(lane));
            self.note_delay(Delay { is_asynchronous: true, ..delay });
        }
    }

    /// Tells the conditions that held in a span which is being closed.
    #[inline]
    pub(super) fn tell_conditions(
        &mut self,
        span: &StateSpan,
        sleep_grounds: Grounds,
        out: &mut impl Observer,
    ) {
        let StateSpan { task, period, .. } = *span;
        let gave_way = self.quotas.take_gave_way(task);
        if self.memory.is_reclaiming(task) {
            match span.state {
                // Then it lacks a CPU, and not memory.
                RunState::Runnable | RunState::Unknown => {
                    _ = self.memory.cut_reclaim(task, self.now)
                }
                _ => return self.tell_reclaim(task, out),
            }
        }
        match (span.state, span.sleep) {
            (RunState::Runnable, _) => self.tell_throttling(span, gave_way, out),
            (_, Some(Sleep::Paused)) => {
                tell(task, ConditionKind::Paused, period, sleep_grounds, out)
            }
            (_, Some(Sleep::Throttled)) => {
                tell(task, ConditionKind::Throttled, period, sleep_grounds, out);
            }
            (_, Some(Sleep::ForPage)) => self.tell_page_wait(task, period, sleep_grounds, out),
            _ => {}
        }
    }

    fn tell_reclaim(&mut self, task: TaskId, out: &mut impl Observer) {
        if let Some((period, detail)) = self.memory.cut_reclaim(task, self.now) {
            let grounds = Grounds { detail, ..Grounds::default() };
            tell(task, ConditionKind::Reclaiming, period, grounds, out);
        }
    }

    /// A vCPU can wait for several pages at once.
    fn tell_page_wait(
        &mut self,
        task: TaskId,
        wait: Period,
        grounds: Grounds,
        out: &mut impl Observer,
    ) {
        let period = self.memory.new_part_of_wait(task, wait);
        tell(task, ConditionKind::WaitingForPage, period, grounds, out);
    }
}

pub(super) fn tell(
    task: TaskId,
    kind: ConditionKind,
    period: Period,
    grounds: Grounds,
    out: &mut impl Observer,
) {
    if !period.is_empty() {
        out.observe(Fact::Condition(&ConditionSpan { task, kind, period, grounds }));
    }
}
