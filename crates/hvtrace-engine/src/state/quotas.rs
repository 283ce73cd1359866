//! Infers a CPU quota from a task's waits, where no event tells of it.
//!
//! ```text
//! period   |           |           |           |
//! task     | run |wait | run |wait | run |wait |
//! its CPU  | task|other| task|other| task|other|
//! ```
//! A quota is renewed on a fixed grid, so the waits that it causes all end at one point of its
//! period. So do the waits behind a periodic neighbour, but that one leaves the CPU by itself.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::facts::{Evidence, QuotaPhase};
use crate::ids::TaskId;
use crate::time::{Duration, Moment};

/// So many waits in a row must end on the grid. Waits of random length do so once in a thousand.
const WAITS_TO_CONFIRM: u32 = 3;

/// A long wait that has just ended by taking the CPU from a task that wanted to keep it.
#[derive(Clone, Copy, Debug)]
pub struct LongWait {
    pub end: Moment,
    pub quota_period: Duration,
    /// A scheduler would not have let that task keep the CPU for so long, had it had a choice.
    pub is_unfair: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Knowledge {
    /// So many long waits in a row have ended at this phase.
    Streak { phase: QuotaPhase, waits: u32, was_unfair: bool },
    /// The task has a quota, which is renewed at this phase.
    Confirmed { phase: QuotaPhase, evidence: Evidence },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Quotas {
    tasks: HashMap<TaskId, Knowledge>,
    /// The waiting tasks that lost their CPU to one which the scheduler would never prefer.
    gave_way: HashMap<TaskId, Evidence>,
}

fn phase_of(moment: Moment, period: Duration) -> QuotaPhase {
    let period = u128::from(period.ticks().max(1));
    let offset = u128::from(moment.ticks()) % period;
    QuotaPhase((offset * u128::from(QuotaPhase::STEPS) / period) as u8)
}

impl Quotas {
    pub fn note_gave_way(&mut self, task: TaskId, evidence: Evidence) {
        self.gave_way.insert(task, evidence);
    }

    pub fn has_given_way(&self, task: TaskId) -> bool {
        self.gave_way.contains_key(&task)
    }

    #[inline]
    pub fn take_gave_way(&mut self, task: TaskId) -> Option<Evidence> {
        if self.gave_way.is_empty() { None } else { self.gave_way.remove(&task) }
    }

    /// The task's CPU went idle during a wait that ended at `end`, which proves a quota. Returns the
    /// evidence that first did, so that all of its waits have the same.
    pub fn confirm(&mut self, task: TaskId, end: Moment, quota_period: Duration) -> Evidence {
        if let Some(&Knowledge::Confirmed { evidence, .. }) = self.tasks.get(&task) {
            return evidence;
        }
        let phase = phase_of(end, quota_period);
        self.tasks.insert(task, Knowledge::Confirmed { phase, evidence: Evidence::GaveWayToIdle });
        Evidence::GaveWayToIdle
    }

    /// What speaks for a quota as the cause of this wait, if anything does.
    pub fn judge(&mut self, task: TaskId, wait: LongWait) -> Option<Evidence> {
        let phase = phase_of(wait.end, wait.quota_period);
        let (waits, was_unfair) = match self.tasks.get(&task) {
            Some(Knowledge::Confirmed { .. }) => return self.confirmed(task, phase),
            Some(&Knowledge::Streak { phase: last, waits, was_unfair }) if last.is_near(phase) => {
                (waits + 1, was_unfair || wait.is_unfair)
            }
            _ => (1, wait.is_unfair),
        };
        if waits >= WAITS_TO_CONFIRM && was_unfair {
            self.tasks.insert(task, Knowledge::Confirmed { phase, evidence: Evidence::Rhythm });
            return Some(Evidence::Rhythm);
        }
        self.tasks.insert(task, Knowledge::Streak { phase, waits, was_unfair });
        Some(Evidence::Suspected(phase))
    }

    /// The evidence that the task has a quota which is renewed at `phase`.
    pub fn confirmed(&self, task: TaskId, phase: QuotaPhase) -> Option<Evidence> {
        match *self.tasks.get(&task)? {
            Knowledge::Confirmed { phase: own, evidence } if own.is_near(phase) => Some(evidence),
            _ => None,
        }
    }

    /// When the task's quota is first renewed after `moment`, to within a step, if that is known.
    pub fn next_renewal(&self, task: TaskId, moment: Moment, period: Duration) -> Option<Moment> {
        let Knowledge::Confirmed { phase, .. } = self.tasks.get(&task)? else { return None };
        let steps = u64::from(QuotaPhase::STEPS);
        let ahead = (steps + u64::from(phase.0) - u64::from(phase_of(moment, period).0)) % steps;
        Some(moment + period / steps * (ahead + 1))
    }

    pub fn forget(&mut self, task: TaskId) {
        self.tasks.remove(&task);
        self.gave_way.remove(&task);
    }
}
