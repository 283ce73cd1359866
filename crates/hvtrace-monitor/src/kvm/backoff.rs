//! Spaces out a costly search for something that mostly changes while a process is young.

use std::time::{Duration, Instant};

/// Each wait is as long as the process has been known, up to between 30 and 60 seconds.
pub(super) struct Backoff {
    known_since: Instant,
    longest_wait: Duration,
    next_turn: Instant,
}

impl Backoff {
    /// The first turn is now. The `pid` spreads the turns of processes that were found together.
    pub fn new(now: Instant, pid: u32) -> Self {
        let longest_wait = Duration::from_secs(30 + u64::from(pid % 30));
        Self { known_since: now, longest_wait, next_turn: now }
    }

    /// Whether it is time to search.
    pub fn take_turn(&mut self, now: Instant) -> bool {
        if now < self.next_turn {
            return false;
        }
        let age = now - self.known_since;
        self.next_turn = now + age.min(self.longest_wait);
        true
    }
}
