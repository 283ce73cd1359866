//! Gives each rule its verdict.

use hvtrace_engine::{Delay, DelayKind, Duration, Machine};
use hvtrace_model::{ConditionKind, Selector, Tally, Topic, Totals, Trace};

use super::evidence::{Evidence, MOMENTS, Watch};
use super::outcome::{Moment, Outcome, Unit, Verdict};
use super::requirement::{Measure, Relation};
use super::rules::Rule;
use super::scope::{Delays, Portion, Scope};
use crate::Who;

pub(super) struct Judge<'a> {
    pub trace: &'a Trace,
    pub selector: &'a Selector,
    pub machine: &'a Machine,
    pub totals: &'a Totals,
    pub totals_in_window: &'a Totals,
    pub evidence: &'a Evidence,
}

/// What was measured, and how that stands against the limit.
#[derive(Clone, Copy)]
struct Measured {
    value: f64,
    verdict: Verdict,
}

/// Judges a value that is somewhere from `least` to `most`.
fn between(relation: Relation, least: f64, most: f64, limit: f64) -> Measured {
    let verdict = match (relation.holds(least, limit), relation.holds(most, limit)) {
        (true, true) => Verdict::Passed,
        (false, false) if !(least < limit && limit < most) => Verdict::Failed,
        _ => Verdict::Undecided,
    };
    Measured { value: least, verdict }
}

impl Judge<'_> {
    pub fn rule(&self, rule: &Rule, watch: &Watch) -> Outcome {
        let scope = Scope::new(self.trace, self.selector, self.machine, self.evidence, rule, watch);
        let mut delays = scope.delays();
        self.keep_unusual_open_delays(&mut delays, watch);
        let (unit, measured) = self.measure(rule, watch, &scope, &delays);
        let measured = measured.filter(|_| scope.has_subject());
        let verdict = measured.map_or(Verdict::MatchesNothing, |measured| measured.verdict);
        let moments = match verdict {
            Verdict::Failed => &delays.proven.worst,
            Verdict::Undecided if delays.unproven.over > 0 => &delays.unproven.worst,
            Verdict::Undecided => &delays.proven.open,
            Verdict::Passed | Verdict::MatchesNothing => &Vec::new(),
        };
        Outcome {
            name: rule.name().into(),
            require: rule.require.text.clone(),
            verdict,
            value: measured.map(|measured| measured.value),
            unit,
            samples: delays.count(),
            over: delays.proven.over + delays.unproven.over,
            note: self.note(verdict, rule.require.measure, &scope, &delays),
            moments: moments.iter().take(MOMENTS).map(|delay| self.moment(delay)).collect(),
        }
    }

    fn measure(
        &self,
        rule: &Rule,
        watch: &Watch,
        scope: &Scope<'_>,
        delays: &Delays,
    ) -> (Unit, Option<Measured>) {
        let measure = rule.require.measure;
        let relation = rule.require.relation;
        let count = |kind, divisor: f64, limit| {
            let least = delays.count() as f64 / divisor;
            let most = if self.may_miss(measure) { f64::INFINITY } else { least };
            (least > 0.0 || scope.would_show(kind)).then(|| between(relation, least, most, limit))
        };
        match measure {
            Measure::Percentile(..) | Measure::Mean(..) => {
                (Unit::Ticks, self.duration(measure, watch, delays))
            }
            Measure::Count(kind, limit) => (Unit::Count, count(kind, 1.0, limit)),
            Measure::Rate(kind, limit) => {
                let seconds = self.trace.clock.seconds(self.span().ticks()).filter(|&it| it > 0.0);
                (Unit::PerSecond, seconds.and_then(|seconds| count(kind, seconds, limit)))
            }
            Measure::StateShare(state, limit) => {
                (Unit::Share, self.share(rule, &scope.state_portions(state), limit))
            }
            Measure::ConditionShare(kind, limit) => {
                (Unit::Share, self.share(rule, &scope.condition_portions(kind), limit))
            }
            Measure::CpuShare(usage, limit) => {
                (Unit::Share, self.share(rule, &scope.cpu_portions(usage), limit))
            }
            Measure::Lost(limit) => (Unit::Count, self.lost(relation, watch, limit)),
            Measure::ResponseTime(..) | Measure::Jitter(_) => {
                unreachable!("deadlines.rs judges these")
            }
        }
    }

    fn moment(&self, delay: &Delay) -> Moment {
        Moment {
            who: Who::of(self.machine, Some(delay.task)),
            start: delay.period.start.ticks(),
            duration: delay.duration.ticks(),
        }
    }

    fn span(&self) -> Duration {
        self.machine.period_in(self.selector.window).length()
    }

    pub(super) fn has_holes(&self) -> bool {
        self.evidence.has_gap
            || self.machine.contradictions() > 0
            || self.machine.systems().any(|(_, system)| system.lacks_cpus())
    }

    /// Whether the trace may lack some of what a rule measures.
    fn may_miss(&self, measure: Measure) -> bool {
        self.has_holes() || self.missing_topic(measure).is_some()
    }

    /// Whether the trace opens with time in which some CPU's ring had been overwritten, and that is
    /// long enough to hide a delay near the rule's limit.
    fn could_hide_in_opening(&self, watch: &Watch) -> bool {
        let Some((_, limit)) = watch.limit else { return false };
        let window = self.machine.period_in(self.selector.window);
        let mut ends = self.machine.systems().map(|(_, system)| system.overwritten_until());
        ends.any(|end| end.min(window.end) - window.start > limit / 10)
    }

    /// Events that a source has, that the measure needs to be whole, and that were not recorded.
    fn missing_topic(&self, measure: Measure) -> Option<Topic> {
        let needed: &[Topic] = match (measure, measure.delay_kind()) {
            (_, Some(DelayKind::LongExit | DelayKind::InterruptLatency))
                if self.machine.lacks_entries() =>
            {
                return Some(Topic::Exits);
            }
            (Measure::ConditionShare(ConditionKind::Throttled, _), _) => &[Topic::Throttling],
            (_, Some(DelayKind::WakeLatency)) => &[Topic::Wakeups, Topic::Scheduling],
            (_, Some(DelayKind::Preempted | DelayKind::BlockedInHost | DelayKind::Paused)) => {
                &[Topic::Scheduling]
            }
            (_, Some(DelayKind::IoLatency)) => &[Topic::BlockRequests, Topic::Scheduling],
            (_, Some(DelayKind::PageWait)) => &[Topic::Memory, Topic::Scheduling],
            _ => &[],
        };
        let is_missing = |topic: &Topic| {
            self.trace.how_to_enable(*topic).is_some() && !self.machine.records(*topic)
        };
        needed.iter().copied().find(is_missing)
    }

    /// Every trace ends in the middle of some ordinary waits. Only one that stands out is in doubt.
    fn keep_unusual_open_delays(&self, delays: &mut Delays, watch: &Watch) {
        let near_limit =
            watch.limit.map_or(Duration::MAX, |(_, limit)| limit.min(self.span()) / 10);
        let longest_ended = delays.proven.longest_ended.max(delays.unproven.longest_ended);
        let least = near_limit.max(longest_ended * 2);
        let open = &mut delays.proven.open;
        open.append(&mut delays.unproven.open);
        open.retain(|delay| delay.duration > least);
        open.sort_by_key(|delay| delay.period.start);
    }

    fn duration(&self, measure: Measure, watch: &Watch, delays: &Delays) -> Option<Measured> {
        let Delays { proven, unproven, .. } = delays;
        let count = Some(delays.count()).filter(|&count| count > 0)?;
        let (relation, limit) = watch.limit?;
        let mut all = proven.all.clone();
        all.merge(&unproven.all);
        let open = proven.open.len() as u64;

        let (value, may_hold, must_hold) = if let Measure::Percentile(_, millionths, _) = measure {
            let rank = (u128::from(count) * u128::from(millionths)).div_ceil(1_000_000);
            let holds_with = |over: u64| u128::from(count.saturating_sub(over)) >= rank;
            let value = all.percentile(millionths as f64 / 1e6) as f64;
            (value, holds_with(proven.over), holds_with(proven.over + unproven.over + open))
        } else {
            let allowed = u128::from(limit.ticks()) * u128::from(count);
            let holds_with = |total: u64| relation.holds(u128::from(total), allowed);
            let value = all.total() as f64 / count as f64;
            (value, holds_with(proven.all.total()), holds_with(all.total()) && open == 0)
        };
        let may_miss = self.may_miss(measure) || self.could_hide_in_opening(watch);
        let verdict = match (may_hold, must_hold && !may_miss) {
            (false, _) => Verdict::Failed,
            (true, true) => Verdict::Passed,
            (true, false) => Verdict::Undecided,
        };
        Some(Measured { value, verdict })
    }

    /// Unknown time might all have been the state in question.
    fn share(&self, rule: &Rule, portions: &[Portion], limit: f64) -> Option<Measured> {
        let whole = self.span().ticks() as f64 * portions.len() as f64;
        let known: f64 = portions.iter().map(|it| it.known.ticks() as f64).sum();
        let measured: f64 = portions.iter().map(|it| it.measured.ticks() as f64).sum();
        let most = match self.missing_topic(rule.require.measure) {
            Some(_) => 1.0,
            None => (measured + whole - known) / whole,
        };
        (known > 0.0).then(|| between(rule.require.relation, measured / whole, most, limit))
    }

    /// Losses from before the trace began do not count.
    fn lost(&self, relation: Relation, watch: &Watch, limit: f64) -> Option<Measured> {
        let inside = self.tallies(self.totals_in_window, watch);
        // A loss that is logged outside the window may reach into it.
        let near = self.tallies(
            if self.evidence.has_gap { self.totals } else { self.totals_in_window },
            watch,
        );
        let least: f64 = inside.iter().map(lost_events).sum();
        let is_unbounded = near.iter().any(|tally| tally.gaps > 0 && tally.unsized_losses > 0);
        let most = if is_unbounded { f64::INFINITY } else { near.iter().map(lost_events).sum() };
        let has_events = inside.iter().any(|tally| tally.events > 0);
        (least > 0.0 || has_events).then(|| between(relation, least, most, limit))
    }

    /// Those of the rule's CPUs.
    fn tallies(&self, totals: &Totals, watch: &Watch) -> Vec<Tally> {
        let tracks = totals.tracks.iter().zip(self.trace.origins());
        tracks.filter(|(_, origin)| watch.lanes[origin.lane]).map(|(&tally, _)| tally).collect()
    }

    fn note(
        &self,
        verdict: Verdict,
        measure: Measure,
        scope: &Scope<'_>,
        delays: &Delays,
    ) -> Option<String> {
        let absent = scope.absent_vms();
        if absent.is_empty() {
            return self.advice(verdict, measure, delays);
        }
        let absent = format!("The trace has no VM or process {}.", absent.join(" or "));
        match self.advice(verdict, measure, delays).filter(|_| verdict != Verdict::MatchesNothing) {
            Some(advice) => Some(format!("{advice} {absent}")),
            None => Some(absent),
        }
    }

    fn advice(&self, verdict: Verdict, measure: Measure, delays: &Delays) -> Option<String> {
        let is_of_losses = matches!(measure, Measure::Lost(_));
        let topic = measure.delay_kind().map_or(Topic::Scheduling, DelayKind::topic);
        let missing = self.missing_topic(measure).and_then(|topic| self.trace.how_to_enable(topic));
        Some(match (verdict, missing, self.trace.how_to_enable(topic)) {
            (Verdict::Undecided, Some(how), _) => format!("Events that could break this rule were not recorded: {how}."),
            (Verdict::Undecided, ..) if delays.unproven.over > 0 => {
                "The guest may have slept in the exits that break this rule. Log the scheduler's switches to tell.".into()
            }
            (Verdict::Undecided, ..) if !delays.proven.open.is_empty() => {
                "An unusually long delay had not ended when the trace did, and could break this rule.".into()
            }
            (Verdict::Undecided, ..) if !self.has_holes() && !is_of_losses => {
                "Some of the time is unknown, such as that before a task's first event, and could break this rule. Leave it out with --from.".into()
            }
            (Verdict::Undecided, ..) => "What is missing from the trace could break this rule.".into(),
            (Verdict::MatchesNothing, ..) if self.span().is_zero() && !self.selector.window.is_all() => {
                "--from and --until select none of the trace.".into()
            }
            (Verdict::MatchesNothing, _, Some(how)) if !is_of_losses => {
                format!("Check the rule's vm, vcpu, cpu and reason. If the events are off, {how}.")
            }
            (Verdict::MatchesNothing, ..) => "The trace has no events that could show this.".into(),
            (Verdict::Passed | Verdict::Failed, ..) if measure.is_of_no_task() && !self.selector.vms.is_all() => {
                "This belongs to no VM, so --vm does not narrow it.".into()
            }
            (Verdict::Passed | Verdict::Failed, ..) => return None,
        })
    }
}

/// Each gap is at least one event.
fn lost_events(tally: &Tally) -> f64 {
    tally.lost.saturating_sub(tally.lost_before).max(tally.gaps) as f64
}
