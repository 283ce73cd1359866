//! Keeps tracing within its share of the time.
//!
//! A window is paid for by a pause after it. A routine window starts only once all earlier ones
//! are paid for. One for trouble may run up a small debt, which later routine ones wait out.

use std::time::{Duration, Instant};

/// The debt up to which trouble still gets a window, counted in windows.
const CREDIT_WINDOWS: u32 = 3;

/// Recording and explaining a window take CPU time too, which on a busy host is more than the
/// window lasts. Each second of it costs as much as this many seconds of tracing.
const CPU_WEIGHT: u32 = 2;

/// So that no share, however small, overflows a time.
const LONGEST_PAUSE: Duration = Duration::from_secs(365 * 86_400);

/// Why a window is traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trigger {
    Routine,
    Trouble,
}

impl Trigger {
    pub const ALL: [Self; 2] = [Self::Routine, Self::Trouble];

    pub fn name(self) -> &'static str {
        match self {
            Self::Routine => "routine",
            Self::Trouble => "trouble",
        }
    }
}

pub(crate) struct Budget {
    /// Above 0, and at most 1.
    share: f64,
    paid_until: Instant,
    last_price: Duration,
}

impl Budget {
    pub fn new(share: f64, now: Instant) -> Self {
        Self { share, paid_until: now, last_price: Duration::ZERO }
    }

    pub fn allows(&self, trigger: Trigger, now: Instant) -> bool {
        let debt = self.paid_until.saturating_duration_since(now);
        match trigger {
            Trigger::Routine => debt.is_zero(),
            Trigger::Trouble => debt <= self.last_price * CREDIT_WINDOWS,
        }
    }

    pub fn charge(&mut self, started: Instant, traced: Duration, cpu_time: Duration) {
        let cost = traced.max(cpu_time * CPU_WEIGHT);
        let price = (cost.as_secs_f64() / self.share).min(LONGEST_PAUSE.as_secs_f64());
        self.last_price = Duration::from_secs_f64(price);
        self.paid_until = self.paid_until.max(started) + self.last_price;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// The seconds of a day in which a window starts, if one is wanted in each.
    fn windows_in_a_day(trigger: Trigger, cpu_time: Duration) -> Vec<u32> {
        let start = Instant::now();
        let mut budget = Budget::new(0.01, start);
        let mut windows = Vec::new();
        for second in 0..86_400 {
            let now = start + SECOND * second;
            if budget.allows(trigger, now) {
                budget.charge(now, SECOND, cpu_time);
                windows.push(second);
            }
        }
        windows
    }

    #[test]
    fn routine_windows_take_their_share() {
        assert_eq!(windows_in_a_day(Trigger::Routine, SECOND / 10).len(), 864);
    }

    #[test]
    fn costly_windows_take_half_that_share_of_a_cpu() {
        assert_eq!(windows_in_a_day(Trigger::Routine, SECOND * 4).len(), 432 / 4);
    }

    #[test]
    fn trouble_is_traced_at_once_but_cannot_break_the_budget() {
        let windows = windows_in_a_day(Trigger::Trouble, Duration::ZERO);
        assert_eq!(windows[..5], [0, 1, 2, 3, 100]);
        assert_eq!(windows.len(), 864 + 3);
    }
}
