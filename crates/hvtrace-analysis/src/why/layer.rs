//! A layer is one account of the recent past. Painting lays several over one another.

use std::collections::VecDeque;

use hvtrace_engine::warming::warm_back;
use hvtrace_engine::{Duration, Moment, Period};

use super::cause::Cause;

/// A damaged trace could nest without end.
const MOST_NESTED: usize = 1024;
/// A layer this long gets all of its room at once. Hundreds that double together leave the heap full
/// of holes, and room that is never touched costs nothing.
const SEGMENTS_BEFORE_RESERVING: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub period: Period,
    pub cause: Cause,
}

/// Segments in time order that do not overlap, but may leave holes.
#[derive(Clone, Debug, Default)]
pub(super) struct Layer(VecDeque<Segment>);

impl Layer {
    /// Adds a segment that starts no earlier than the last one ends, and keeps `limit` of them.
    #[inline(always)]
    pub fn push(&mut self, period: Period, cause: Cause, limit: usize) {
        match self.0.back_mut() {
            Some(last) if last.period.end == period.start && is_same(last.cause, cause) => {
                last.period.end = period.end;
            }
            _ if period.is_empty() => {}
            _ => {
                if self.0.len() >= limit {
                    self.0.pop_front();
                } else if self.0.len() == SEGMENTS_BEFORE_RESERVING {
                    self.0.reserve_exact(limit - SEGMENTS_BEFORE_RESERVING);
                }
                self.0.push_back(Segment { period, cause });
            }
        }
    }

    /// As [`Layer::push`], for a segment that may have begun before the latest ones. It fills the
    /// holes between them, as an interrupt does around those nested in it.
    pub fn push_beneath(&mut self, period: Period, cause: Cause, limit: usize) {
        let latest = self.0.iter().rev().take(MOST_NESTED);
        let nested = latest.take_while(|it| it.period.start >= period.start).count();
        let nested: Vec<_> = self.0.drain(self.0.len() - nested..).collect();
        let mut start =
            self.0.back().map_or(period.start, |last| last.period.end.max(period.start));
        for inner in nested {
            self.push(start.until(inner.period.start), cause, limit);
            self.push(inner.period, inner.cause, limit);
            start = inner.period.end;
        }
        self.push(start.until(period.end.max(start)), cause, limit);
    }

    /// Asks for the memory of the `latest` segments, and of the `next` ones.
    #[inline]
    pub fn warm(&self, latest: usize, next: usize) {
        warm_back(&self.0, latest, next);
    }

    /// The parts of segments that lie in `period`, latest first. Periods are recent, so searching
    /// from the end costs no more than visiting them.
    #[inline]
    pub fn within(&self, period: Period) -> impl Iterator<Item = Segment> {
        let end = self.count_starting_before(period.end);
        let touching = self.0.range(..end).rev().take_while(move |it| it.period.end > period.start);
        touching.map(move |it| Segment { period: it.period.within(period), cause: it.cause })
    }

    /// Searches from the end, in steps that double: only the latest segments are in the cache.
    #[inline]
    fn count_starting_before(&self, moment: Moment) -> usize {
        let is_before = |index: usize| self.0[index].period.start < moment;
        let mut low = self.0.len();
        let mut high = low;
        let mut step = 1;
        while low > 0 && !is_before(low - 1) {
            high = low - 1;
            low = high.saturating_sub(step);
            step *= 2;
        }
        while low < high {
            let middle = low.midpoint(high);
            if is_before(middle) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// How much of `period` it covers.
    #[inline]
    pub fn time_within(&self, period: Period) -> Duration {
        if self.0.back().is_none_or(|last| last.period.end <= period.start) {
            return Duration::ZERO;
        }
        self.within(period).map(|segment| segment.period.length()).sum()
    }
}

/// Nearly every stretch goes on with the same holder, which takes no call to find.
#[inline(always)]
fn is_same(one: Cause, other: Cause) -> bool {
    match (one, other) {
        (Cause::Task(one), Cause::Task(other)) => one == other,
        _ => one == other,
    }
}
