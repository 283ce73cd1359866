//! The worst delays so far, and the distribution of all.

use std::cmp::Reverse;

use hvtrace_model::Ticks;

use super::explain::Explanation;
use crate::{Delay, DelayKind, Histogram};

/// The delays of one kind, of vCPUs or of other tasks.
#[derive(Clone, Debug, Default)]
pub(super) struct Class {
    pub all: Histogram,
    /// How many had at least the threshold of avoidable time.
    pub alarms: u64,
    /// By avoidable time, worst first.
    pub worst: Vec<(Ticks, Explanation)>,
}

#[derive(Clone, Debug)]
pub(super) struct Worst {
    /// By kind; then other tasks, and vCPUs.
    classes: [[Class; 2]; DelayKind::ALL.len()],
    keep: usize,
    threshold: Ticks,
}

impl Worst {
    pub fn new(keep: usize, threshold: Option<Ticks>) -> Self {
        Self { classes: Default::default(), keep, threshold: threshold.unwrap_or(Ticks::MAX) }
    }

    /// Counts a delay, and calls `explain` only if it may be kept or be an alarm.
    #[inline]
    pub fn offer(&mut self, delay: &Delay, is_vcpu: bool, explain: impl FnOnce() -> Explanation) {
        let class = &mut self.classes[delay.kind as usize][usize::from(is_vcpu)];
        class.all.record(delay.duration);
        let floor = if class.worst.len() < self.keep {
            0
        } else {
            class.worst.last().map_or(Ticks::MAX, |it| it.0)
        };
        let over = delay.duration >= self.threshold;
        // Only an explanation shows how much of these was avoidable, or a priority inversion.
        let chained = matches!(
            delay.kind,
            DelayKind::MessageRoundTrip | DelayKind::InterruptLatency | DelayKind::LockWait
        );
        if delay.duration <= floor && !(over && chained) {
            class.alarms += u64::from(over);
            return;
        }
        let explanation = explain();
        let avoidable = explanation.avoidable();
        class.alarms += u64::from(avoidable >= self.threshold);
        if avoidable > floor {
            let place = class.worst.partition_point(|other| other.0 >= avoidable);
            class.worst.insert(place, (avoidable, explanation));
            class.worst.truncate(self.keep);
        }
    }

    /// The classes to report. Beside vCPUs, other tasks' waits for a CPU are left out: they appear
    /// as causes where they matter.
    pub fn shown(&self, any_vcpu: bool) -> impl Iterator<Item = (DelayKind, &Class)> {
        DelayKind::ALL.into_iter().zip(&self.classes).flat_map(move |(kind, [others, vcpus])| {
            let always = kind.is_between_threads();
            [Some((kind, vcpus)), (always || !any_vcpu).then_some((kind, others))]
                .into_iter()
                .flatten()
        })
    }

    /// The worst of all shown classes, longest first.
    pub fn explanations(&self, any_vcpu: bool) -> Vec<&(Ticks, Explanation)> {
        let mut all: Vec<_> = self.shown(any_vcpu).flat_map(|(_, class)| &class.worst).collect();
        all.sort_by_key(|(avoidable, it)| (Reverse(*avoidable), it.delay.start));
        all.truncate(self.keep);
        all.sort_by_key(|(_, it)| (Reverse(it.delay.duration), it.delay.start));
        all
    }
}
