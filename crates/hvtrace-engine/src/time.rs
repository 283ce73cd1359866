//! A moment and a duration are different types, so that one cannot be taken for the other.
//!
//! All arithmetic saturates, because a damaged trace can hold any time.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Range, Sub, SubAssign};

use hvtrace_model::{Ticks, Window};
use serde::{Deserialize, Serialize};

/// A point on the trace's clock.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Moment(Ticks);

/// A length of time on the trace's clock.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Duration(Ticks);

/// The time from `start` until just before `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Period {
    pub start: Moment,
    pub end: Moment,
}

impl Moment {
    /// The moment at which the clock reads `ticks`.
    #[inline]
    pub const fn at(ticks: Ticks) -> Self {
        Self(ticks)
    }

    /// What the clock reads.
    #[inline]
    pub const fn ticks(self) -> Ticks {
        self.0
    }

    /// The time from this moment until `end`.
    #[inline]
    pub const fn until(self, end: Self) -> Period {
        Period { start: self, end }
    }
}

impl Duration {
    /// No time.
    pub const ZERO: Self = Self(0);
    /// Longer than any other.
    pub const MAX: Self = Self(Ticks::MAX);

    /// So many ticks.
    #[inline]
    pub const fn of(ticks: Ticks) -> Self {
        Self(ticks)
    }

    /// How many ticks it is.
    #[inline]
    pub const fn ticks(self) -> Ticks {
        self.0
    }

    /// Whether it is no time.
    #[inline]
    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }
}

impl Period {
    /// All of time.
    pub const ALWAYS: Self = Self { start: Moment(0), end: Moment(Ticks::MAX) };

    /// How long it lasts.
    #[inline]
    pub fn length(self) -> Duration {
        self.end - self.start
    }

    /// Whether it holds no time.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    /// Whether `moment` lies in it.
    #[inline]
    pub fn contains(self, moment: Moment) -> bool {
        self.start <= moment && moment < self.end
    }

    /// The part of it that lies in `other`. That may be empty, but never ends before it starts.
    #[inline]
    pub fn within(self, other: Self) -> Self {
        let start = self.start.max(other.start);
        let end = self.end.min(other.end).max(start);
        Self { start, end }
    }

    /// Whether it starts in `window`, or has any time there.
    #[inline]
    pub fn touches(self, window: Self) -> bool {
        window.contains(self.start) || !self.within(window).is_empty()
    }

    /// The readings of the clock that it covers.
    #[inline]
    pub fn ticks(self) -> Range<Ticks> {
        self.start.0..self.end.0
    }
}

impl From<Range<Ticks>> for Period {
    fn from(ticks: Range<Ticks>) -> Self {
        Self { start: Moment(ticks.start), end: Moment(ticks.end) }
    }
}

impl From<Window> for Period {
    fn from(window: Window) -> Self {
        window.clip(Self::ALWAYS.ticks()).into()
    }
}

impl Sub for Moment {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.0))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.0))
    }
}

impl Add for Duration {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Duration {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Duration {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Duration {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Mul<u64> for Duration {
    type Output = Self;

    #[inline]
    fn mul(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Div<u64> for Duration {
    type Output = Self;

    #[inline]
    fn div(self, divisor: u64) -> Self {
        Self(self.0 / divisor)
    }
}

impl Sum for Duration {
    fn sum<I: Iterator<Item = Self>>(durations: I) -> Self {
        durations.fold(Self::ZERO, Add::add)
    }
}

/// Converts the engine's limits, which are in seconds, to a trace's ticks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Rate {
    hz: u64,
}

impl Rate {
    /// Without a rate, a tick is taken for a nanosecond. That is within a small factor of any
    /// cycle counter, and the limits need no more.
    pub fn new(hz: Option<u64>) -> Self {
        Self { hz: hz.unwrap_or(1_000_000_000) }
    }

    pub fn convert(self, duration: std::time::Duration) -> Duration {
        let ticks = duration.as_nanos().saturating_mul(self.hz.into()) / 1_000_000_000;
        Duration(ticks.try_into().unwrap_or(Ticks::MAX))
    }

    #[inline]
    pub fn microseconds(self, count: u64) -> Duration {
        Duration(self.hz.saturating_mul(count) / 1_000_000)
    }
}
