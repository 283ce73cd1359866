//! The evidence for faults of placement and priority: who hardly sleeps, who waits beside an idle
//! CPU, and who waits for a task that a less urgent one holds up.

use std::collections::BTreeMap;

use hvtrace_engine::{Delay, Duration, Machine, Moment, Period, Proviso, StateSpan, TaskId};
use hvtrace_model::{Lane, RunState, SystemId};

use super::cause::{Cause, Charge};
use super::explanation::Explanation;
use super::layer::Layer;
use super::ledger::Cases;

/// The share of its time that a noisy neighbour sleeps, at most.
const HARDLY_SLEEPS: f64 = 0.05;
const IDLE_PERIODS_KEPT: usize = 1 << 16;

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
    /// When each lane was last idle. For one that still is, only the start is known.
    last_idle: Vec<Period>,
    idle_cpus: BTreeMap<SystemId, IdleCpus>,
    /// Those whose holder may have changed with the present activity.
    changed_lanes: Vec<usize>,
    beside_idle: BTreeMap<TaskId, Cases>,
    inversions: BTreeMap<Inversion, Cases>,
}

impl Placement {
    pub fn new(lanes: Vec<Lane>) -> Self {
        Self {
            is_idle: vec![false; lanes.len()],
            last_idle: vec![Period::default(); lanes.len()],
            changed_lanes: (0..lanes.len()).collect(),
            lanes,
            idle_cpus: BTreeMap::new(),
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

    #[inline]
    pub fn add_span(&mut self, span: &StateSpan) {
        if span.state == RunState::Running || span.after == RunState::Running {
            self.changed_lanes.extend(span.lane);
        }
    }

    /// Call it once the machine has applied an activity.
    #[inline]
    pub fn look_at_changed_lanes(&mut self, machine: &Machine) {
        while let Some(lane) = self.changed_lanes.pop() {
            self.look_at_lane(machine, lane);
        }
    }

    /// The holder of `lane` may have changed.
    pub fn look_at_lane(&mut self, machine: &Machine, lane: usize) {
        let is_idle = machine.current(lane).is_some_and(|task| machine.is_idle(task));
        if is_idle == self.is_idle[lane] || !self.lanes[lane].physical {
            return;
        }
        self.is_idle[lane] = is_idle;
        let idle_since = if is_idle { machine.now() } else { self.last_idle[lane].start };
        self.last_idle[lane] = idle_since.until(machine.now());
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
        // A guest's CPU still looks idle while the host keeps it from running the woken thread.
        let own_idle = wait.lane.map_or(Duration::ZERO, |lane| self.idle_time(lane, period));
        let unavoidable = unavoidable.max(own_idle);
        if any_idle > unavoidable {
            self.beside_idle.entry(wait.task).or_default().add(wait.period, any_idle - unavoidable);
        }
    }

    /// The part of `period` that the last idle stretch of `lane` covers.
    fn idle_time(&self, lane: usize, period: Period) -> Duration {
        let last = self.last_idle[lane];
        let end = if self.is_idle[lane] { period.end } else { last.end };
        last.start.until(end).within(period).length()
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

/// Whether `task` hardly sleeps, and `victim`, which is not of its VM or process, sleeps far more.
pub(super) fn is_noisy(machine: &Machine, task: TaskId, victim: TaskId) -> bool {
    let owner = machine.owner(task);
    let asleep = machine.habits(task).share_asleep();
    asleep < HARDLY_SLEEPS
        && machine.habits(victim).share_asleep() > 4.0 * asleep
        && (owner.is_none() || owner != machine.owner(victim))
}
