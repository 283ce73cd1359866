//! `--from` and `--until`.

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Timestamp, civil, tz};

use super::FilterError;
use crate::units::{parse_duration, parse_integer};
use crate::{Ticks, Trace};

const DAY_NS: u64 = 86_400_000_000_000;

/// A point in a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// `81234567`: a reading of the trace's clock, as JSON output gives it.
    Tick(Ticks),
    /// `1.5s`: after the first event.
    After(Duration),
    /// `+5000`: ticks after the first event.
    TicksAfter(Ticks),
    /// `-1.5s`: before the last event.
    BeforeEnd(Duration),
    /// `-5000`: ticks before the last event.
    TicksBeforeEnd(Ticks),
    /// `2026-03-01T12:00:00.25Z`: nanoseconds since the Unix epoch.
    Wall(u64),
    /// `12:00:00.25`: nanoseconds since midnight UTC, on the day nearest the first event.
    TimeOfDay(u64),
}

impl FromStr for Moment {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        let text = text.trim();
        let span = |text, ticks: fn(Ticks) -> Self, duration: fn(Duration) -> Self| {
            parse_integer(text).map(ticks).or_else(|| parse_duration(text).ok().map(duration))
        };
        let moment = match text.split_at_checked(1) {
            Some(("+", rest)) => span(rest, Self::TicksAfter, Self::After),
            Some(("-", rest)) => span(rest, Self::TicksBeforeEnd, Self::BeforeEnd),
            _ if text.get(4..5) == Some("-") => wall_time(text).map(Self::Wall),
            _ if text.contains(':') => {
                wall_time(&format!("1970-01-02T{text}")).map(|ns| Self::TimeOfDay(ns % DAY_NS))
            }
            _ => span(text, Self::Tick, Self::After),
        };
        moment.ok_or_else(|| {
            FilterError(
                "expected an offset (1.5s, or -20ms from the end), a tick of the trace's clock \
                 (81234567, or +5000 from the start) or a time (2026-03-01T12:00:00Z, 12:00:00.25)"
                    .into(),
            )
        })
    }
}

/// ISO 8601, in UTC unless it ends in an offset such as `+02:00`.
fn wall_time(text: &str) -> Option<u64> {
    let timestamp = match text.parse::<Timestamp>() {
        Ok(timestamp) => timestamp,
        Err(_) => tz::Offset::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok()?,
    };
    timestamp.as_nanosecond().try_into().ok()
}

impl Moment {
    /// The moment on the trace's clock. One counted from the end may cost a pass over the trace.
    pub fn resolve(self, trace: &Trace) -> Result<Ticks, FilterError> {
        let clock = &trace.clock;
        let first = || trace.first_time().unwrap_or(0);
        let ticks = |duration| {
            clock.ticks(duration).ok_or_else(|| {
                FilterError(
                    "the trace does not give its clock rate: supply it with --hz, \
                     or count in ticks, such as +5000"
                        .into(),
                )
            })
        };
        let no_wall_clock =
            || FilterError("the trace has no wall-clock time: give an offset, such as 1.5s".into());
        Ok(match self {
            Self::Tick(tick) => tick,
            Self::After(duration) => ticks(duration)?.saturating_add(first()),
            Self::TicksAfter(ticks) => ticks.saturating_add(first()),
            Self::BeforeEnd(duration) => Self::TicksBeforeEnd(ticks(duration)?).resolve(trace)?,
            Self::TicksBeforeEnd(ticks) => trace.last_time().unwrap_or(0).saturating_sub(ticks),
            Self::Wall(ns) => clock.at_wall_ns(ns).ok_or_else(no_wall_clock)?,
            Self::TimeOfDay(ns) => {
                let start = clock.wall_ns(first()).ok_or_else(no_wall_clock)?;
                let day = start.saturating_add(DAY_NS / 2).saturating_sub(ns) / DAY_NS;
                Self::Wall((day * DAY_NS).saturating_add(ns)).resolve(trace)?
            }
        })
    }
}

/// Times from `from` up to, but without, `until`: windows that meet never share an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// The first tick inside.
    pub from: Option<Ticks>,
    /// The first tick outside.
    pub until: Option<Ticks>,
}

impl Window {
    pub(super) fn new(
        trace: &Trace,
        from: Option<Moment>,
        until: Option<Moment>,
    ) -> Result<Self, FilterError> {
        let resolve = |flag: &str, moment: Option<Moment>| {
            let tick = moment.map(|moment| moment.resolve(trace)).transpose();
            tick.map_err(|error| FilterError(format!("{flag}: {error}")))
        };
        let window = Self { from: resolve("--from", from)?, until: resolve("--until", until)? };
        if let Self { from: Some(from), until: Some(until) } = window
            && from > until
        {
            return Err(FilterError(format!("--from (tick {from}) is after --until ({until})")));
        }
        if let Some(Moment::Tick(until)) = until
            && let Some(first) = trace.first_time().filter(|&first| until < first)
        {
            trace.diagnostics.note("window_before_trace", || {
                format!(
                    "--until {until} is before the first event, at tick {first}; \
                     to count from there, write +{until} for ticks or {until}s for seconds"
                )
            });
        }
        Ok(window)
    }

    /// Whether it restricts nothing.
    pub fn is_all(&self) -> bool {
        *self == Self::default()
    }

    /// Whether `time` is inside.
    #[inline]
    pub fn contains(&self, time: Ticks) -> bool {
        self.from.is_none_or(|from| from <= time) && self.until.is_none_or(|until| time < until)
    }

    /// The part of `span` that is inside. It may be empty, but never runs backwards.
    #[inline]
    pub fn clip(&self, span: Range<Ticks>) -> Range<Ticks> {
        let start = span.start.max(self.from.unwrap_or(0));
        start..span.end.min(self.until.unwrap_or(Ticks::MAX)).max(start)
    }
}
