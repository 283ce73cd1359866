//! Faults that operators know by name, each with its evidence.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use hvtrace_model::{AddressSpace, Lane, RunState, TaskKind, Ticks, Trace};
use serde::Serialize;

use super::cases::WorstCases;
use super::explain::Explanation;
use super::history::Cause;
use super::report::Blame;
use super::storms::{Storm, Storms};
use super::{Who, Why};
use crate::{Delay, Machine};
use hvtrace_engine::{StateSpan, TaskId};

/// Patterns that cost less than one part in this many of the time are not mentioned.
const WORTH_MENTION: u64 = 100;

/// The share of its time that a noisy neighbour sleeps, at most.
const HARDLY_SLEEPS: f64 = 0.05;

/// Which fault a [`Pattern`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PatternKind {
    /// A task that often sleeps waited behind one, of another VM or process, that hardly ever does.
    NoisyNeighbour,
    /// A task waited for a CPU while another CPU was idle.
    IdleCpu,
    /// A vCPU waited for a CPU that another vCPU of its VM held.
    StackedVcpus,
    /// One interrupt came in bursts.
    InterruptStorm,
    /// A vCPU exited from one place over and over, as a polling loop does.
    ExitStorm,
    /// A task waited for one that a less urgent task kept from running.
    PriorityInversion,
}

/// One fault that was found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Pattern {
    pub kind: PatternKind,
    pub alarm: bool,
    /// The task that suffers.
    #[serde(flatten)]
    pub who: Who,
    /// The task, interrupt or exit to blame.
    pub culprit: Option<String>,
    /// The tasks waited for, in an inversion.
    pub via: Vec<String>,
    pub cpu: Option<u32>,
    /// The time that it cost.
    pub ticks: Ticks,
    /// How many waits, interrupts or exits make it up, where they are counted.
    pub count: Option<u64>,
    /// How long a storm lasted.
    pub span: Option<Ticks>,
    /// Where to look: the start of the worst case, or of the storm.
    pub start: Option<Ticks>,
    /// The worst delay. A storm has none, and some need [`super::Question::worst_cases`].
    #[serde(skip)]
    pub worst: Option<Range<Ticks>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Cases {
    count: u64,
    total: Ticks,
    worst: Ticks,
    worst_start: Ticks,
    worst_end: Ticks,
}

impl Cases {
    fn add(&mut self, delay: &Delay, ticks: Ticks) {
        (self.count, self.total) = (self.count + 1, self.total.saturating_add(ticks));
        if ticks > self.worst {
            self.worst = ticks;
            self.worst_start = delay.start;
            self.worst_end = delay.end;
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Patterns {
    pub storms: Storms,
    window: Range<Ticks>,
    /// For each physical lane, whether it is idle.
    idle: Vec<Option<bool>>,
    idle_lanes: usize,
    /// The time in which any CPU was idle, up to `counted_until`.
    any_idle: Ticks,
    counted_until: Ticks,
    /// For each task, `any_idle` when its wait began; once that has ended, how much it grew.
    waits: HashMap<TaskId, (Ticks, Ticks)>,
    beside_idle: BTreeMap<TaskId, Cases>,
    /// For each task, the time that it slept and the time that it had or wanted a CPU.
    appetites: Vec<(Ticks, Ticks)>,
    /// By victim, culprit, and the tasks between.
    inversions: BTreeMap<(TaskId, TaskId, Vec<TaskId>), Cases>,
}

impl Patterns {
    pub fn new(lanes: &[Lane], hz: Option<u64>, window: Range<Ticks>) -> Self {
        Self {
            storms: Storms::new(hz),
            idle: lanes.iter().map(|lane| lane.physical.then_some(false)).collect(),
            idle_lanes: 0,
            any_idle: 0,
            counted_until: window.start,
            window,
            waits: HashMap::default(),
            beside_idle: BTreeMap::new(),
            appetites: Vec::new(),
            inversions: BTreeMap::new(),
        }
    }

    fn idle_until(&mut self, now: Ticks) -> Ticks {
        let before = self.counted_until;
        self.counted_until = before.max(now.min(self.window.end));
        self.any_idle += if self.idle_lanes > 0 { self.counted_until - before } else { 0 };
        self.any_idle
    }

    pub fn holder_changed(&mut self, machine: &Machine, lane: usize) {
        self.idle_until(machine.now());
        let is_idle =
            machine.current(lane).is_some_and(|task| machine.task(task).kind == TaskKind::Idle);
        if let Some(was_idle) = &mut self.idle[lane] {
            self.idle_lanes = self.idle_lanes + usize::from(is_idle) - usize::from(*was_idle);
            *was_idle = is_idle;
        }
    }

    #[inline]
    pub fn spent(&mut self, span: &StateSpan) {
        if span.task.index() >= self.appetites.len() {
            self.appetites.resize(span.task.index() + 1, (0, 0));
        }
        let (asleep, awake) = &mut self.appetites[span.task.index()];
        match span.state {
            RunState::Blocked => *asleep += span.end - span.start,
            RunState::Running | RunState::Runnable => *awake += span.end - span.start,
            RunState::Offline | RunState::Unknown => {}
        }
    }

    /// Whether `task` hardly sleeps, and `victim`, which is not of its VM or process, sleeps far more.
    pub fn is_noisy(&self, machine: &Machine, task: TaskId, victim: TaskId) -> bool {
        let [its, theirs] = [task, victim].map(|task| {
            let (asleep, awake) = self.appetites.get(task.index()).copied().unwrap_or_default();
            asleep as f64 / (asleep as f64 + awake as f64)
        });
        let group = |task| machine.group(task).map(|group| group.id);
        its < HARDLY_SLEEPS
            && theirs > 4.0 * its
            && (group(task).is_none() || group(task) != group(victim))
    }

    pub fn runnable_changed(&mut self, span: &StateSpan) {
        let now = self.idle_until(span.end);
        let (began, grew) = self.waits.entry(span.task).or_default();
        if span.state == RunState::Runnable {
            *grew = now - *began;
        }
        *began = now;
    }

    /// `own_idle` is the time that the CPU which it got took to wake up: no fault of placement.
    pub fn waited(&mut self, delay: &Delay, own_idle: Ticks) {
        let idle = self.waits.get(&delay.task).map_or(0, |wait| wait.1.min(delay.duration));
        if idle > own_idle {
            self.beside_idle.entry(delay.task).or_default().add(delay, idle - own_idle);
        }
    }

    pub fn explained(&mut self, machine: &Machine, explanation: &Explanation) {
        let victim = machine.resolve(explanation.delay.task);
        let Some(urgency) = machine.task(victim).priority else { return };
        let mut found = BTreeMap::<_, Ticks>::new();
        for (part, ticks) in explanation.parts.iter().filter(|(part, _)| !part.via.is_empty()) {
            if let Some(other) = part.cause.task().map(|task| machine.resolve(task))
                && !part.via.contains(&other)
                && machine.task(other).kind != TaskKind::Idle
                && machine.task(other).priority.is_some_and(|priority| priority < urgency)
            {
                *found.entry((victim, other, part.via.clone())).or_default() += ticks;
            }
        }
        for (key, ticks) in found {
            self.inversions.entry(key).or_default().add(&explanation.delay, ticks);
        }
    }
}

impl Why {
    /// Alarms first, then those that name a culprit, then by cost.
    pub(super) fn patterns(
        &self,
        trace: &Trace,
        machine: &Machine,
        duration: Ticks,
        blame: &Blame,
        worst_cases: &WorstCases,
        shown: impl Fn(TaskId) -> bool,
    ) -> Vec<Pattern> {
        let is_large = |ticks: Ticks| ticks as f64 >= self.question.pattern_share * duration as f64;
        let is_long =
            |ticks: Ticks| self.question.threshold.is_some_and(|threshold| ticks >= threshold);
        // In a very short trace, one ordinary wait is a large share.
        let is_short = |ticks: Ticks| self.question.threshold.is_some() && !is_long(ticks);
        let pattern = |kind, task: Option<TaskId>, ticks| Pattern {
            kind,
            alarm: is_large(ticks) && !is_short(ticks),
            who: Who::of(machine, task),
            culprit: None,
            via: Vec::new(),
            cpu: None,
            ticks,
            count: None,
            span: None,
            start: None,
            worst: None,
        };
        let of_cases = |kind, task, cases: &Cases| Pattern {
            count: Some(cases.count),
            start: Some(cases.worst_start),
            worst: Some(cases.worst_start..cases.worst_end),
            ..pattern(kind, Some(task), cases.total)
        };
        let of_storm = |kind, task, culprit, storm: &Storm| Pattern {
            alarm: is_large(storm.span),
            culprit: Some(culprit),
            count: Some(storm.count),
            span: Some(storm.span.min(duration)),
            start: Some(storm.start),
            ..pattern(kind, task, storm.busy.min(duration))
        };
        let name = |code| machine.code_name(trace.sources(), code).name;
        let (found, lanes, mut all) = (&self.patterns, trace.lanes(), Vec::new());

        for (&task, cases) in found.beside_idle.iter().filter(|(task, _)| shown(**task)) {
            all.push(of_cases(PatternKind::IdleCpu, task, cases));
        }
        let vm = |task| {
            let is_vcpu = machine.task(task).kind == TaskKind::Vcpu;
            machine.group(task).filter(|_| is_vcpu).map(|group| group.id)
        };
        let may_stay = |ticks| is_large(ticks) || ticks >= duration / WORTH_MENTION;
        for (&(victim, cause), &ticks) in blame.iter().filter(|pair| may_stay(*pair.1)) {
            let Cause::Task(other) = cause else { continue };
            let kind = if other != victim && vm(victim).is_some() && vm(victim) == vm(other) {
                PatternKind::StackedVcpus
            } else if found.is_noisy(machine, other, victim) {
                PatternKind::NoisyNeighbour
            } else {
                continue;
            };
            let culprit = Some(machine.label(other));
            let worst = worst_cases.get((victim, cause));
            all.push(Pattern { culprit, worst, ..pattern(kind, Some(victim), ticks) });
        }
        for (&(lane, irq), storm) in &found.storms.irqs {
            let cpu = Some(lanes[lane].cpu);
            all.push(Pattern {
                cpu,
                ..of_storm(PatternKind::InterruptStorm, None, name(irq), storm)
            });
        }
        for (&(task, site), storm) in &found.storms.exits {
            if shown(task) && !self.delays.is_halt(site.reason) {
                let reason = site.reason.map_or("exit".into(), name);
                let culprit = format!("{reason} at {}", place(site.space, site.address));
                all.push(of_storm(PatternKind::ExitStorm, Some(task), culprit, storm));
            }
        }
        for ((victim, other, via), cases) in &found.inversions {
            all.push(Pattern {
                alarm: is_large(cases.total) || is_long(cases.worst),
                culprit: Some(machine.label(*other)),
                via: via.iter().map(|&task| machine.label(task)).collect(),
                ..of_cases(PatternKind::PriorityInversion, *victim, cases)
            });
        }
        all.retain(|it| {
            it.alarm
                || (it.kind == PatternKind::PriorityInversion
                    && !is_short(it.ticks.saturating_mul(10)))
                || it.span.unwrap_or(it.ticks) >= (duration / WORTH_MENTION).max(1)
        });
        all.sort_by_key(|it| Reverse((it.alarm, it.culprit.is_some(), it.ticks)));
        all
    }
}

/// `port 0x3f8`; without a space, the address of an instruction.
pub(super) fn place(space: Option<AddressSpace>, address: u64) -> String {
    let noun = match space {
        Some(AddressSpace::Port) => "port",
        Some(AddressSpace::Mmio) => "MMIO",
        Some(AddressSpace::Memory) => "address",
        Some(AddressSpace::Register) => "register",
        None => "instruction",
    };
    format!("{noun} {address:#x}")
}
