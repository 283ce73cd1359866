//! Gives each rule its verdict.

use std::collections::BTreeSet;

use hvtrace_model::{Selector, Tally, Ticks, Topic, Totals, Trace, glob_matches};

use super::evidence::{Evidence, MOMENTS, Seen, Watch};
use super::requirement::{Measure, Relation};
use super::scope::Portion;
use super::{Moment, Outcome, Rule, Unit, Verdict};
use crate::why::Who;
use crate::{Delay, DelayKind, Machine};
use hvtrace_engine::TaskId;

pub(super) struct Judge<'a> {
    pub trace: &'a Trace,
    pub selector: &'a Selector,
    pub machine: &'a Machine,
    pub totals: &'a Totals,
    pub totals_in_window: &'a Totals,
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
            Measure::Count(_, limit) => (Unit::Count, self.count(rule, watch, &seen, 1.0, limit)),
            Measure::Rate(_, limit) => {
                let seconds =
                    self.trace.clock.seconds(self.span()).filter(|&seconds| seconds > 0.0);
                (
                    Unit::PerSecond,
                    seconds.and_then(|seconds| self.count(rule, watch, &seen, seconds, limit)),
                )
            }
            Measure::StateShare(state, limit) => (
                Unit::Share,
                self.share(require.relation, &self.state_portions(rule, watch, state), limit),
            ),
            Measure::CpuShare(usage, limit) => (
                Unit::Share,
                self.share(require.relation, &self.cpu_portions(rule, watch, usage), limit),
            ),
            Measure::Lost(limit) => (Unit::Count, self.lost(require.relation, watch, limit)),
        };
        let measured = measured.filter(|_| self.has_subject(rule, watch));
        let verdict = measured.map_or(Verdict::MatchesNothing, |measured| measured.1);
        let moments = match verdict {
            Verdict::Failed => &seen.worst[..],
            Verdict::Undecided => &seen.open[..seen.open.len().min(MOMENTS)],
            _ => &[],
        };
        let moment = |delay: &Delay| Moment {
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
            note: self.note(verdict, rule, &seen),
            moments: moments.iter().map(moment).collect(),
        }
    }

    fn span(&self) -> Ticks {
        let span = self.selector.window.clip(self.machine.start()..self.machine.now());
        span.end - span.start
    }

    fn has_holes(&self) -> bool {
        self.evidence.has_gap || self.machine.contradictions() > 0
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
                sum.open.extend(&seen.open);
                sum.longest_ended = sum.longest_ended.max(seen.longest_ended);
            }
        }
        // Every trace ends in the middle of some ordinary waits. Only one that stands out is in doubt.
        let least = watch.limit.map_or(Ticks::MAX, |(_, limit)| limit.min(self.span()) / 10);
        let least = least.max(sum.longest_ended.saturating_mul(2));
        sum.open.retain(|delay| delay.duration > least);
        sum.open.sort_by_key(|delay| delay.start);
        sum
    }

    fn duration(&self, rule: &Rule, watch: &Watch, seen: &Seen) -> Option<(f64, Verdict)> {
        let (count, (relation, limit)) =
            (Some(seen.all.count()).filter(|&count| count > 0)?, watch.limit?);
        let open = seen.open.len() as u64;
        let (value, holds, is_sure) = match rule.require.measure {
            Measure::Percentile(_, millionths, _) => {
                let rank = (u128::from(count) * u128::from(millionths)).div_ceil(1_000_000);
                (
                    seen.all.percentile(millionths as f64 / 1e6) as f64,
                    u128::from(count - seen.over) >= rank,
                    u128::from(count - seen.over - open) >= rank,
                )
            }
            _ => {
                let holds = relation
                    .holds(u128::from(seen.all.total()), u128::from(limit) * u128::from(count));
                (seen.all.total() as f64 / count as f64, holds, open == 0)
            }
        };
        let verdict =
            if self.has_holes() || !is_sure { Verdict::Undecided } else { Verdict::Passed };
        Some((value, if holds { verdict } else { Verdict::Failed }))
    }

    fn count(
        &self,
        rule: &Rule,
        watch: &Watch,
        seen: &Seen,
        divisor: f64,
        limit: f64,
    ) -> Option<(f64, Verdict)> {
        let least = seen.all.count() as f64 / divisor;
        let most = if self.has_holes() { f64::INFINITY } else { least };
        (least > 0.0 || self.would_show(rule, watch, watch.kind?))
            .then(|| (least, between(rule.require.relation, least, most, limit)))
    }

    /// Unknown time might all have been the state in question.
    fn share(
        &self,
        relation: Relation,
        portions: &[Portion],
        limit: f64,
    ) -> Option<(f64, Verdict)> {
        let whole = self.span() as f64 * portions.len() as f64;
        let known: f64 = portions.iter().map(|it| it.known as f64).sum();
        let measured: f64 = portions.iter().map(|it| it.measured as f64).sum();
        let (least, most) = (measured / whole, (measured + whole - known) / whole);
        (known > 0.0).then(|| (least, between(relation, least, most, limit)))
    }

    /// Losses from before the trace began do not count.
    fn lost(&self, relation: Relation, watch: &Watch, limit: f64) -> Option<(f64, Verdict)> {
        let origins = self.trace.origins();
        let tracks = |totals: &Totals| -> Vec<Tally> {
            let tracks = totals.tracks.iter().zip(&origins);
            tracks.filter(|(_, origin)| watch.lanes[origin.lane]).map(|it| *it.0).collect()
        };
        let counted =
            |tally: &Tally| tally.lost.saturating_sub(tally.lost_before).max(tally.gaps) as f64;
        let inside = tracks(self.totals_in_window);
        // A loss that is logged outside the window may reach into it.
        let near = tracks(if self.evidence.has_gap { self.totals } else { self.totals_in_window });
        let least: f64 = inside.iter().map(counted).sum();
        let is_open = near.iter().any(|tally| tally.gaps > 0 && tally.unsized_losses > 0);
        let most = if is_open { f64::INFINITY } else { near.iter().map(counted).sum() };
        (least > 0.0 || inside.iter().any(|tally| tally.events > 0))
            .then(|| (least, between(relation, least, most, limit)))
    }

    fn note(&self, verdict: Verdict, rule: &Rule, seen: &Seen) -> Option<String> {
        let absent = self.absent_vms(rule).join(" or ");
        let absent =
            (!absent.is_empty()).then(|| format!("The trace has no VM or process {absent}."));
        let is_explained = absent.is_some() && verdict == Verdict::MatchesNothing;
        let advice = self.advice(verdict, rule.require.measure, seen).filter(|_| !is_explained);
        advice.into_iter().chain(absent).reduce(|advice, absent| format!("{advice} {absent}"))
    }

    fn advice(&self, verdict: Verdict, measure: Measure, seen: &Seen) -> Option<String> {
        let topic = measure.delay_kind().map_or(Topic::Scheduling, DelayKind::topic);
        match (verdict, self.trace.how_to_enable(topic)) {
            (Verdict::Undecided, _) if !seen.open.is_empty() => {
                Some("An unusually long delay had not ended when the trace did, and could break this rule.".into())
            }
            (Verdict::MatchesNothing, _) if self.span() == 0 && !self.selector.window.is_all() => {
                Some("--from and --until select none of the trace.".into())
            }
            (Verdict::Passed | Verdict::Failed, _) if measure.is_of_no_task() && !self.selector.vms.is_all() => {
                Some("This belongs to no VM, so --vm does not narrow it.".into())
            }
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
