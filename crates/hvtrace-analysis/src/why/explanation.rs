//! One delay with all of its causes.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_engine::{Delay, DelayKind, Duration, Moment, Period, TaskId};

use super::cause::{Cause, Charge, Renumbering};
use super::inversions;
use super::painter::{Depth, Past};

/// One cause of a delay, and the tasks waited for on the way to it, nearest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Part {
    pub via: Vec<TaskId>,
    pub charge: Charge,
}

#[derive(Clone, Debug)]
pub(super) struct Explanation {
    pub delay: Delay,
    /// They add up to the delay's duration.
    pub parts: BTreeMap<Part, Duration>,
    /// The inversions in it that count only if the delay is still among the worst at the end.
    pub uncounted_inversions: Vec<inversions::Case>,
    /// The time in which a task among the causes merely slept.
    slept: Duration,
    /// When the last such sleep ended, and the longest time between two before that.
    awake_since: Moment,
    longest_awake: Duration,
}

impl Explanation {
    pub fn new(past: Past<'_>, delay: &Delay) -> Self {
        let mut explanation = Self {
            delay: *delay,
            parts: BTreeMap::new(),
            uncounted_inversions: Vec::new(),
            slept: Duration::ZERO,
            awake_since: delay.period.start,
            longest_awake: Duration::ZERO,
        };
        if delay.kind == DelayKind::LongExit {
            past.paint_exit(delay, delay.period, delay.duration, |cause, time| {
                explanation.add(&[], Charge::on_host(cause), time);
            });
        } else {
            // A long wait has hundreds of pieces, and few causes.
            let mut direct = HashMap::<Charge, Duration>::default();
            past.paint(delay, delay.period, Depth::Fine, &mut |via, charge, piece| {
                if matches!(charge.cause, Cause::Asleep(..) | Cause::Offline(_) | Cause::Paused(..))
                {
                    explanation.note_sleep(piece);
                }
                match via {
                    [] => *direct.entry(charge).or_default() += piece.length(),
                    _ => explanation.add(via, charge, piece.length()),
                }
            });
            direct.into_iter().for_each(|(charge, time)| explanation.add(&[], charge, time));
        }
        explanation
    }

    /// The delay without the time that was nobody's fault, such as a server's wait for a key press.
    pub fn avoidable(&self) -> Duration {
        let duration = self.delay.duration;
        match (self.delay.kind, self.delay.finished) {
            // Only a server that is known to have stayed awake tells a hang from a long poll.
            (DelayKind::MessageRoundTrip, false) => {
                let excused = self.slept + self.time_of(|part| part.charge.cause == Cause::Unknown);
                let is_served = self.parts.keys().any(|part| !part.via.is_empty());
                if is_served && excused <= duration / 4 {
                    duration - excused
                } else {
                    Duration::ZERO
                }
            }
            (DelayKind::MessageRoundTrip | DelayKind::InterruptLatency, true) => {
                // A server that holds a request until something happens does other work now and then.
                if self.slept > duration - duration / 4 {
                    self.longest_awake.max(self.delay.period.end - self.awake_since)
                } else {
                    duration - self.slept
                }
            }
            _ => duration,
        }
    }

    /// From what length a delay of `kind` must be explained: to learn how much of it was avoidable,
    /// or that it was a priority inversion. Short inversions may add up to a long time.
    #[inline]
    pub fn shortest_to_judge(kind: DelayKind, threshold: Duration) -> Duration {
        match kind {
            DelayKind::MessageRoundTrip | DelayKind::LockWait => threshold / 10,
            DelayKind::InterruptLatency => threshold,
            _ => Duration::MAX,
        }
    }

    pub fn renumber(&mut self, renumbering: &Renumbering) {
        for (Part { via, charge }, time) in std::mem::take(&mut self.parts) {
            self.add(&via, renumbering.apply(charge), time);
        }
    }

    fn time_of(&self, choose: impl Fn(&Part) -> bool) -> Duration {
        self.parts.iter().filter(|(part, _)| choose(part)).map(|(_, &time)| time).sum()
    }

    fn note_sleep(&mut self, sleep: Period) {
        self.slept += sleep.length();
        self.longest_awake = self.longest_awake.max(sleep.start - self.awake_since);
        self.awake_since = self.awake_since.max(sleep.end);
    }

    fn add(&mut self, via: &[TaskId], charge: Charge, time: Duration) {
        if !time.is_zero() {
            *self.parts.entry(Part { via: via.to_vec(), charge }).or_default() += time;
        }
    }
}
