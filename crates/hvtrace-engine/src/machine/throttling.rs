//! Finds the parts of a wait in which a limit on CPU time held the task. Whoever used its CPU then
//! is not to blame: the task could not have had it.

use hvtrace_model::{CodeClass, ConditionKind, RunState, Topic};

use super::Machine;
use super::conditions::tell;
use crate::facts::{Evidence, Grounds, StateSpan};
use crate::ids::{ControlGroupId, TaskId};
use crate::observer::Observer;
use crate::state::cpus::Departure;
use crate::state::quotas::LongWait;
use crate::state::restraints::Scope;
use crate::time::{Duration, Period};

/// A task leaves its CPU within this time of its run queue's being throttled.
const LEAVES_WITHIN_US: u64 = 1000;
/// A shorter wait beside an idle CPU may be a move to another CPU.
const SHORTEST_INFERRED_US: u64 = 1000;
/// A real-time task may seem to give way when it has just lost a priority that it had borrowed.
const SHORTEST_REAL_TIME_LIMIT_US: u64 = 5000;
/// Only a wait of at least this part of a quota's period is tested for its rhythm.
const LONG_WAITS_PER_PERIOD: u64 = 10;

impl Machine {
    /// A task is forced off `lane`.
    #[inline]
    pub(super) fn claim_run_queue(&mut self, lane: usize, id: TaskId) {
        if !self.restraints.is_empty() && !self.is_idle(id) {
            let recently = self.microseconds_ago(LEAVES_WITHIN_US);
            self.restraints.claim_run_queue(lane, id, self.task(id).group(), recently);
        }
    }

    /// Notes a task that has given way to one which the scheduler would never prefer.
    #[inline]
    pub(super) fn judge_succession(&mut self, departure: Departure, successor: TaskId) {
        let task = departure.task;
        if departure.state != RunState::Runnable || departure.time != self.now {
            return;
        }
        if !self.system_of(task).rules().never_idles_with_work || self.is_idle(task) {
            return;
        }
        let is_idle = self.is_idle(successor);
        if self.is_real_time(task) == Some(true) {
            if is_idle || self.is_real_time(successor) == Some(false) {
                self.quotas.note_gave_way(task, Evidence::RealTimeGaveWay);
            }
        } else if is_idle {
            self.quotas.note_gave_way(task, Evidence::GaveWayToIdle);
        }
    }

    /// Whether a task's present priority is real-time, if that is known.
    fn is_real_time(&self, id: TaskId) -> Option<bool> {
        Some(self.task(id).priority? > self.system_of(id).rules().real_time_base?)
    }

    /// `span` is a wait for a CPU. `gave_way` is what [`Machine::judge_succession`] saw as it began.
    #[inline]
    pub(super) fn tell_throttling(
        &mut self,
        span: &StateSpan,
        gave_way: Option<Evidence>,
        out: &mut impl Observer,
    ) {
        if self.class(span.why) == Some(CodeClass::Throttled) {
            let grounds = Grounds { detail: span.why, ..Grounds::default() };
            return tell(span.task, ConditionKind::Throttled, span.period, grounds, out);
        }
        let is_long = span.period.length() >= self.rate.microseconds(SHORTEST_INFERRED_US);
        if (self.restraints.is_empty() && !is_long) || self.is_idle(span.task) {
            return;
        }
        let mut parts = self.announced_throttling(span);
        if parts.is_empty() && is_long {
            let grounds = self.infer_throttling(span, gave_way);
            parts.extend(grounds.map(|grounds| (self.inferred_part(span, grounds), grounds)));
        }
        // A control group and its ancestor may be throttled at once.
        parts.sort_by_key(|(part, _)| part.start);
        let mut told_until = span.period.start;
        for (part, grounds) in parts {
            let period = part.start.max(told_until).until(part.end);
            told_until = told_until.max(part.end);
            tell(span.task, ConditionKind::Throttled, period, grounds, out);
        }
    }

    fn announced_throttling(&self, span: &StateSpan) -> Vec<(Period, Grounds)> {
        let mut parts = Vec::new();
        if self.restraints.is_empty() {
            return parts;
        }
        let kind = ConditionKind::Throttled;
        let group = self.task(span.task).group();
        for scope in [Some(Scope::Task(span.task)), group.map(Scope::Group)].into_iter().flatten() {
            parts.extend(self.restraints.during(scope, kind, span.period, true));
        }

        // A throttled task stays on its run queue: the one that it left, or that it runs from next.
        let left = self.last_lane(span.task).filter(|_| span.before == RunState::Running);
        let lanes = [span.lane, left.filter(|_| left != span.lane)];
        // If it runs while a queue is still throttled, it was never on that one.
        let with_open = span.after != RunState::Running;
        let own_control_group = self.control_group_of(span.task);
        for lane in lanes.into_iter().flatten() {
            for ancestor in
                own_control_group.into_iter().flat_map(|id| self.control_groups.lineage(id))
            {
                let scope = Scope::ControlGroupOnLane(ancestor, lane);
                parts.extend(self.restraints.during(scope, kind, span.period, with_open));
            }
            if let Some(scope) = self.restraints.run_queue(lane, span.task, group) {
                for (part, grounds) in self.restraints.during(scope, kind, span.period, with_open) {
                    let control_group = self.quota_holder(span.task);
                    parts.push((part, Grounds { control_group, ..grounds }));
                }
            }
        }
        parts
    }

    fn infer_throttling(
        &mut self,
        span: &StateSpan,
        gave_way: Option<Evidence>,
    ) -> Option<Grounds> {
        let task = span.task;
        let rules = *self.system_of(task).rules();
        if gave_way == Some(Evidence::RealTimeGaveWay) {
            let is_long =
                span.period.length() >= self.rate.microseconds(SHORTEST_REAL_TIME_LIMIT_US);
            let evidence = Evidence::RealTimeGaveWay;
            return is_long.then_some(Grounds { evidence, ..Grounds::default() });
        }
        let control_group = self.quota_holder(task);
        let has_no_quota = control_group.is_none() && self.control_group_of(task).is_some();
        if !rules.never_idles_with_work || has_no_quota || self.is_real_time(task) == Some(true) {
            return None;
        }
        let quota_period = self.quota_period(task)?;

        let evidence = if gave_way.is_some() || self.cpu_idled_during(span) {
            self.quotas.confirm(task, span.period.end, quota_period)
        } else if self.system_of(task).declares(Topic::Throttling) {
            return None;
        } else {
            let wait = self.as_long_wait(span, quota_period)?;
            self.quotas.judge(task, wait)?
        };
        Some(Grounds { control_group, evidence, ..Grounds::default() })
    }

    fn quota_period(&self, id: TaskId) -> Option<Duration> {
        let stated = self.quota_holder(id).and_then(|id| self.control_group(id).cpu_quota.as_ref());
        let stated = stated.map(|quota| std::time::Duration::from_micros(quota.period_us));
        Some(self.rate.convert(stated.or(self.system_of(id).rules().usual_quota_period)?))
    }

    /// A renewed quota takes the CPU at once, unless a more urgent task has it. So if the wait ended
    /// only when another task left, the throttling ended at the first renewal since the CPU idled.
    fn inferred_part(&self, span: &StateSpan, grounds: Grounds) -> Period {
        let renewal = || {
            let cpu = &self.cpus[span.lane.filter(|_| span.is_preemption() && !span.migrates)?];
            let departure = cpu.departure()?;
            let left_by_itself =
                departure.state != RunState::Runnable && !self.is_idle(departure.task);
            let idled = cpu.went_idle().filter(|_| left_by_itself)?.max(span.period.start);
            self.quotas.next_renewal(span.task, idled, self.quota_period(span.task)?)
        };
        match renewal().filter(|_| grounds.evidence != Evidence::RealTimeGaveWay) {
            Some(renewal) => span.period.start.until(renewal.min(span.period.end)),
            None => span.period,
        }
    }

    /// Whether the CPU that a task lost, and has now got back, went idle in between.
    fn cpu_idled_during(&self, span: &StateSpan) -> bool {
        span.is_preemption()
            && !span.migrates
            && span.lane.is_some_and(|lane| self.cpus[lane].went_idle_since(span.period.start))
    }

    /// `None` unless the wait is long, and ends as a renewed quota would end it: by taking the CPU
    /// from a task that wanted to keep it, and that is no more urgent.
    fn as_long_wait(&self, span: &StateSpan, quota_period: Duration) -> Option<LongWait> {
        let long = quota_period / LONG_WAITS_PER_PERIOD;
        if span.after != RunState::Running || span.period.length() < long {
            return None;
        }
        let departure = self.cpus[span.lane?].departure()?;
        let own_priority = self.task(span.task).priority;
        let its_priority = self.task(departure.task).priority;
        let is_idle = self.is_idle(departure.task);
        if departure.state != RunState::Runnable || (!is_idle && its_priority > own_priority) {
            return None;
        }
        let held_it_long = departure.time - departure.held_since >= long;
        let is_unfair = is_idle || its_priority < own_priority || held_it_long;
        Some(LongWait { end: span.period.end, quota_period, is_unfair })
    }

    /// The control group whose quota holds a task, if the recorder stored one.
    fn quota_holder(&self, id: TaskId) -> Option<ControlGroupId> {
        self.control_groups.quota_holder(self.control_group_of(id)?)
    }
}
