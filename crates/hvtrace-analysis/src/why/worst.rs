//! The worst delays so far, and the distribution of all.
//!
//! Whose delays count is certain only at the end: a thread may turn out to be a vCPU, and a vCPU to
//! have run where the trace cannot see. So the undecided are kept apart, by task, until then.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use hvtrace_engine::warming::{Upcoming, WarmingStep, warm_all};
use hvtrace_engine::{Delay, DelayKind, Duration, Moment, PerTask, Proviso, TaskId};

use super::cause::Renumbering;
use super::explanation::Explanation;
use crate::Histogram;

/// Delays of one kind.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub durations: Histogram,
    /// How many had at least the threshold of avoidable time.
    pub alarms: u64,
}

impl Tally {
    pub fn merge(&mut self, other: &Self) {
        self.durations.merge(&other.durations);
        self.alarms += other.alarms;
    }
}

/// What must be decided before some delays count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Undecided {
    pub task: TaskId,
    pub kind: DelayKind,
    pub proviso: Option<Proviso>,
}

/// How a delay's chances of being reported look when it ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Standing {
    /// Its task is a vCPU, or counts for another reason that cannot change.
    pub always_counts: bool,
    /// The question chooses its task, and nothing so far speaks against its proviso.
    pub is_in_scope: bool,
    /// It need not be tallied by task.
    pub is_settled: bool,
}

impl Standing {
    /// That of a delay which is sure to count.
    pub const SETTLED: Self = Self { always_counts: true, is_in_scope: true, is_settled: true };
}

#[derive(Clone, Debug)]
pub(super) struct Kept {
    pub avoidable: Duration,
    pub explanation: Arc<Explanation>,
}

/// Orders delays by how bad they are. Of two that are as long, the one that ended first is worse:
/// which was told first depends on how the trace was read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank(Duration, Reverse<(Moment, TaskId)>);

impl Rank {
    #[inline]
    fn of(delay: &Delay, avoidable: Duration) -> Self {
        Self(avoidable, Reverse((delay.period.end, delay.task)))
    }
}

impl Kept {
    #[inline]
    fn rank(&self) -> Rank {
        Rank::of(&self.explanation.delay, self.avoidable)
    }

    fn renumbered(mut self, renumbering: &Renumbering) -> Self {
        Arc::make_mut(&mut self.explanation).renumber(renumbering);
        self
    }
}

/// Keeps the worst `keep` of a pool.
fn insert_by_rank(pool: &mut Vec<Kept>, kept: Kept, keep: usize) {
    let place = pool.partition_point(|other| other.rank() >= kept.rank());
    pool.insert(place, kept);
    pool.truncate(keep);
}

#[derive(Clone, Debug)]
pub(super) struct Worst {
    keep: usize,
    /// Even a delay of which nothing was avoidable is worth listing.
    keeps_all: bool,
    threshold: Duration,
    settled: [Tally; DelayKind::ALL.len()],
    undecided: PerTask<Vec<(Undecided, Tally)>>,
    /// By kind and standing, worst first. Delays compete only with those that have like chances.
    pools: [[[Vec<Kept>; 2]; 2]; DelayKind::ALL.len()],
    /// Each task's worst alarm, in case its pool fills with delays that do not count in the end.
    worst_of_task: HashMap<TaskId, Kept>,
}

impl Worst {
    pub fn new(keep: usize, keeps_all: bool, threshold: Option<Duration>) -> Self {
        Self {
            keep,
            keeps_all,
            threshold: threshold.unwrap_or(Duration::MAX),
            settled: Default::default(),
            undecided: PerTask::default(),
            pools: Default::default(),
            worst_of_task: HashMap::default(),
        }
    }

    /// Counts a delay, and calls `explain` only if it may be kept or must be judged.
    #[inline]
    pub fn offer(
        &mut self,
        delay: &Delay,
        standing: Standing,
        explain: impl FnOnce() -> Explanation,
    ) {
        let Delay { task, kind, proviso, duration, .. } = *delay;
        let is_long = duration >= self.threshold;
        let is_tasks_worst =
            is_long && !standing.is_settled && self.is_tasks_worst(delay, duration);
        let needs_explanation = self.has_place_for(delay, standing, duration)
            || is_tasks_worst
            || self.always_explains(delay);
        let explanation = needs_explanation.then(|| Arc::new(explain()));
        let avoidable = explanation.as_ref().map_or(duration, |it| it.avoidable());
        let is_alarm = avoidable >= self.threshold;

        let tally = if standing.is_settled {
            &mut self.settled[kind as usize]
        } else {
            self.undecided_tally(Undecided { task, kind, proviso })
        };
        tally.durations.record(duration.ticks());
        tally.alarms += u64::from(is_alarm);

        let Some(explanation) = explanation else { return };
        let kept = Kept { avoidable, explanation };
        if is_tasks_worst && is_alarm {
            self.keep_if_tasks_worst(kept.clone());
        }
        self.keep_if_worse(kept, standing);
    }

    /// Forgets all delays so far.
    pub fn clear(&mut self) {
        *self = Self::new(self.keep, self.keeps_all, Some(self.threshold));
    }

    /// Takes in the delays of a later piece of the trace.
    pub fn append(&mut self, later: Self, renumbering: &Renumbering) {
        for (kind, tally) in later.settled() {
            self.settled[kind as usize].merge(tally);
        }
        for (key, tally) in later.undecided() {
            self.undecided_tally(key).merge(tally);
        }
        let pools = self.pools.iter_mut().flatten().flatten();
        for (pool, later_pool) in pools.zip(later.pools.into_iter().flatten().flatten()) {
            for kept in later_pool {
                insert_by_rank(pool, kept.renumbered(renumbering), self.keep);
            }
        }
        for kept in later.worst_of_task.into_values() {
            self.keep_if_tasks_worst(kept.renumbered(renumbering));
        }
    }

    #[inline]
    fn is_tasks_worst(&self, delay: &Delay, avoidable: Duration) -> bool {
        let worst = self.worst_of_task.get(&delay.task);
        worst.is_none_or(|worst| Rank::of(delay, avoidable) > worst.rank())
    }

    fn keep_if_tasks_worst(&mut self, kept: Kept) {
        let delay = kept.explanation.delay;
        if self.is_tasks_worst(&delay, kept.avoidable) {
            self.worst_of_task.insert(delay.task, kept);
        }
    }

    #[inline]
    fn undecided_tally(&mut self, key: Undecided) -> &mut Tally {
        let tallies = self.undecided.entry(key.task);
        let place = tallies.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
            // Most tasks have one or two, and a host has many thousands of tasks.
            tallies.reserve_exact(1);
            tallies.push((key, Tally::default()));
            tallies.len() - 1
        });
        &mut tallies[place].1
    }

    #[inline]
    pub fn warm(&self, Upcoming { task, lane, step, .. }: Upcoming) {
        match (step, self.undecided.get(task)) {
            _ if lane.is_some() => {}
            (WarmingStep::Entries, _) => self.undecided.warm(task),
            (WarmingStep::Lists, Some(tallies)) => warm_all(tallies),
            _ => {}
        }
    }

    fn keep_if_worse(&mut self, kept: Kept, standing: Standing) {
        let delay = &kept.explanation.delay;
        let has_room = self.pool(delay.kind, standing).len() < self.keep;
        if self.has_place_for(delay, standing, kept.avoidable) || (self.keeps_all && has_room) {
            let pools = &mut self.pools[delay.kind as usize][usize::from(standing.always_counts)];
            insert_by_rank(&mut pools[usize::from(standing.is_in_scope)], kept, self.keep);
        }
    }

    /// Whether [`Worst::offer`] may ask for the explanation of `delay`.
    #[inline]
    pub fn may_explain(&self, delay: &Delay, standing: Standing) -> bool {
        delay.duration >= self.shortest_of_note(delay.kind, standing) || self.always_explains(delay)
    }

    /// Whether it will, whichever delays came before.
    #[inline]
    pub fn always_explains(&self, delay: &Delay) -> bool {
        delay.duration >= Explanation::shortest_to_judge(delay.kind, self.threshold)
    }

    /// A shorter delay has no place among the worst.
    #[inline]
    pub fn shortest_of_note(&self, kind: DelayKind, standing: Standing) -> Duration {
        let pool = self.pool(kind, standing);
        match pool.last() {
            _ if pool.len() < self.keep => Duration::ZERO,
            Some(least) => least.avoidable.min(self.threshold),
            None => self.threshold,
        }
    }

    /// Counts a [settled](Standing::SETTLED) delay that is not [of note](Worst::shortest_of_note).
    #[inline]
    pub fn count_short(&mut self, kind: DelayKind, duration: Duration) {
        self.settled[kind as usize].durations.record(duration.ticks());
    }

    #[inline]
    fn pool(&self, kind: DelayKind, standing: Standing) -> &[Kept] {
        let pools = &self.pools[kind as usize][usize::from(standing.always_counts)];
        &pools[usize::from(standing.is_in_scope)]
    }

    /// Whether `delay` is among the worst so far, if this much of it was `avoidable`.
    #[inline]
    fn has_place_for(&self, delay: &Delay, standing: Standing, avoidable: Duration) -> bool {
        let pool = self.pool(delay.kind, standing);
        match pool.last() {
            _ if avoidable.is_zero() => false,
            _ if pool.len() < self.keep => true,
            Some(least) => {
                avoidable >= least.avoidable && Rank::of(delay, avoidable) > least.rank()
            }
            None => false,
        }
    }

    pub fn settled(&self) -> impl Iterator<Item = (DelayKind, &Tally)> {
        DelayKind::ALL.into_iter().zip(&self.settled)
    }

    pub fn undecided(&self) -> impl Iterator<Item = (Undecided, &Tally)> {
        self.undecided.iter().flat_map(|(_, tallies)| tallies).map(|(key, tally)| (*key, tally))
    }

    /// Every delay that is kept, worst first.
    pub fn kept(&self) -> Vec<&Kept> {
        let pooled = self.pools.iter().flatten().flatten().flatten();
        let mut all: Vec<_> = pooled.chain(self.worst_of_task.values()).collect();
        all.sort_by_key(|kept| {
            let delay = &kept.explanation.delay;
            (Reverse(kept.avoidable), delay.period.start, delay.kind, delay.task)
        });
        all.dedup_by(|one, other| one.explanation.delay == other.explanation.delay);
        all
    }

    /// The worst of the delays that `counts` takes, longest first.
    pub fn explanations(&self, counts: impl Fn(&Delay) -> bool) -> Vec<&Kept> {
        let mut all = self.kept();
        all.retain(|kept| counts(&kept.explanation.delay));
        all.truncate(self.keep);
        all.sort_by_key(|kept| {
            let delay = &kept.explanation.delay;
            (Reverse(delay.duration), delay.period.start)
        });
        all
    }
}
