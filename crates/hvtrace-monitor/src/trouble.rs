//! Tells from a VM's counters when it gets into trouble.
//!
//! Only the onset counts. Routine windows show trouble that lasts, and a VM that is always
//! throttled would otherwise use up the budget that the next victim needs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::host::{Counter, Gains};

/// Each counter, and its gain in a second that is trouble.
const SYMPTOMS: [(Counter, f64); 3] =
    [(Counter::WorstVcpuSteal, 0.05e9), (Counter::Throttled, 0.05e9), (Counter::MajorFaults, 50.0)];

/// Over less time than this, one ordinary wait would look like a high rate.
const SHORTEST_SPAN: Duration = Duration::from_millis(900);

/// A symptom that has been absent for this long is new when it returns.
const CALM: Duration = Duration::from_secs(60);

pub(crate) struct Detector {
    looked_at: Option<Instant>,
    symptoms: [Symptom; SYMPTOMS.len()],
}

#[derive(Clone, Copy, Default)]
struct Symptom {
    total: Option<u64>,
    last_seen: Option<Instant>,
}

impl Detector {
    pub fn new() -> Self {
        Self { looked_at: None, symptoms: Default::default() }
    }

    /// Whether a symptom has begun since the last look.
    pub fn sees_onset(&mut self, counters: &BTreeMap<Counter, Gains>, now: Instant) -> bool {
        let span = self.looked_at.map(|then| now - then);
        if span.is_some_and(|span| span < SHORTEST_SPAN) {
            return false;
        }
        self.looked_at = Some(now);

        let mut is_onset = false;
        for (symptom, (counter, limit)) in self.symptoms.iter_mut().zip(SYMPTOMS) {
            let Some(total) = counters.get(&counter).map(Gains::total) else { continue };
            let (Some(before), Some(span)) = (symptom.total.replace(total), span) else { continue };
            let rate = (total - before) as f64 / span.as_secs_f64();
            if rate >= limit {
                let last_seen = symptom.last_seen.replace(now);
                is_onset |= last_seen.is_none_or(|then| now - then > CALM);
            }
        }
        is_onset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_onset_of_each_symptom_counts() {
        let start = Instant::now();
        let mut detector = Detector::new();
        let mut counters = BTreeMap::<Counter, Gains>::new();
        // The VM had a bad past before the monitor started.
        let mut throttled_ns = 500_000_000_000;
        let mut faults = 0;
        let mut onsets = Vec::new();
        for second in 0..300 {
            let is_throttled = matches!(second, 10..100 | 130..140 | 250..260);
            throttled_ns += if is_throttled { 200_000_000 } else { 10_000_000 };
            faults += if second == 50 { 1000 } else { 1 };
            counters.entry(Counter::Throttled).or_default().observe(throttled_ns);
            counters.entry(Counter::MajorFaults).or_default().observe(faults);
            if detector.sees_onset(&counters, start + Duration::from_secs(second)) {
                onsets.push(second);
            }
        }
        assert_eq!(onsets, [10, 50, 250]);
    }
}
