//! Durations that are far longer than the rest, and too rare to move a percentile.

use super::Status;
use super::series::{ERRORS, Estimate};
use crate::Histogram;

/// A stall takes this many times the lower of the two 99th percentiles.
const TIMES_P99: f64 = 10.0;
/// Against none, so many are worth a mention although chance could explain them.
const A_FEW: f64 = 3.0;

pub(super) struct Stalls {
    pub status: Status,
    /// The duration that a stall exceeds.
    pub limit: f64,
    /// The fraction of each side's durations that are stalls.
    pub fractions: [Estimate; 2],
}

/// Each side comes with the length of its tick. Gives nothing unless the stalls differ in number,
/// and by enough time to move the mean duration by `floor`.
pub(super) fn compare(sides: [(&Histogram, f64); 2], floor: f64) -> Option<Stalls> {
    let lower =
        |of: fn(&Histogram) -> f64| (of(sides[0].0) * sides[0].1).min(of(sides[1].0) * sides[1].1);
    let limit = TIMES_P99 * lower(|all| all.percentile(0.99).max(1) as f64);
    let mean = lower(|all| all.total() as f64 / all.count() as f64);
    let [(old_cost, before), (new_cost, after)] = sides.map(|(all, tick)| {
        let (mut count, mut ticks) = (0, 0.0);
        for (low, _, times) in all.buckets().filter(|bucket| bucket.0 as f64 * tick > limit) {
            count += times;
            ticks += low as f64 * tick * times as f64;
        }
        // The root of a count of rare events has a standard error of a half, whatever the count.
        let (root, samples) = ((count as f64 + 0.375).sqrt(), all.count() as f64);
        let [low, high] = [-ERRORS, ERRORS].map(|by| (root + by / 2.0).max(0.0).powi(2) / samples);
        (
            ticks / samples,
            Estimate { value: count as f64 / samples, low, high, samples: all.count() },
        )
    });
    let (rarer, commoner) = (before.value.min(after.value), before.value.max(after.value));
    let status =
        if (new_cost - old_cost).abs() < floor * mean || commoner - rarer < floor * before.value {
            return None;
        } else if after.low > before.high || after.high < before.low {
            Status::Changed
        } else if rarer == 0.0 && commoner * before.samples.min(after.samples) as f64 >= A_FEW {
            Status::SmallSample
        } else {
            return None;
        };
    Some(Stalls { status, limit, fractions: [before, after] })
}
