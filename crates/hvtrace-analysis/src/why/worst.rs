//! The worst delays so far, and the distribution of all.
//!
//! Whose delays count is certain only at the end: a thread may turn out to be a vCPU, and a vCPU to
//! have run where the trace cannot see. So the undecided are kept apart, by task, until then.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use hvtrace_engine::{Delay, DelayKind, Duration, Proviso, TaskId};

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

#[derive(Clone, Debug)]
pub(super) struct Kept {
    pub avoidable: Duration,
    pub explanation: Arc<Explanation>,
}

#[derive(Clone, Debug)]
pub(super) struct Worst {
    keep: usize,
    /// Even a delay of which nothing was avoidable is worth listing.
    keeps_all: bool,
    threshold: Duration,
    settled: [Tally; DelayKind::ALL.len()],
    undecided: HashMap<Undecided, Tally>,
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
            undecided: HashMap::default(),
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
        let tally = if standing.is_settled {
            &mut self.settled[kind as usize]
        } else {
            self.undecided.entry(Undecided { task, kind, proviso }).or_default()
        };
        tally.durations.record(duration.ticks());

        let pools = &mut self.pools[kind as usize][usize::from(standing.always_counts)];
        let pool = &mut pools[usize::from(standing.is_in_scope)];
        let floor = match pool.last() {
            _ if pool.len() < self.keep => Duration::ZERO,
            Some(least) => least.avoidable,
            None => Duration::MAX,
        };
        let is_long = duration >= self.threshold;
        let is_tasks_worst = is_long
            && !standing.is_settled
            && self.worst_of_task.get(&task).is_none_or(|kept| duration > kept.avoidable);
        if duration <= floor
            && !is_tasks_worst
            && !(is_long && Explanation::is_needed_to_judge(kind))
        {
            tally.alarms += u64::from(is_long);
            return;
        }

        let explanation = Arc::new(explain());
        let avoidable = explanation.avoidable();
        let kept = Kept { avoidable, explanation };
        tally.alarms += u64::from(avoidable >= self.threshold);
        if is_tasks_worst && avoidable >= self.threshold {
            self.worst_of_task.insert(task, kept.clone());
        }
        if avoidable > floor || (self.keeps_all && pool.len() < self.keep) {
            let place = pool.partition_point(|other| other.avoidable >= avoidable);
            pool.insert(place, kept);
            pool.truncate(self.keep);
        }
    }

    pub fn settled(&self) -> impl Iterator<Item = (DelayKind, &Tally)> {
        DelayKind::ALL.into_iter().zip(&self.settled)
    }

    pub fn undecided(&self) -> impl Iterator<Item = (Undecided, &Tally)> {
        self.undecided.iter().map(|(&key, tally)| (key, tally))
    }

    /// The worst of the delays that `counts` takes, longest first.
    pub fn explanations(&self, counts: impl Fn(&Delay) -> bool) -> Vec<&Kept> {
        let pooled = self.pools.iter().flatten().flatten().flatten();
        let mut all: Vec<_> = pooled.chain(self.worst_of_task.values()).collect();
        all.retain(|kept| counts(&kept.explanation.delay));
        all.sort_by_key(|kept| {
            let delay = &kept.explanation.delay;
            (Reverse(kept.avoidable), delay.period.start, delay.kind, delay.task)
        });
        all.dedup_by(|one, other| one.explanation.delay == other.explanation.delay);
        all.truncate(self.keep);
        all.sort_by_key(|kept| {
            let delay = &kept.explanation.delay;
            (Reverse(delay.duration), delay.period.start)
        });
        all
    }
}
