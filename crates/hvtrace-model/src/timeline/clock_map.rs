//! Carries times from one clock to another.

use crate::{Clock, ClockReading, Ticks};

const NANOSECOND_HZ: u64 = 1_000_000_000;
/// Slopes are fixed-point numbers, so that an event costs no division.
const FRACTION_BITS: u32 = 56;
/// Clocks of one name whose readings differ by more than this are not one clock.
const AGREEMENT_NS: i128 = 1_000_000;

/// A rising function from ticks of one clock to ticks of another. The default changes nothing.
#[derive(Clone, Debug, Default)]
pub struct ClockMap {
    curves: Vec<Curve>,
    shift: i128,
    by_wall_clock: bool,
}

impl ClockMap {
    /// Relates two clocks of different recordings, or says why it cannot. They are one clock if
    /// they have one name on one boot of a host. Otherwise each needs readings: of the monotonic
    /// clock within a boot, and of the wall clock between boots.
    pub fn between(from: &Clock, to: &Clock) -> Result<Self, &'static str> {
        Self::relate(from, to, from.boot_id.is_some() && from.boot_id == to.boot_id)
    }

    /// As [`ClockMap::between`], for sources of one recording: they are taken to share a host
    /// unless their boot ids differ.
    pub fn within_recording(from: &Clock, to: &Clock) -> Result<Self, &'static str> {
        Self::relate(from, to, !differ(&from.boot_id, &to.boot_id))
    }

    /// `time` on the other clock, clamped to its range.
    #[inline]
    pub fn apply(&self, time: Ticks) -> Ticks {
        self.unclamped(time).clamp(0, Ticks::MAX.into()) as Ticks
    }

    /// Whether it changes nothing.
    pub fn is_identity(&self) -> bool {
        self.curves.is_empty() && self.shift == 0
    }

    /// Whether it is only as good as two wall clocks agree.
    pub fn is_by_wall_clock(&self) -> bool {
        self.by_wall_clock
    }

    /// Puts `from` at `to`, and goes on at the ratio of the two rates.
    pub fn pinned(from: Ticks, to: i128, (from_hz, to_hz): (u64, u64)) -> Self {
        if from_hz == to_hz {
            return Self::default().shifted(to - i128::from(from));
        }
        let curve = Curve::through(&[(from.into(), to)], slope(from_hz.into(), to_hz.into()));
        Self { curves: vec![curve], ..Self::default() }
    }

    /// Goes through these moments on both clocks, and outside them at the ratio of `rates`, or else
    /// at their own. Moments that do not rise are passed over. `None` if too few are left.
    pub fn through(moments: &[(Ticks, Ticks)], rates: Option<(u64, u64)>) -> Option<Self> {
        let points = rising(moments.iter().copied());
        let (run, rise) = match (rates, &points[..]) {
            (Some((from_hz @ 1.., to_hz @ 1..)), [_, ..]) => (from_hz.into(), to_hz.into()),
            (None, [first, .., last]) => (last.0 - first.0, last.1 - first.1),
            _ => return None,
        };
        Some(Self { curves: vec![Curve::through(&points, slope(run, rise))], ..Self::default() })
    }

    /// This map, and after it `next`.
    pub fn then(&self, next: &Self) -> Self {
        let mut both = self.clone();
        if !next.curves.is_empty() && both.shift != 0 {
            both.curves.push(Curve::through(&[(0, both.shift)], slope(1, 1)));
            both.shift = 0;
        }
        both.curves.extend_from_slice(&next.curves);
        both.by_wall_clock |= next.by_wall_clock;
        both.shifted(next.shift)
    }

    /// Moves all `maps` later if one of them would take its start to before tick 0. Returns the
    /// clock that they then lead to, which was `clock`.
    pub fn keep_after_zero(clock: &Clock, maps: &mut [Self], starts: &[Option<Ticks>]) -> Clock {
        let mapped =
            maps.iter().zip(starts).filter_map(|(map, &start)| Some(map.unclamped(start?)));
        let shift = -mapped.min().unwrap_or(0).min(0);
        for map in maps {
            map.shift += shift;
        }
        clock.shifted(shift)
    }

    fn shifted(self, by: i128) -> Self {
        Self { shift: self.shift + by, ..self }
    }

    /// `time` on the other clock, where it may lie before tick 0.
    #[inline]
    pub fn unclamped(&self, time: Ticks) -> i128 {
        self.curves.iter().fold(time.into(), |time, curve| curve.at(time)) + self.shift
    }

    fn relate(from: &Clock, to: &Clock, same_boot: bool) -> Result<Self, &'static str> {
        let host = |it: &ClockReading| if same_boot { it.monotonic_ns } else { it.wall_ns };
        let by_readings = Curve::to_host(from, host).and_then(|(there, _)| {
            let (_, back) = Curve::to_host(to, host)?;
            Ok(Self { curves: vec![there, back], shift: 0, by_wall_clock: !same_boot })
        });
        let near = from.rate_agrees_with(to);
        let agrees = |map: &Self| {
            let limit = i128::from(to.hz.unwrap_or(NANOSECOND_HZ)) * AGREEMENT_NS
                / i128::from(NANOSECOND_HZ);
            let ticks = from.readings.first().map_or(0, |reading| reading.ticks);
            (map.unclamped(ticks) - i128::from(ticks)).abs() <= limit.max(1)
        };
        if same_boot && from.name == to.name && near && by_readings.iter().all(agrees) {
            return Ok(Self::default());
        }
        by_readings
    }
}

pub(super) fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_some() && b.is_some() && a != b
}

/// Straight lines between points, and lines of a given slope before and after them.
#[derive(Clone, Debug)]
struct Curve {
    /// Never empty. Each has the slope up to the next.
    points: Vec<(i128, i128, i128)>,
    outer_slope: i128,
}

fn slope(run: i128, rise: i128) -> i128 {
    ((rise << FRACTION_BITS) + run / 2) / run.max(1)
}

/// The moments that are later on both clocks than all before them.
fn rising(moments: impl Iterator<Item = (u64, u64)>) -> Vec<(i128, i128)> {
    let mut points: Vec<(i128, i128)> = Vec::new();
    for (from, to) in moments {
        let point = (from.into(), to.into());
        if points.last().is_none_or(|last| last.0 < point.0 && last.1 < point.1) {
            points.push(point);
        }
    }
    points
}

impl Curve {
    fn through(points: &[(i128, i128)], outer_slope: i128) -> Self {
        let point = |(index, &(x, y)): (usize, &(i128, i128))| {
            let next = points.get(index + 1);
            (x, y, next.map_or(outer_slope, |&(next_x, next_y)| slope(next_x - x, next_y - y)))
        };
        Self { points: points.iter().enumerate().map(point).collect(), outer_slope }
    }

    /// From a clock's ticks to the host's nanoseconds, and back.
    fn to_host(
        clock: &Clock,
        host: impl Fn(&ClockReading) -> u64,
    ) -> Result<(Self, Self), &'static str> {
        // A wall clock can be set back; the readings that it spoils are passed over.
        let points = rising(clock.readings.iter().map(|reading| (reading.ticks, host(reading))));
        let (ticks, ns) = match (clock.hz.filter(|&hz| hz > 0), points.as_slice()) {
            (_, []) => return Err("nothing ties one of the clocks to a host's clock"),
            (Some(hz), _) => (hz.into(), NANOSECOND_HZ.into()),
            (None, [first, .., last]) => (last.0 - first.0, last.1 - first.1),
            (None, _) => return Err("the rate of one of the clocks is not known"),
        };
        let inverse: Vec<_> = points.iter().map(|&(x, y)| (y, x)).collect();
        Ok((Self::through(&points, slope(ticks, ns)), Self::through(&inverse, slope(ns, ticks))))
    }

    #[inline]
    fn at(&self, time: i128) -> i128 {
        let (x, y, slope) = match self.points.partition_point(|point| point.0 <= time) {
            0 => (self.points[0].0, self.points[0].1, self.outer_slope),
            after => self.points[after - 1],
        };
        let rise = (time - x).saturating_mul(slope).saturating_add(1 << (FRACTION_BITS - 1));
        y + (rise >> FRACTION_BITS)
    }
}
