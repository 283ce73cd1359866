//! Which tasks are freeing memory, and which pages are on their way in.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::MOST_OPEN;
use crate::ids::{CodeId, TaskId};
use crate::time::{Moment, Period};

/// KVM has at most 64 faults in flight for a vCPU.
const MOST_FAULTS: usize = 256;

/// A task's work for free memory. One kind may begin inside another, and counts as the outer.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Reclaim {
    since: Moment,
    detail: Option<CodeId>,
    open_tokens: Vec<u64>,
}

/// A page that is read in while its vCPU goes on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fault {
    token: u64,
    pub start: Moment,
    pub detail: Option<CodeId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    reclaims: HashMap<TaskId, Reclaim>,
    faults: HashMap<TaskId, Vec<Fault>>,
    /// Up to when each task's waits for pages have been told.
    page_waits_told: HashMap<TaskId, Moment>,
}

impl Memory {
    #[inline]
    pub fn is_reclaiming(&self, task: TaskId) -> bool {
        !self.reclaims.is_empty() && self.reclaims.contains_key(&task)
    }

    pub fn begin_reclaim(&mut self, task: TaskId, token: u64, detail: Option<CodeId>, now: Moment) {
        let fresh = Reclaim { since: now, detail, open_tokens: Vec::new() };
        let reclaim = self.reclaims.entry(task).or_insert(fresh);
        if !reclaim.open_tokens.contains(&token) && reclaim.open_tokens.len() < MOST_OPEN {
            reclaim.open_tokens.push(token);
        }
    }

    /// Takes the time in reclaim that has not been told yet.
    pub fn cut_reclaim(&mut self, task: TaskId, now: Moment) -> Option<(Period, Option<CodeId>)> {
        let reclaim = self.reclaims.get_mut(&task)?;
        let period = reclaim.since.until(now);
        reclaim.since = reclaim.since.max(now);
        Some((period, reclaim.detail))
    }

    pub fn end_reclaim(&mut self, task: TaskId, token: u64) {
        let Some(reclaim) = self.reclaims.get_mut(&task) else { return };
        reclaim.open_tokens.retain(|&open| open != token);
        if reclaim.open_tokens.is_empty() {
            self.reclaims.remove(&task);
        }
    }

    pub fn has_faults(&self, task: TaskId) -> bool {
        self.faults.get(&task).is_some_and(|faults| !faults.is_empty())
    }

    pub fn begin_fault(&mut self, task: TaskId, token: u64, detail: Option<CodeId>, now: Moment) {
        let faults = self.faults.entry(task).or_default();
        faults.retain(|fault| fault.token != token);
        if faults.len() == MOST_FAULTS {
            faults.remove(0);
        }
        faults.push(Fault { token, start: now, detail });
    }

    pub fn end_fault(&mut self, task: TaskId, token: u64) -> Option<Fault> {
        let faults = self.faults.get_mut(&task)?;
        let index = faults.iter().position(|fault| fault.token == token)?;
        Some(faults.remove(index))
    }

    /// The part of a wait for a page that no earlier wait of the task has covered.
    pub fn new_part_of_wait(&mut self, task: TaskId, wait: Period) -> Period {
        let told = self.page_waits_told.entry(task).or_default();
        let part = wait.start.max(*told).until(wait.end);
        *told = wait.end.max(*told);
        part
    }

    /// Forgets what is open for a task.
    #[inline]
    pub fn abandon(&mut self, task: TaskId) {
        self.reclaims.remove(&task);
        self.faults.remove(&task);
    }

    pub fn forget(&mut self, task: TaskId) {
        self.abandon(task);
        self.page_waits_told.remove(&task);
    }
}
