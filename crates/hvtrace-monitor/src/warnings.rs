//! Keeps a fault that lasts from filling the log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A warning is repeated after this long.
const REPEAT: Duration = Duration::from_secs(6 * 3600);
/// The most different warnings in that time.
const MOST_WARNINGS: usize = 64;

/// The warnings that were given lately.
#[derive(Default)]
pub(crate) struct Warnings(BTreeMap<String, Instant>);

impl Warnings {
    /// Whether to give this one now.
    pub fn admit(&mut self, text: &str, now: Instant) -> bool {
        self.0.retain(|_, given| now - *given < REPEAT);
        if self.0.contains_key(text) || self.0.len() == MOST_WARNINGS {
            return false;
        }
        self.0.insert(text.to_owned(), now);
        true
    }
}
