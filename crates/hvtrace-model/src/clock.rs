//! A source's clock, and how it relates to the host's.

use serde::{Deserialize, Serialize};

/// A time or a duration on a trace's clock.
pub type Ticks = u64;

/// The clock that stamped a source's events.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clock {
    /// `tsc`, `arm-counter`, `monotonic` or the producer's own name; empty if unknown.
    pub name: String,
    /// Ticks a second, if known.
    pub hz: Option<u64>,
    /// No file states `hz`: it was worked out from events, and may be off by up to 1%.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rate_inferred: bool,
    /// Moments at which the recorder read this clock and the host's together, oldest first.
    pub readings: Vec<ClockReading>,
    /// The boot of the host that took `readings`: monotonic times compare only within one.
    pub boot_id: Option<String>,
}

/// One moment on three clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockReading {
    /// The source's clock.
    pub ticks: Ticks,
    /// The host's `CLOCK_MONOTONIC`.
    pub monotonic_ns: u64,
    /// Nanoseconds since the Unix epoch.
    pub wall_ns: u64,
}

impl Clock {
    /// A clock that is tied to no other.
    pub fn new(name: impl Into<String>, hz: Option<u64>) -> Self {
        Self { name: name.into(), hz: hz.filter(|&hz| hz > 0), ..Self::default() }
    }

    /// Whether both could be one counter. Two calibrations of one differ a little.
    pub fn rate_agrees_with(&self, other: &Self) -> bool {
        self.hz.zip(other.hz).is_none_or(|(own, other)| own.abs_diff(other) <= own / 100)
    }

    /// This clock, had it started `ticks` earlier.
    pub fn shifted(&self, ticks: i128) -> Self {
        let mut clock = self.clone();
        if ticks != 0 {
            for reading in &mut clock.readings {
                let later = i128::from(reading.ticks) + ticks;
                reading.ticks = later.clamp(0, Ticks::MAX.into()) as Ticks;
            }
            clock.name += ", shifted";
        }
        clock
    }

    /// A duration in seconds, if the rate is known.
    pub fn seconds(&self, ticks: Ticks) -> Option<f64> {
        self.hz.filter(|&hz| hz > 0).map(|hz| ticks as f64 / hz as f64)
    }

    /// A duration in ticks, if the rate is known. It saturates.
    pub fn ticks(&self, duration: std::time::Duration) -> Option<Ticks> {
        let ticks = duration.as_nanos().saturating_mul(self.hz?.into()) / 1_000_000_000;
        Some(ticks.try_into().unwrap_or(Ticks::MAX))
    }

    /// The wall-clock time of `time`, in nanoseconds since the Unix epoch, if the trace tells.
    pub fn wall_ns(&self, time: Ticks) -> Option<u64> {
        let near = self.readings.iter().min_by_key(|reading| reading.ticks.abs_diff(time))?;
        Some(extrapolate(time, (near.ticks, near.wall_ns), (self.hz?, 1_000_000_000)))
    }

    /// The inverse of [`Clock::wall_ns`].
    pub fn at_wall_ns(&self, ns: u64) -> Option<Ticks> {
        let near = self.readings.iter().min_by_key(|reading| reading.wall_ns.abs_diff(ns))?;
        Some(extrapolate(ns, (near.wall_ns, near.ticks), (1_000_000_000, self.hz?)))
    }
}

/// Carries `time` from one clock to another, given one moment on both and their rates.
fn extrapolate(time: u64, (here, there): (u64, u64), (from_hz, to_hz): (u64, u64)) -> u64 {
    let distance = u128::from(time.abs_diff(here)) * u128::from(to_hz) / u128::from(from_hz.max(1));
    let distance = distance.try_into().unwrap_or(u64::MAX);
    if time < here { there.saturating_sub(distance) } else { there.saturating_add(distance) }
}
