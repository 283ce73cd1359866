//! Ties a source's clock to the host's.

use std::time::{Duration, SystemTime};

use hvtrace::Clock as _;
use hvtrace::process::{DefaultClock, Monotonic};
use hvtrace_model::{Clock, ClockReading, Ticks};

/// Reads the clock that stamps a source's events.
pub type Counter = fn() -> Ticks;

/// Readings kept for one clock. Beyond that, every second one goes.
const READINGS: usize = 64;
const ATTEMPTS: usize = 8;
/// Long enough for a first rate that is right to a few parts in 100,000.
const CALIBRATION: Duration = Duration::from_millis(5);

/// The host's `CLOCK_MONOTONIC`, in nanoseconds.
pub fn monotonic() -> Ticks {
    Monotonic.now()
}

/// This machine's clock of that name: `tsc`, `cntvct` or `monotonic`.
pub fn host_counter(name: &str) -> Option<Counter> {
    match name {
        _ if name == DefaultClock.name() => Some(|| DefaultClock.now()),
        "monotonic" => Some(monotonic),
        _ => None,
    }
}

/// Reads `counter` between two readings of the host's clock, and keeps the tightest of a few tries.
pub fn clock_reading(counter: impl Fn() -> Ticks) -> ClockReading {
    let attempts = (0..ATTEMPTS).map(|_| {
        let before = monotonic();
        let ticks = counter();
        let wall_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let spread = monotonic() - before;
        (spread, ClockReading { ticks, monotonic_ns: before + spread / 2, wall_ns })
    });
    let (_, reading) = attempts.min_by_key(|&(spread, _)| spread).expect("there were attempts");
    reading
}

/// The readings of one clock. All its sources share them, so that they stay in step exactly.
pub(crate) struct Timeline {
    counter: Counter,
    readings: Vec<ClockReading>,
}

impl Timeline {
    pub fn new(counter: Counter, needs_rate: bool) -> Self {
        let mut timeline = Self { counter, readings: vec![clock_reading(counter)] };
        if needs_rate {
            std::thread::sleep(CALIBRATION);
            timeline.read();
        }
        timeline
    }

    pub fn read(&mut self) {
        if self.readings.len() == READINGS {
            self.readings = self.readings.iter().copied().step_by(2).collect();
        }
        self.readings.push(clock_reading(self.counter));
    }

    /// Gives `clock` the readings, and the measured rate unless its producer `stated` one.
    pub fn stamp(&self, clock: &mut Clock, stated: bool) {
        clock.readings.clone_from(&self.readings);
        if clock.boot_id.is_none() {
            let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
            clock.boot_id = id.ok().map(|id| id.trim().into());
        }
        if !stated {
            clock.hz = self.rate();
        }
    }

    fn rate(&self) -> Option<u64> {
        let first = self.readings.first()?;
        let last = self.readings.last()?;
        let ticks = u128::from(last.ticks.checked_sub(first.ticks)?) * 1_000_000_000;
        let hz = ticks.checked_div((last.monotonic_ns - first.monotonic_ns).into())?;
        hz.try_into().ok().filter(|&hz| hz > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_rate_is_measured_and_a_stated_one_is_kept() {
        let mut timeline = Timeline::new(|| monotonic() * 3, true);
        (0..1000).for_each(|_| timeline.read());
        let (mut measured, mut stated) = (Clock::default(), Clock::new("own", Some(7)));
        timeline.stamp(&mut measured, false);
        timeline.stamp(&mut stated, true);
        assert!(measured.hz.unwrap().abs_diff(3_000_000_000) < 30_000_000, "{measured:?}");
        assert_eq!(stated.hz, Some(7));
        assert!(stated.readings.len() <= READINGS);
    }
}
