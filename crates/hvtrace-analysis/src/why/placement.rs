//! The evidence for faults of placement and priority: who hardly sleeps, who waits beside an idle
//! CPU, and who waits for a task that a less urgent one holds up.

use std::collections::BTreeMap;

use hvtrace_engine::{
    Delay, Duration, Machine, Moment, PerTask, Period, Proviso, StateSpan, TaskId,
};
use hvtrace_model::{Lane, RunState, SystemId};

use super::cause::{Cause, Charge};
use super::explanation::Explanation;
use super::layer::Layer;
use super::ledger::Cases;

/// The share of its time that a noisy neighbour sleeps, at most.
const HARDLY_SLEEPS: f64 = 0.05;
const IDLE_PERIODS_KEPT: usize = 1 << 16;

#[derive(Clone, Copy, Debug, Default)]
struct Appetite {
    asleep: Duration,
    /// The time in which it had or wanted a CPU.
    awake: Duration,
}

/// When any CPU of one system was idle.
#[derive(Clone, Debug, Default)]
struct IdleCpus {
    count: usize,
    since: Moment,
    past: Layer,
}

/// A task that waited for others, which a less urgent one kept from running.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Inversion {
    pub victim: TaskId,
    pub culprit: TaskId,
    pub via: Vec<TaskId>,
    pub proviso: Option<Proviso>,
}

#[derive(Clone, Debug)]
pub(super) struct Placement {
    lanes: Vec<Lane>,
    is_idle: Vec<bool>,
    idle_cpus: BTreeMap<SystemId, IdleCpus>,
    appetites: PerTask<Appetite>,
    beside_idle: BTreeMap<TaskId, Cases>,
    inversions: BTreeMap<Inversion, Cases>,
}

impl Placement {
    pub fn new(lanes: Vec<Lane>) -> Self {
        Self {
            is_idle: vec![false; lanes.len()],
            lanes,
            idle_cpus: BTreeMap::new(),
            appetites: PerTask::default(),
            beside_idle: BTreeMap::new(),
            inversions: BTreeMap::new(),
        }
    }

    pub fn beside_idle(&self) -> &BTreeMap<TaskId, Cases> {
        &self.beside_idle
    }

    pub fn inversions(&self) -> &BTreeMap<Inversion, Cases> {
        &self.inversions
    }

    /// Whether `task` hardly sleeps, and `victim`, which is not of its VM or process, sleeps far more.
    pub fn is_noisy(&self, machine: &Machine, task: TaskId, victim: TaskId) -> bool {
        let owner = machine.owner(task);
        self.share_asleep(task) < HARDLY_SLEEPS
            && self.share_asleep(victim) > 4.0 * self.share_asleep(task)
            && (owner.is_none() || owner != machine.owner(victim))
    }

    fn share_asleep(&self, task: TaskId) -> f64 {
        let Appetite { asleep, awake } = self.appetites.get(task).copied().unwrap_or_default();
        asleep.ticks() as f64 / (asleep + awake).ticks() as f64
    }

    #[inline]
    pub fn add_span(&mut self, span: &StateSpan) {
        let appetite = self.appetites.entry(span.task);
        match span.state {
            RunState::Blocked => appetite.asleep += span.period.length(),
            RunState::Running | RunState::Runnable => appetite.awake += span.period.length(),
            RunState::Offline | RunState::Unknown => {}
        }
    }

    /// The holder of `lane` may have changed.
    #[inline]
    pub fn look_at_lane(&mut self, machine: &Machine, lane: usize) {
        let is_idle = machine.current(lane).is_some_and(|task| machine.is_idle(task));
        if is_idle == self.is_idle[lane] || !self.lanes[lane].physical {
            return;
        }
        self.is_idle[lane] = is_idle;
        let cpus = self.idle_cpus.entry(self.lanes[lane].system).or_default();
        match (is_idle, cpus.count) {
            (true, 0) => cpus.since = machine.now(),
            (false, 1) => {
                cpus.past.push(cpus.since.until(machine.now()), Cause::Idle, IDLE_PERIODS_KEPT)
            }
            _ => {}
        }
        cpus.count = if is_idle { cpus.count + 1 } else { cpus.count - 1 };
    }

    /// Takes `period` of a wait for a CPU, of which no other CPU could have saved `unavoidable`.
    #[inline]
    pub fn add_wait(&mut self, wait: &Delay, period: Period, unavoidable: Duration) {
        let system = wait.lane.map_or(SystemId::default(), |lane| self.lanes[lane].system);
        let Some(cpus) = self.idle_cpus.get(&system).filter(|_| unavoidable < period.length())
        else {
            return;
        };
        let mut any_idle = cpus.past.time_within(period);
        if cpus.count > 0 {
            any_idle += cpus.since.until(period.end).within(period).length();
        }
        if any_idle > unavoidable {
            self.beside_idle.entry(wait.task).or_default().add(wait.period, any_idle - unavoidable);
        }
    }

    pub fn add_explanation(&mut self, machine: &Machine, explanation: &Explanation) {
        let delay = &explanation.delay;
        let victim = machine.resolve(delay.task);
        let Some(urgency) = machine.task(victim).priority else { return };
        for (part, &time) in explanation.parts.iter().filter(|(part, _)| !part.via.is_empty()) {
            let Charge { cause, suspected_quota: None, .. } = part.charge else { continue };
            let Some(culprit) = cause.holding_task().map(|task| machine.resolve(task)) else {
                continue;
            };
            let other = machine.task(culprit);
            // A worker runs at a priority of its own, and a host's priorities are not its guest's.
            if !delay.is_asynchronous
                && other.system == machine.task(victim).system
                && !part.via.contains(&culprit)
                && !machine.is_idle(culprit)
                && other.priority.is_some_and(|priority| priority < urgency)
            {
                let inversion =
                    Inversion { victim, culprit, via: part.via.clone(), proviso: delay.proviso };
                self.inversions.entry(inversion).or_default().add(delay.period, time);
            }
        }
    }
}
