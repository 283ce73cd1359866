//! Faults that operators know by name, each with its evidence.

use std::cmp::Reverse;

use hvtrace_engine::{Duration, Proviso, TaskId};
use hvtrace_model::{AddressSpace, CodeClass, Topic};

use super::Reporter;
use super::ranking::Ranking;
use crate::who::Who;
use crate::why::cause::Cause;
use crate::why::ledger::Cases;
use crate::why::placement::is_noisy;
use crate::why::rows::{Pattern, PatternKind};
use crate::why::storms::{Site, Storm, Whereabouts};
use crate::why::words;

/// Patterns that cost less than one part in this many of the time are not mentioned.
const WORTH_MENTION: u64 = 100;
/// Chance can find a busy guest at one address a few times.
const FEWEST_SIGHTINGS: u64 = 8;

impl Reporter<'_> {
    /// Alarms first, then those that name a culprit, then by cost.
    pub(super) fn patterns(&self, ranking: &Ranking) -> Vec<Pattern> {
        let mut all = Vec::new();
        self.find_idle_cpus(&mut all);
        self.find_bad_neighbours(ranking, &mut all);
        self.find_interrupt_storms(&mut all);
        self.find_exit_storms(&mut all);
        self.find_inversions(&mut all);
        self.find_preempted_wakers(&mut all);
        self.find_stuck_guests(&mut all);
        all.retain(|pattern| self.is_worth_mention(pattern));
        all.sort_by_key(|it| Reverse((it.alarm, it.culprit.is_some(), it.ticks)));
        for pattern in &mut all {
            pattern.text = words::pattern(pattern, self.names.scale(self.duration));
        }
        all
    }

    fn is_worth_mention(&self, pattern: &Pattern) -> bool {
        let cost = Duration::of(pattern.ticks);
        let extent = pattern.span.unwrap_or(pattern.ticks);
        pattern.alarm
            || pattern.kind == PatternKind::PreemptedWaker
            || (pattern.kind == PatternKind::PriorityInversion && !self.is_short(cost * 10))
            || extent >= (self.duration.ticks() / WORTH_MENTION).max(1)
    }

    fn is_large(&self, time: Duration) -> bool {
        time.ticks() as f64 >= self.gathered.question.pattern_share * self.duration.ticks() as f64
    }

    fn is_short(&self, time: Duration) -> bool {
        self.gathered.threshold.is_some_and(|threshold| time < threshold)
    }

    fn pattern(&self, kind: PatternKind, task: Option<TaskId>, cost: Duration) -> Pattern {
        Pattern {
            kind,
            // In a very short trace, one ordinary wait is a large share.
            alarm: self.is_large(cost) && !self.is_short(cost),
            who: Who::of(self.machine, task),
            culprit: None,
            via: Vec::new(),
            cpu: None,
            ticks: cost.ticks(),
            count: None,
            span: None,
            start: None,
            worst: None,
            text: String::new(),
        }
    }

    fn pattern_of_cases(&self, kind: PatternKind, task: TaskId, cases: &Cases) -> Pattern {
        Pattern {
            count: Some(cases.count),
            start: Some(cases.worst.start.ticks()),
            worst: Some(cases.worst.ticks()),
            ..self.pattern(kind, Some(task), cases.total)
        }
    }

    fn pattern_of_storm(
        &self,
        kind: PatternKind,
        task: Option<TaskId>,
        culprit: String,
        storm: &Storm,
    ) -> Pattern {
        Pattern {
            alarm: self.is_large(storm.span),
            culprit: Some(culprit),
            count: Some(storm.count),
            span: Some(storm.span.min(self.duration).ticks()),
            start: Some(storm.start.ticks()),
            ..self.pattern(kind, task, storm.busy.min(self.duration))
        }
    }

    fn find_idle_cpus(&self, all: &mut Vec<Pattern>) {
        for (&task, cases) in self.gathered.placement.beside_idle() {
            if self.is_ranked(task) && self.machine.upholds(task, Some(Proviso::CpusTraced)) {
                all.push(self.pattern_of_cases(PatternKind::IdleCpu, task, cases));
            }
        }
    }

    fn find_bad_neighbours(&self, ranking: &Ranking, all: &mut Vec<Pattern>) {
        let machine = self.machine;
        let vm_of = |task| machine.task(task).group().filter(|_| machine.is_vcpu(task));
        for (pair, cost) in ranking.totals() {
            let Cause::Task(other) = pair.cause else { continue };
            let may_be_mentioned = self.is_large(cost) || cost >= self.duration / WORTH_MENTION;
            // A guest's thread waits behind a host's task only because its vCPU does.
            if !may_be_mentioned || machine.task(other).system != machine.task(pair.victim).system {
                continue;
            }
            // A task that uses up its quota would gain nothing from the time that others took.
            if ranking.throttled(pair.victim) > cost {
                continue;
            }
            let is_sibling = other != pair.victim
                && vm_of(other).is_some()
                && vm_of(other) == vm_of(pair.victim);
            let kind = if is_sibling {
                PatternKind::StackedVcpus
            } else if is_noisy(machine, other, pair.victim) {
                PatternKind::NoisyNeighbour
            } else {
                continue;
            };
            all.push(Pattern {
                culprit: Some(machine.label(other)),
                worst: ranking.cases(pair).map(|cases| cases.worst.ticks()),
                ..self.pattern(kind, Some(pair.victim), cost)
            });
        }
    }

    fn find_interrupt_storms(&self, all: &mut Vec<Pattern>) {
        let lanes = self.trace.lanes();
        for (&(lane, irq), storm) in self.gathered.storms.of_irqs() {
            let pattern = self.pattern_of_storm(
                PatternKind::InterruptStorm,
                None,
                self.names.code(irq),
                storm,
            );
            all.push(Pattern { cpu: Some(lanes[lane].cpu), ..pattern });
        }
    }

    fn find_exit_storms(&self, all: &mut Vec<Pattern>) {
        for (&(task, site), storm) in &self.gathered.storms.of_exits() {
            let Some(kind) = self.kind_of_exit_storm(task, site, storm) else { continue };
            let reason = site.reason.map_or("exit".into(), |reason| self.names.code(reason));
            let mut culprit =
                format!("{reason} at {}", self.names.place(site.reason, site.space, site.address));
            if site.pc != 0 {
                culprit += &format!(" from instruction {:#x}", site.pc);
            }
            all.push(self.pattern_of_storm(kind, Some(task), culprit, storm));
        }
    }

    fn kind_of_exit_storm(&self, task: TaskId, site: Site, storm: &Storm) -> Option<PatternKind> {
        if !self.is_ranked(task) {
            return None;
        }
        // Without switches, an exit that looks busy may be a sleep.
        let is_work = self.machine.system_of(task).records(Topic::Scheduling)
            || storm.is_fast(self.trace.clock.hz);
        match (self.machine.class(site.reason), site.space) {
            (Some(CodeClass::Halt), _) => None,
            (_, Some(AddressSpace::Memory)) => Some(PatternKind::FaultLoop),
            // One instruction faults on page after page whenever a guest first fills its memory.
            (Some(CodeClass::MemoryFault), None) => None,
            (None | Some(CodeClass::Hypercall), None) if !is_work => None,
            _ => Some(PatternKind::ExitStorm),
        }
    }

    fn find_inversions(&self, all: &mut Vec<Pattern>) {
        for (inversion, cases) in self.gathered.inversions.iter() {
            let victim = inversion.victim;
            if self.gathered.question.chooses(self.machine, victim)
                && self.machine.upholds(victim, inversion.proviso)
            {
                all.push(Pattern {
                    alarm: self.is_large(cases.total) || self.is_long(cases.worst_part),
                    culprit: Some(self.machine.label(inversion.culprit)),
                    via: inversion.via.iter().map(|&task| self.machine.label(task)).collect(),
                    ..self.pattern_of_cases(PatternKind::PriorityInversion, victim, cases)
                });
            }
        }
    }

    /// The vCPU's own wait is the alarm, so these are remarks.
    fn find_preempted_wakers(&self, all: &mut Vec<Pattern>) {
        for (case, cases) in self.gathered.wakers.preempted() {
            if self.is_long(cases.worst_part)
                && self.is_ranked(case.sleeper)
                && !self.names.is_recorder(case.sleeper)
            {
                all.push(Pattern {
                    alarm: false,
                    culprit: Some(self.machine.label(case.vcpu)),
                    via: vec![self.machine.label(case.waker)],
                    ..self.pattern_of_cases(PatternKind::PreemptedWaker, case.sleeper, cases)
                });
            }
        }
    }

    fn find_stuck_guests(&self, all: &mut Vec<Pattern>) {
        for (task, whereabouts) in self.gathered.storms.whereabouts() {
            if let Whereabouts::OneAddress { pc: pc @ 1.., reason, exits } = whereabouts
                && self.machine.class(reason) == Some(CodeClass::Interrupt)
                && exits.count >= FEWEST_SIGHTINGS
                && self.is_ranked(task)
            {
                let place = self.names.place(None, None, pc);
                let pattern =
                    self.pattern_of_storm(PatternKind::OneAddress, Some(task), place, &exits);
                all.push(Pattern { alarm: false, ..pattern });
            }
        }
        for exit in self.gathered.loose_ends {
            if let Some(error) = exit.error.filter(|_| self.is_ranked(exit.task)) {
                all.push(Pattern {
                    alarm: true,
                    culprit: Some(self.names.code(error)),
                    start: Some(exit.period.start.ticks()),
                    ..self.pattern(PatternKind::Stopped, Some(exit.task), exit.period.length())
                });
            }
        }
    }
}
