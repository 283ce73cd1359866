//! Priority inversions: a task waits for others, which a less urgent one keeps from running.
//!
//! An inversion shows only in a delay's explanation. Most delays are explained only if they are
//! among the worst so far, which depends on their order. So that the total does not, it counts only
//! the delays that are always explained, and those that are among the worst at the end.

use std::collections::BTreeMap;

use hvtrace_engine::{Duration, Machine, Period, Proviso, TaskId};

use super::cause::Charge;
use super::explanation::Explanation;
use super::ledger::Cases;
use super::worst::Kept;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Inversion {
    pub victim: TaskId,
    pub culprit: TaskId,
    pub via: Vec<TaskId>,
    pub proviso: Option<Proviso>,
}

/// The time that one delay lost to an inversion.
#[derive(Clone, Debug)]
pub(super) struct Case {
    inversion: Inversion,
    delay: Period,
    time: Duration,
}

/// Judges by the priorities that the tasks have now.
pub(super) fn find(machine: &Machine, explanation: &Explanation) -> Vec<Case> {
    let delay = &explanation.delay;
    let victim = machine.resolve(delay.task);
    let mut cases = Vec::new();
    let Some(urgency) = machine.task(victim).priority else { return cases };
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
            cases.push(Case { inversion, delay: delay.period, time });
        }
    }
    cases
}

#[derive(Clone, Debug, Default)]
pub(super) struct Inversions(BTreeMap<Inversion, Cases>);

impl Inversions {
    pub fn iter(&self) -> impl Iterator<Item = (&Inversion, &Cases)> {
        self.0.iter()
    }

    pub fn add(&mut self, cases: &[Case]) {
        for Case { inversion, delay, time } in cases {
            self.0.entry(inversion.clone()).or_default().add(*delay, *time);
        }
    }

    pub fn append(&mut self, later: &Self) {
        for (inversion, cases) in later.iter() {
            self.0.entry(inversion.clone()).or_default().append(cases);
        }
    }

    /// These, and those in the `worst` delays that have not been counted.
    pub fn with_those_of(&self, worst: Vec<&Kept>) -> Self {
        let mut all = self.clone();
        for kept in worst {
            all.add(&kept.explanation.uncounted_inversions);
        }
        all
    }
}
