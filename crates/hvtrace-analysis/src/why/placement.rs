//! The evidence for faults of placement: who hardly sleeps, and who waits beside an idle CPU.

use std::collections::BTreeMap;

use hvtrace_engine::{Delay, Duration, Machine, Moment, Period, StateSpan, TaskId};
use hvtrace_model::{Lane, RunState, SystemId};

use super::cause::Cause;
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
        }
    }

    pub fn beside_idle(&self) -> &BTreeMap<TaskId, Cases> {
        &self.beside_idle
    }

    #[inline]
    pub fn add_span(&mut self, span: &StateSpan) {
        // A record that contradicts a running task makes its span unknown, and takes its lane.
        let may_have_run = matches!(span.state, RunState::Running | RunState::Unknown);
        if may_have_run || span.after == RunState::Running {
            self.changed_lanes.extend(span.lane);
        }
        // It turns up on another lane, and its span does not say which one it has left.
        if may_have_run && span.migrates {
            self.changed_lanes.extend(0..self.lanes.len());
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

    /// Forgets the waits so far, but not which CPUs have been idle.
    pub fn clear(&mut self) {
        self.beside_idle.clear();
    }

    pub fn append(&mut self, later: &Self) {
        for (&task, cases) in &later.beside_idle {
            self.beside_idle.entry(task).or_default().append(cases);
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
