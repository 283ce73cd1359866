//! The accounts of one task that nearly all of its delays go to: its own exits, and the tasks that
//! share its CPU. They lie together, so they reach the cache together.

use std::hint::select_unpredictable;

use hvtrace_engine::warming::warm_all;
use hvtrace_engine::{CodeId, Duration, Proviso, TaskId};

use super::cause::{Cause, Charge};
use super::ledger::Account;

/// The first so many of each sort are kept here.
const MOST_ACCOUNTS: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct UsualAccounts {
    exits: Few<Option<CodeId>>,
    rivals: Few<TaskId>,
}

impl UsualAccounts {
    /// Returns whether `account` is kept here.
    #[inline]
    pub fn add(&mut self, account: &Account, time: Duration) -> bool {
        match account.charge.cause {
            cause if account.charge != Charge::on_host(cause) => false,
            Cause::Exit(task, reason) if task == account.victim => {
                self.add_exit(reason, account.proviso, time)
            }
            Cause::Task(rival) => self.rivals.add(rival, account.proviso, time),
            _ => false,
        }
    }

    /// As [`UsualAccounts::add`], for time in one of the task's own exits.
    #[inline]
    pub fn add_exit(
        &mut self,
        reason: Option<CodeId>,
        proviso: Option<Proviso>,
        time: Duration,
    ) -> bool {
        self.exits.add(reason, proviso, time)
    }

    /// `victim` is the task whose accounts they are.
    pub fn totals(&self, victim: TaskId) -> impl Iterator<Item = (Account, Duration)> {
        let exits = self.exits.totals(victim, move |reason| Cause::Exit(victim, reason));
        exits.chain(self.rivals.totals(victim, Cause::Task))
    }

    #[inline]
    pub fn warm(&self, has_waited: bool) {
        warm_all(&self.exits.0);
        if has_waited {
            warm_all(&self.rivals.0);
        }
    }
}

#[derive(Clone, Debug)]
struct Few<Key>(Vec<Total<Key>>);

#[derive(Clone, Copy, Debug)]
struct Total<Key> {
    key: Key,
    proviso: Option<Proviso>,
    time: Duration,
}

impl<Key> Default for Few<Key> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Key: Copy + PartialEq> Few<Key> {
    /// Returns whether there was room.
    #[inline]
    fn add(&mut self, key: Key, proviso: Option<Proviso>, time: Duration) -> bool {
        // The search goes on to the end, since a branch on where it finds the key would be guessed
        // wrongly for most exits.
        let mut place = MOST_ACCOUNTS;
        for (index, total) in self.0.iter().enumerate() {
            place =
                select_unpredictable((total.key == key) & (total.proviso == proviso), index, place);
        }
        if let Some(total) = self.0.get_mut(place) {
            total.time += time;
        } else if self.0.len() < MOST_ACCOUNTS {
            self.0.push(Total { key, proviso, time });
        } else {
            return false;
        }
        true
    }

    fn totals(
        &self,
        victim: TaskId,
        cause_of: impl Fn(Key) -> Cause,
    ) -> impl Iterator<Item = (Account, Duration)> {
        self.0.iter().map(move |&Total { key, proviso, time }| {
            (Account::new(victim, Charge::on_host(cause_of(key)), proviso), time)
        })
    }
}
