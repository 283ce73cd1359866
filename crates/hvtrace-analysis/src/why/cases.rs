//! For each task and cause, the one delay in which that cause took most. A viewer leads there.

use std::ops::Range;

use foldhash::HashMap;
use hvtrace_engine::TaskId;
use hvtrace_model::Ticks;

use super::history::Cause;

/// A task, and something that it lost time to.
type Pair = (TaskId, Cause);

#[derive(Clone, Debug, Default)]
struct Case {
    times: Range<Ticks>,
    /// The cause's part of it.
    ticks: Ticks,
}

#[derive(Clone, Debug, Default)]
struct Candidates {
    /// A cause's time in one delay comes in pieces, which add up here.
    latest: Case,
    worst: Case,
}

#[derive(Clone, Debug, Default)]
pub(super) struct WorstCases(HashMap<Pair, Candidates>);

impl WorstCases {
    /// Notes a piece of the delay, or the interrupt, that lasted for `times`.
    pub fn add(&mut self, pair: Pair, times: Range<Ticks>, ticks: Ticks) {
        let Candidates { latest, worst } = self.0.entry(pair).or_default();
        if latest.times != times {
            *latest = Case { times, ticks: 0 };
        }
        latest.ticks = latest.ticks.saturating_add(ticks);
        if latest.ticks > worst.ticks {
            *worst = latest.clone();
        }
    }

    /// The same cases under the pairs' final forms, in which several may turn out to be one.
    pub fn settled(&self, settle: impl Fn(Pair) -> Pair) -> Self {
        let mut settled = Self::default();
        for (&pair, Candidates { worst, .. }) in &self.0 {
            let kept = &mut settled.0.entry(settle(pair)).or_default().worst;
            if (worst.ticks, worst.times.start) > (kept.ticks, kept.times.start) {
                *kept = worst.clone();
            }
        }
        settled
    }

    pub fn get(&self, pair: Pair) -> Option<Range<Ticks>> {
        self.0.get(&pair).map(|candidates| candidates.worst.times.clone())
    }
}
