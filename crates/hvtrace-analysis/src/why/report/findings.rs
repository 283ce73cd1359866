//! Folds the alarms that have one cause into one finding.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hvtrace_engine::{GroupId, TaskId};
use hvtrace_model::SystemId;

use super::Reporter;
use super::ranking::{Pair, Ranking};
use crate::why::cause::{Cause, CauseKind};
use crate::why::ledger::Cases;
use crate::why::placement::is_noisy;
use crate::why::rows::{Finding, WorstCase};
use crate::why::words;

const MOST_FINDINGS: usize = 100;

/// Whose finding it is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sufferer {
    Vm(GroupId),
    /// The threads inside one VM.
    Guest(SystemId),
    Task(TaskId),
}

/// What makes two causes one for an operator.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Remedy {
    /// Another task is in the way.
    Culprit(TaskId),
    /// Whichever way a VM waits for memory, it has too little.
    Memory,
    Named(CauseKind, String),
}

impl Reporter<'_> {
    /// Greatest first, but a noisy neighbour's own waits last.
    pub(super) fn findings(&self, ranking: &Ranking) -> Vec<Finding> {
        let mut groups = BTreeMap::<(Sufferer, Remedy), Vec<(Pair, Cases)>>::new();
        for (&pair, &cases) in &ranking.alarms {
            groups
                .entry((self.sufferer(pair.victim), self.remedy(pair)))
                .or_default()
                .push((pair, cases));
        }
        let noisy = self.noisy_neighbours(ranking);
        let fold = |members| Folded::new(members, |task| self.names.is_recorder(task));
        let mut folded: Vec<_> = groups.into_values().map(fold).collect();
        folded.sort_by_key(|it| (noisy.contains(&it.lead.victim), Reverse(it.cases.total)));

        // Context switches and the like have a sliver of every alarm, and cause none.
        let is_main = |it: &Folded| self.is_long(it.cases.worst_part * 2);
        let shown = folded.iter().enumerate().filter(|&(place, it)| place == 0 || is_main(it));
        shown.take(MOST_FINDINGS).map(|(_, folded)| self.finding(ranking, folded)).collect()
    }

    fn sufferer(&self, victim: TaskId) -> Sufferer {
        if self.machine.system_of(victim).host().is_some() {
            return Sufferer::Guest(self.machine.task(victim).system);
        }
        let is_vms = self.machine.is_vcpu(victim) || self.machine.is_worker(victim);
        self.machine.owner(victim).filter(|_| is_vms).map_or(Sufferer::Task(victim), Sufferer::Vm)
    }

    fn remedy(&self, pair: Pair) -> Remedy {
        match pair.cause {
            Cause::Task(task) => Remedy::Culprit(task),
            Cause::Memory(..) => Remedy::Memory,
            cause => Remedy::Named(cause.kind(self.machine), self.names.name(cause)),
        }
    }

    fn noisy_neighbours(&self, ranking: &Ranking) -> BTreeSet<TaskId> {
        let suspects = ranking.totals().filter_map(|(pair, _)| match pair.cause {
            Cause::Task(task) => Some((task, pair.victim)),
            _ => None,
        });
        let noisy = suspects.filter(|&(task, victim)| is_noisy(self.machine, task, victim));
        noisy.map(|(task, _)| task).collect()
    }

    fn finding(&self, ranking: &Ranking, folded: &Folded) -> Finding {
        let Cases { count, total, worst, worst_part, .. } = folded.cases;
        let mut finding = Finding {
            row: self.blame_row(ranking, folded.lead),
            tasks: folded.tasks,
            count,
            ticks: total.ticks(),
            worst_case: WorstCase {
                start: worst.start.ticks(),
                end: worst.end.ticks(),
                ticks: worst_part.ticks(),
            },
            text: String::new(),
            advice: self.names.advice(folded.lead.victim, folded.lead.cause),
        };
        let victim = folded.lead.victim;
        let worker_of = self.machine.owner(victim).filter(|_| self.machine.is_worker(victim));
        let worker_of = worker_of.map(|vm| self.machine.vm_label(vm));
        let scale = self.names.scale(self.duration);
        finding.text = words::finding(&finding, worker_of.as_deref(), scale);
        finding
    }
}

struct Folded {
    /// The pair that lost most. Nobody asks about the recorder, so it leads only if it is alone.
    lead: Pair,
    tasks: usize,
    cases: Cases,
}

impl Folded {
    /// `members` are not empty, and sorted by victim.
    fn new(members: Vec<(Pair, Cases)>, is_recorder: impl Fn(TaskId) -> bool) -> Self {
        let rank =
            |(pair, cases): &&(Pair, Cases)| (is_recorder(pair.victim), Reverse(cases.total));
        let lead = members.iter().min_by_key(rank).unwrap_or(&members[0]).0;
        let mut folded = Self { lead, tasks: 0, cases: Cases::default() };
        let mut count = 0;
        for of_victim in members.chunk_by(|one, other| one.0.victim == other.0.victim) {
            folded.tasks += 1;
            // Several members may be parts of the same delays.
            count += of_victim.iter().map(|(_, cases)| cases.count).max().unwrap_or(0);
            for (_, cases) in of_victim {
                folded.cases.merge(cases);
            }
        }
        folded.cases.count = count;
        folded
    }
}
