//! Durations in logarithmic buckets that merge exactly.
//!
//! A host has a histogram for each of 1,000 vCPUs times 30 reasons, so only the buckets between the
//! least and the greatest value are stored; a general library's start at zero and are far larger.

use hvtrace_model::Ticks;
use serde::{Deserialize, Serialize};

/// 32 buckets for each power of two: a percentile is within 1.6% of the true value.
const FINE_BITS: u32 = 5;

/// A set of durations. Count, total, least and greatest are exact.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Histogram {
    count: u64,
    total: Ticks,
    min: Ticks,
    max: Ticks,
    first_bucket: usize,
    buckets: Vec<u64>,
}

/// A [`Histogram`] as reports show it. With a `count` of 0, all are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Distribution {
    pub count: u64,
    pub total: Ticks,
    pub p50: Ticks,
    pub p99: Ticks,
    pub max: Ticks,
}

#[inline]
fn bucket_of(value: Ticks) -> usize {
    let shift = (value | 1 << FINE_BITS).ilog2() - FINE_BITS;
    ((shift << FINE_BITS) as usize) + (value >> shift) as usize
}

/// The least and the greatest value of a bucket.
fn bounds(bucket: usize) -> (Ticks, Ticks) {
    let shift = (bucket >> FINE_BITS).saturating_sub(1);
    let low = ((bucket - (shift << FINE_BITS)) as u64) << shift;
    (low, low + ((1 << shift) - 1))
}

impl Histogram {
    /// Adds one duration.
    #[inline]
    pub fn record(&mut self, value: Ticks) {
        self.min = if self.count == 0 { value } else { self.min.min(value) };
        self.max = self.max.max(value);
        self.count += 1;
        self.total = self.total.saturating_add(value);
        *self.slot(bucket_of(value)) += 1;
    }

    #[inline]
    fn slot(&mut self, bucket: usize) -> &mut u64 {
        if bucket.wrapping_sub(self.first_bucket) >= self.buckets.len() {
            self.widen(bucket);
        }
        &mut self.buckets[bucket - self.first_bucket]
    }

    #[cold]
    fn widen(&mut self, bucket: usize) {
        if self.buckets.is_empty() {
            self.first_bucket = bucket;
        }
        let below = self.first_bucket.saturating_sub(bucket);
        self.buckets.splice(..0, std::iter::repeat_n(0, below));
        self.first_bucket -= below;
        self.buckets.resize(self.buckets.len().max(bucket - self.first_bucket + 1), 0);
    }

    /// Adds all of `other`. The result is what recording both sets would have given.
    pub fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
        self.max = self.max.max(other.max);
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        for (index, &count) in other.buckets.iter().enumerate() {
            *self.slot(other.first_bucket + index) += count;
        }
    }

    /// How many durations there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their sum.
    pub fn total(&self) -> Ticks {
        self.total
    }

    /// The greatest.
    pub fn max(&self) -> Ticks {
        self.max
    }

    /// The duration that `fraction` (0 to 1) of them do not exceed.
    pub fn percentile(&self, fraction: f64) -> Ticks {
        let rank = (fraction * self.count as f64).ceil() as u64;
        let mut seen = 0;
        let reached = self.buckets().find(|&(_, _, count)| {
            seen += count;
            seen >= rank
        });
        match reached {
            Some((low, high, _)) if rank < self.count => {
                low.midpoint(high).clamp(self.min, self.max)
            }
            _ => self.max,
        }
    }

    /// Each bucket that is not empty: its least value, its greatest, and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (Ticks, Ticks, u64)> {
        self.buckets.iter().enumerate().filter(|&(_, &count)| count > 0).map(|(index, &count)| {
            let (low, high) = bounds(self.first_bucket + index);
            (low, high, count)
        })
    }

    /// The figures that reports show.
    pub fn distribution(&self) -> Distribution {
        let (p50, p99) = (self.percentile(0.5), self.percentile(0.99));
        Distribution { count: self.count, total: self.total, p50, p99, max: self.max }
    }
}
