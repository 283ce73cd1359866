//! Rules for periodic work: `max(response_time) < 2ms` and `max(jitter) < 50us`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hvtrace_engine::{
    Duration, Fact, Machine, Moment, Observer, Period, Sleep, StateSpan, TaskId, VirqStep,
};
use hvtrace_model::{RunState, Selector};

use super::evidence::{MOMENTS, Watch};
use super::judge::Judge;
use super::outcome::{self, Outcome, Unit, Verdict};
use super::requirement::{Measure, Relation};
use super::rules::Rule;
use super::scope::Scope;
use crate::periods::Cycles;
use crate::{Histogram, Who};

const MISSING: &str = "What is missing from the trace could break this rule.";

/// One task's response times, measured against one rule.
#[derive(Default)]
struct Responses {
    all: Histogram,
    over: u64,
    worst: Vec<Period>,
}

#[derive(Default)]
struct Work {
    /// When its last sleep ended, unless it sleeps again.
    woken: Option<Moment>,
    /// Where it ran last, by the end of the window.
    lane: Option<usize>,
    cycles: Cycles,
    /// By the index of the rule.
    responses: BTreeMap<usize, Responses>,
}

/// Follows the work of each task, if any rule is about that.
pub(super) struct Deadlines {
    window: Period,
    is_wanted: bool,
    /// The index and the limit of each rule on response times.
    limits: Vec<(usize, Relation, Duration)>,
    tasks: BTreeMap<TaskId, Work>,
}

impl Deadlines {
    pub fn new(selector: &Selector, rules: &[Rule], watches: &[Watch]) -> Self {
        let mut limits = Vec::new();
        let mut is_wanted = false;
        for (index, (rule, watch)) in rules.iter().zip(watches).enumerate() {
            match (rule.require.measure, watch.limit) {
                (Measure::ResponseTime(..), Some((relation, limit))) => {
                    limits.push((index, relation, limit))
                }
                (Measure::Jitter(_), _) => {}
                _ => continue,
            }
            is_wanted = true;
        }
        Self { window: selector.window.into(), is_wanted, limits, tasks: BTreeMap::new() }
    }

    pub fn limits_response_times(&self) -> bool {
        !self.limits.is_empty()
    }

    /// Takes the work that the end of the trace cut short.
    pub fn finish(&mut self, machine: &Machine) {
        let ids: Vec<_> =
            self.tasks.keys().copied().filter(|&id| !machine.task(id).ended).collect();
        for id in ids {
            self.end_work(id, machine.now(), false);
        }
    }

    fn take_span(&mut self, span: &StateSpan) {
        let work = self.tasks.entry(span.task).or_default();
        if span.period.start < self.window.end {
            work.lane = span.lane.or(work.lane);
        }
        if self.window.contains(span.period.end) {
            work.cycles.take_span(span);
        }
        if span.sleep == Some(Sleep::Chosen) {
            self.end_work(span.task, span.period.start, true);
            let wakes = matches!(span.after, RunState::Runnable | RunState::Running);
            self.tasks.entry(span.task).or_default().woken = wakes.then_some(span.period.end);
        } else if span.state == RunState::Unknown && !span.period.is_empty() {
            self.end_work(span.task, span.period.start, false);
        }
    }

    /// Work that is not finished counts only against the limits that it has broken already.
    fn end_work(&mut self, id: TaskId, end: Moment, is_finished: bool) {
        let work = self.tasks.entry(id).or_default();
        let Some(period) = work.woken.take().map(|woken| woken.until(end)) else { return };
        if !period.touches(self.window) {
            return;
        }
        for &(rule, relation, limit) in &self.limits {
            let responses = work.responses.entry(rule).or_default();
            let is_late = !relation.holds(period.length(), limit);
            if is_finished || is_late {
                responses.all.record(period.length().ticks());
            }
            if is_late {
                responses.over += 1;
                responses.worst.push(period);
                responses.worst.sort_by_key(|period| Reverse(period.length()));
                responses.worst.truncate(MOMENTS);
            }
        }
    }
}

impl Observer for Deadlines {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::State(span) if self.is_wanted => self.take_span(span),
            Fact::Virq(virq) if self.is_wanted && self.window.contains(virq.time) => {
                if let VirqStep::Delivered(_) = virq.step {
                    self.tasks
                        .entry(virq.task)
                        .or_default()
                        .cycles
                        .take_delivery(virq.code, virq.time);
                }
            }
            _ => {}
        }
    }
}

impl Judge<'_> {
    /// The work of the tasks that a rule is about.
    fn work<'d>(
        &self,
        rule: &Rule,
        watch: &Watch,
        deadlines: &'d Deadlines,
    ) -> Vec<(TaskId, &'d Work)> {
        let scope = Scope::new(self.trace, self.selector, self.machine, self.evidence, rule, watch);
        let tasks = deadlines.tasks.iter().map(|(&id, work)| (id, work));
        tasks
            .filter(|(id, work)| scope.counts_time_of(*id) && scope.takes_lane(work.lane))
            .collect()
    }

    fn moment_of(&self, id: TaskId, start: Moment, duration: Duration) -> outcome::Moment {
        let who = Who::of(self.machine, Some(id));
        outcome::Moment { who, start: start.ticks(), duration: duration.ticks() }
    }

    /// Judges rule number `index`, which limits this percentile.
    pub fn response_time(
        &self,
        rule: &Rule,
        deadlines: &Deadlines,
        index: usize,
        millionths: u64,
    ) -> Outcome {
        let mut outcome = unmatched(rule);
        let mut all = Histogram::default();
        for (id, work) in self.work(rule, &self.evidence.watches[index], deadlines) {
            let Some(responses) = work.responses.get(&index) else { continue };
            all.merge(&responses.all);
            outcome.over += responses.over;
            let moment = |period: &Period| self.moment_of(id, period.start, period.length());
            outcome.moments.extend(responses.worst.iter().map(moment));
        }
        outcome.samples = all.count();
        if outcome.samples == 0 {
            let note = "No task here is seen to wake and to sleep again. Check the rule's vm and vcpu, \
                        and log its sleeps.";
            return Outcome { note: Some(note.into()), ..outcome };
        }
        outcome.value = Some(all.percentile(millionths as f64 / 1e6) as f64);
        let rank = (u128::from(outcome.samples) * u128::from(millionths)).div_ceil(1_000_000);
        let holds = u128::from(outcome.samples - outcome.over) >= rank;
        conclude(outcome, holds, self.has_holes().then_some(MISSING))
    }

    pub fn jitter(&self, rule: &Rule, watch: &Watch, deadlines: &Deadlines) -> Outcome {
        let mut outcome = unmatched(rule);
        let mut doubt = self.has_holes().then_some(MISSING);
        let Some((relation, limit)) = watch.limit else { return outcome };
        let end = self.machine.period_in(self.selector.window).end;
        for (id, work) in self.work(rule, watch, deadlines) {
            let Some(found) = work.cycles.find() else {
                // A task that the rule names must not pass by having lost its rhythm altogether.
                if !rule.vm.is_all() && work.cycles.has_many() {
                    doubt = Some(
                        "One of its tasks works at no steady rate. Choose the others with vcpu.",
                    );
                }
                continue;
            };
            let (interval, jitter) = found.worst();
            outcome.samples += found.cycles();
            outcome.value = Some(outcome.value.unwrap_or(0.0).max(jitter.ticks() as f64));
            if !relation.holds(jitter, limit) {
                outcome.over += 1;
                outcome.moments.push(self.moment_of(
                    id,
                    interval.start,
                    Duration::of(interval.ticks),
                ));
            }
            let overdue = found.last_start.map(|last| end - (last + Duration::of(found.period)));
            if overdue.is_some_and(|overdue| overdue > limit) && !self.machine.task(id).ended {
                doubt = Some(
                    "A cycle was overdue when the trace ended. If it was meant to stop, use --until.",
                );
            }
        }
        if outcome.samples == 0 {
            let note =
                "No task here works at a steady rate. `hvtrace summary` lists those that do.";
            return Outcome { note: Some(note.into()), ..outcome };
        }
        let holds = outcome.over == 0;
        conclude(outcome, holds, doubt)
    }
}

fn unmatched(rule: &Rule) -> Outcome {
    Outcome {
        name: rule.name.clone().unwrap_or_else(|| rule.require.text.clone()),
        require: rule.require.text.clone(),
        verdict: Verdict::MatchesNothing,
        value: None,
        unit: Unit::Ticks,
        samples: 0,
        over: 0,
        note: None,
        moments: Vec::new(),
    }
}

/// `doubt` is why a rule that holds for all that was seen may yet be broken.
fn conclude(mut outcome: Outcome, holds: bool, doubt: Option<&str>) -> Outcome {
    outcome.moments.sort_by_key(|moment| Reverse(moment.duration));
    outcome.moments.truncate(if holds { 0 } else { MOMENTS });
    outcome.note = doubt.filter(|_| holds).map(String::from);
    outcome.verdict = match (holds, doubt) {
        (false, _) => Verdict::Failed,
        (true, Some(_)) => Verdict::Undecided,
        (true, None) => Verdict::Passed,
    };
    outcome
}
