//! Who delays whom: the ledger's accounts in their final form.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_engine::{DelayKind, Duration, TaskId};
use hvtrace_model::Topic;

use super::Reporter;
use crate::who::Who;
use crate::why::cause::{Cause, Side};
use crate::why::ledger::{Account, Cases};
use crate::why::rows::BlameRow;

/// Rows of the ranking that are reported.
const RANKED: usize = 1000;

/// A task, and something that it lost time to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pair {
    pub victim: TaskId,
    pub cause: Cause,
    pub side: Side,
}

pub(super) struct Ranking {
    /// Sorted by pair.
    totals: Vec<(Pair, Duration)>,
    pub alarms: BTreeMap<Pair, Cases>,
    cases: BTreeMap<Pair, Cases>,
}

impl Ranking {
    pub fn totals(&self) -> impl Iterator<Item = (Pair, Duration)> {
        self.totals.iter().copied()
    }

    pub fn total(&self, pair: Pair) -> Duration {
        let index = self.totals.binary_search_by_key(&pair, |&(pair, _)| pair);
        index.map_or(Duration::ZERO, |index| self.totals[index].1)
    }

    /// All the time in which a quota held a task.
    pub fn throttled(&self, victim: TaskId) -> Duration {
        let first = self.totals.partition_point(|(pair, _)| pair.victim < victim);
        let own = self.totals[first..].iter().take_while(|(pair, _)| pair.victim == victim);
        own.filter(|(pair, _)| matches!(pair.cause, Cause::Throttled(..)))
            .map(|&(_, time)| time)
            .sum()
    }

    pub fn cases(&self, pair: Pair) -> Option<&Cases> {
        self.cases.get(&pair)
    }
}

impl Reporter<'_> {
    pub(super) fn ranking(&self) -> Ranking {
        let ledger = self.gathered.ledger;
        let accounts = ledger.totals().filter(|(_, time)| !time.is_zero());
        let mut totals: Vec<_> =
            accounts.filter_map(|(account, time)| Some((self.settle(account)?, time))).collect();
        // A large host has a million, and sorting them is several times faster than inserting each.
        totals.sort_unstable_by_key(|&(pair, _)| pair);
        totals.dedup_by(|(pair, time), (kept_pair, kept_time)| {
            if pair == kept_pair {
                *kept_time += *time;
            }
            pair == kept_pair
        });
        Ranking {
            totals,
            alarms: self.settle_cases(ledger.alarms()),
            cases: self.settle_cases(ledger.cases()),
        }
    }

    pub(super) fn ranking_rows(&self, ranking: &Ranking) -> Vec<BlameRow> {
        let mut totals: Vec<_> = ranking.totals().collect();
        totals.sort_by_key(|&(_, time)| Reverse(time));
        totals.into_iter().take(RANKED).map(|(pair, _)| self.blame_row(ranking, pair)).collect()
    }

    pub(super) fn blame_row(&self, ranking: &Ranking, pair: Pair) -> BlameRow {
        BlameRow {
            who: Who::of(self.machine, Some(pair.victim)),
            cause: self.names.cause_row(
                pair.victim,
                &[],
                pair.cause,
                pair.side,
                ranking.total(pair),
            ),
            worst: ranking.cases(pair).map(|cases| cases.worst.ticks()),
        }
    }

    /// What guests lost in alarms to causes in the guest, and on the host.
    pub(super) fn guests_lost_time(&self, ranking: &Ranking) -> Option<[Duration; 2]> {
        let machine = self.machine;
        let [mut in_guest, mut on_host, mut of_vcpus] = [Duration::ZERO; 3];
        for (pair, cases) in &ranking.alarms {
            let is_guests = machine.system_of(pair.victim).host().is_some();
            match pair.side {
                Side::Guest if is_guests => in_guest += cases.total,
                Side::Host if is_guests => on_host += cases.total,
                Side::Host if machine.guest_lane(pair.victim).is_some() => of_vcpus += cases.total,
                Side::Guest | Side::Host => {}
            }
        }
        // Without timers, nothing shows which thread was due while an idle guest's vCPU was late.
        if !machine.records(Topic::Timers) {
            on_host = on_host.max(of_vcpus);
        }
        (!(in_guest + on_host).is_zero()).then_some([in_guest, on_host])
    }

    /// Whether a task's lost time is reported.
    pub(super) fn is_ranked(&self, task: TaskId) -> bool {
        let is_correspondent = self.gathered.correspondents.contains(&task)
            && self.gathered.question.chooses(self.machine, task);
        is_correspondent || self.is_about(task, DelayKind::TimerLatency)
    }

    /// `None` for an account that is not reported.
    fn settle(&self, account: Account) -> Option<Pair> {
        let victim = self.machine.resolve(account.victim);
        let stands = self.is_ranked(victim) && self.machine.upholds(victim, account.proviso);
        stands.then(|| {
            let cause = self.names.settle(victim, account.charge);
            // An interrupt is booked by itself, to the task that it hit.
            let side = match cause {
                Cause::Irq(irq) => self.names.side_of_source(irq.source()),
                _ => account.charge.side,
            };
            Pair { victim, cause, side }
        })
    }

    fn settle_cases(&self, accounts: &HashMap<Account, Cases>) -> BTreeMap<Pair, Cases> {
        let mut settled = BTreeMap::<Pair, Cases>::new();
        for (&account, cases) in accounts {
            let Some(pair) = self.settle(account) else { continue };
            let is_confirmed = account.charge.suspected_quota.is_some()
                && matches!(pair.cause, Cause::Throttled(..));
            if is_confirmed == account.is_whole_suspicion {
                settled.entry(pair).or_default().merge(cases);
            }
        }
        settled
    }
}
