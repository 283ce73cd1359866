//! The clocks of processes.

use core::time::Duration;

use super::sys;
use crate::Clock;

/// The clock of a [`Provider`](super::Provider) that names none: the processor's counter.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use crate::clock::Native as DefaultClock;
/// The clock of a [`Provider`](super::Provider) that names none.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use Monotonic as DefaultClock;

/// `CLOCK_MONOTONIC`, for machines whose CPUs' counters are not in step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Monotonic;

impl Clock for Monotonic {
    #[inline]
    fn now(&self) -> u64 {
        sys::monotonic_ns()
    }

    fn name(&self) -> &'static str {
        "monotonic"
    }

    fn hz(&self) -> u64 {
        1_000_000_000
    }
}

/// Reads the clock that a pool's header names, if this machine has it.
#[doc(hidden)]
pub fn read_clock(name: &str) -> Option<u64> {
    let clocks: [&dyn Clock; 2] = [&DefaultClock, &Monotonic];
    clocks.into_iter().find(|clock| clock.name() == name).map(Clock::now)
}

/// Measures a clock's rate against the monotonic clock, in 10 ms and to a few parts in a million.
pub(super) fn measure_hz(clock: &impl Clock) -> u64 {
    let reading = || {
        let bracket = |_| {
            let (before, ticks, after) = (Monotonic.now(), clock.now(), Monotonic.now());
            (after - before, before.midpoint(after), ticks)
        };
        // The narrowest bracket is one that nothing interrupted.
        (0..32).map(bracket).min().unwrap_or_default()
    };
    let (_, start_ns, start) = reading();
    std::thread::sleep(Duration::from_millis(10));
    let (_, end_ns, end) = reading();
    (u128::from(end.saturating_sub(start)) * 1_000_000_000 / u128::from(end_ns - start_ns)) as u64
}
