//! Gives each rule its verdict.

use std::collections::BTreeSet;

use hvtrace_model::{RunState, Selector, TaskKind, Ticks, Topic, Totals, Trace, glob_matches};

use super::evidence::{Evidence, Seen, Watch};
use super::requirement::{Measure, Relation};
use super::{Moment, Outcome, Rule, Unit, Verdict};
use crate::machine::{TaskId, Usage};
use crate::why::Who;
use crate::{DelayKind, Machine};

pub(super) struct Judge<'a> {
    pub trace: &'a Trace,
    pub selector: &'a Selector,
    pub machine: &'a Machine,
    pub totals: &'a Totals,
    pub evidence: &'a Evidence,
    /// Tasks whose run states prove nothing; see [`Machine::unseen_tasks`].
    pub unseen: BTreeSet<TaskId>,
}

/// The verdict on a value that is somewhere from `least` to `most`.
fn between(relation: Relation, least: f64, most: f64, limit: f64) -> Verdict {
    match (relation.holds(least, limit), relation.holds(most, limit)) {
        (true, true) => Verdict::Passed,
        (false, false) if !(least < limit && limit < most) => Verdict::Failed,
        _ => Verdict::Undecided,
    }
}

impl Judge<'_> {
    pub fn rule(&self, rule: &Rule, watch: &Watch) -> Outcome {
        let (seen, require) = (self.delays(rule, watch), &rule.require);
        let (unit, measured) = match require.measure {
            Measure::Percentile(..) | Measure::Mean(..) => {
                (Unit::Ticks, self.duration(rule, watch, &seen))
            }
            Measure::Count(_, limit) => (Unit::Count, self.count(rule, &seen, 1.0, limit)),
            Measure::Rate(_, limit) => {
                let seconds =
                    self.trace.clock.seconds(self.span()).filter(|&seconds| seconds > 0.0);
                (
                    Unit::PerSecond,
                    seconds.and_then(|seconds| self.count(rule, &seen, seconds, limit)),
                )
            }
            Measure::StateShare(state, limit) => {
                let tasks = self
                    .evidence
                    .states
                    .iter()
                    .filter(|(id, _)| self.machine.task(**id).key.is_some());
                let wanted = self.task_test(rule);
                let rows = tasks
                    .filter(|(id, _)| wanted(**id))
                    .map(|(&id, states)| if self.unseen.contains(&id) { &[0; 5] } else { states });
                (Unit::Share, self.share(require.relation, rows, state as usize, limit))
            }
            Measure::CpuShare(usage, limit) => {
                let lanes = self.evidence.usage.iter().zip(&watch.lanes).zip(self.trace.lanes());
                let is_cpu = |usage: &[Ticks; 5]| {
                    usage[..Usage::Unknown as usize].iter().any(|&ticks| ticks > 0)
                };
                let rows = lanes
                    .filter(|((usage, wanted), lane)| **wanted && (lane.physical || is_cpu(usage)));
                (
                    Unit::Share,
                    self.share(require.relation, rows.map(|row| row.0.0), usage as usize, limit),
                )
            }
            Measure::Lost(limit) => (Unit::Count, self.lost(require.relation, watch, limit)),
        };
        let verdict = measured.map_or(Verdict::MatchesNothing, |measured| measured.1);
        let moment = |delay: &crate::Delay| Moment {
            who: Who::of(self.machine, Some(delay.task)),
            start: delay.start,
            duration: delay.duration,
        };
        Outcome {
            name: rule.name.clone().unwrap_or_else(|| require.text.clone()),
            require: require.text.clone(),
            verdict,
            value: measured.map(|measured| measured.0),
            unit,
            samples: seen.all.count(),
            over: seen.over,
            note: self.note(verdict, require.measure),
            moments: seen.worst.iter().filter(|_| verdict == Verdict::Failed).map(moment).collect(),
        }
    }

    fn span(&self) -> Ticks {
        let span = self.selector.window.clip(self.machine.start()..self.machine.now());
        span.end - span.start
    }

    fn has_holes(&self) -> bool {
        self.evidence.has_gap || self.machine.contradictions() > 0
    }

    /// Which tasks a rule is about: the vCPUs that it selects, or else the threads.
    fn task_test(&self, rule: &Rule) -> impl Fn(TaskId) -> bool {
        let selects = move |id: TaskId| {
            let task = self.machine.task(self.machine.resolve(id));
            let is_numbered = |number| task.number() == Some(number) || task.tid() == Some(number);
            let in_vm =
                self.machine.is_in(id, &rule.vm) && self.machine.is_in(id, &self.selector.vms);
            (task.kind != TaskKind::Idle && in_vm && rule.vcpu.is_none_or(is_numbered))
                .then_some(task.kind)
        };
        let of_threads = matches!(
            rule.require.measure.delay_kind(),
            Some(DelayKind::MessageRoundTrip | DelayKind::LockWait)
        );
        let vcpus_only =
            !of_threads && self.machine.tasks().any(|(id, _)| selects(id) == Some(TaskKind::Vcpu));
        move |id| selects(id).is_some_and(|kind| !vcpus_only || kind == TaskKind::Vcpu)
    }

    fn delays(&self, rule: &Rule, watch: &Watch) -> Seen {
        let (mut sum, wanted) = (Seen::default(), self.task_test(rule));
        for (&(task, code), seen) in &watch.seen {
            let name = || code.map(|code| self.machine.code_name(self.trace.sources(), code).name);
            let is_doubtful =
                watch.kind.is_some_and(DelayKind::is_wait_for_cpu) && self.unseen.contains(&task);
            if wanted(task)
                && !is_doubtful
                && rule
                    .reason
                    .as_ref()
                    .is_none_or(|glob| name().is_some_and(|name| glob_matches(glob, name)))
            {
                sum.all.merge(&seen.all);
                sum.over += seen.over;
                sum.worst.extend(&seen.worst);
                sum.keep_worst();
            }
        }
        sum
    }

    fn duration(&self, rule: &Rule, watch: &Watch, seen: &Seen) -> Option<(f64, Verdict)> {
        let (count, (relation, limit)) =
            (Some(seen.all.count()).filter(|&count| count > 0)?, watch.limit?);
        let (value, holds) = match rule.require.measure {
            Measure::Percentile(_, millionths, _) => {
                let rank = (u128::from(count) * u128::from(millionths)).div_ceil(1_000_000);
                (
                    seen.all.percentile(millionths as f64 / 1e6) as f64,
                    u128::from(count - seen.over) >= rank,
                )
            }
            _ => {
                let holds = relation
                    .holds(u128::from(seen.all.total()), u128::from(limit) * u128::from(count));
                (seen.all.total() as f64 / count as f64, holds)
            }
        };
        let verdict = if self.has_holes() { Verdict::Undecided } else { Verdict::Passed };
        Some((value, if holds { verdict } else { Verdict::Failed }))
    }

    /// A count of 0 means something only if the same tasks have such delays for other reasons:
    /// else the events may be switched off, or the rule may name the wrong VM.
    fn count(&self, rule: &Rule, seen: &Seen, divisor: f64, limit: f64) -> Option<(f64, Verdict)> {
        let (kind, wanted) = (rule.require.measure.delay_kind(), self.task_test(rule));
        let watches = self.evidence.watches.iter().filter(|watch| watch.kind == kind);
        let mut labels = self
            .trace
            .sources()
            .iter()
            .flat_map(|source| &source.code_sets)
            .flat_map(|set| set.labels.values());
        let is_a_reason =
            rule.reason.as_ref().is_none_or(|glob| labels.any(|label| glob_matches(glob, label)));
        let any = watches.flat_map(|watch| watch.seen.keys()).any(|&(task, _)| wanted(task));
        let least = seen.all.count() as f64 / divisor;
        let most = if self.has_holes() { f64::INFINITY } else { least };
        (least > 0.0 || (any && is_a_reason))
            .then(|| (least, between(rule.require.relation, least, most, limit)))
    }

    /// Unknown time might all have been the state in question. Every row has it last.
    fn share<'r>(
        &self,
        relation: Relation,
        rows: impl Iterator<Item = &'r [Ticks; 5]>,
        part: usize,
        limit: f64,
    ) -> Option<(f64, Verdict)> {
        let (mut whole, mut known, mut measured) = (0.0, 0.0, 0.0);
        for row in rows {
            whole += self.span() as f64;
            known += row[..RunState::Unknown as usize].iter().sum::<Ticks>() as f64;
            measured += row[part] as f64;
        }
        let (least, most) = (measured / whole, (measured + whole - known) / whole);
        (known > 0.0).then(|| (least, between(relation, least, most, limit)))
    }

    /// Losses are counted over the whole trace, but not those from before it began.
    fn lost(&self, relation: Relation, watch: &Watch, limit: f64) -> Option<(f64, Verdict)> {
        let origins = self.trace.origins();
        let tracks = || {
            self.totals
                .tracks
                .iter()
                .zip(&origins)
                .filter(|(_, origin)| watch.lanes[origin.lane])
                .map(|it| it.0)
        };
        let counted = |tally: &hvtrace_model::Tally| {
            tally.lost.saturating_sub(tally.lost_before).max(tally.gaps) as f64
        };
        let least: f64 = tracks().map(counted).sum();
        let is_open = tracks().any(|tally| tally.gaps > 0 && tally.unsized_losses > 0);
        let most = if is_open { f64::INFINITY } else { least };
        tracks()
            .any(|tally| tally.events > 0)
            .then(|| (least, between(relation, least, most, limit)))
    }

    fn note(&self, verdict: Verdict, measure: Measure) -> Option<String> {
        let topic = measure.delay_kind().map_or(Topic::Scheduling, DelayKind::topic);
        match (verdict, self.trace.how_to_enable(topic)) {
            (Verdict::Undecided, _) if !self.has_holes() && !matches!(measure, Measure::Lost(_)) => Some(
                "Some of the time is unknown, such as that before a task's first event, and could break this rule. Leave it out with --from.".into(),
            ),
            (Verdict::Undecided, _) => {
                Some("What is missing from the trace could break this rule.".into())
            }
            (Verdict::MatchesNothing, Some(how)) if !matches!(measure, Measure::Lost(_)) => Some(
                format!("Check the rule's vm, vcpu, cpu and reason. If the events are off, {how}."),
            ),
            (Verdict::MatchesNothing, _) => {
                Some("The trace has no events that could show this.".into())
            }
            _ => None,
        }
    }
}
