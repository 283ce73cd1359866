//! Durations in logarithmic buckets that merge exactly.
//!
//! A host has a histogram for each of 1,000 vCPUs times 30 reasons, so only the buckets between the
//! least and the greatest value are stored; a general library's start at zero and are far larger.

use std::borrow::Cow;

use hvtrace_model::Ticks;
use serde::Serialize;

/// 32 buckets for each power of two: a percentile is within 1.6% of the true value.
const FINE: LogScale = LogScale { bits: 5 };

const RECENT: usize = 31;

/// A set of durations. Count, total, least and greatest are exact.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    count: u64,
    total: Ticks,
    min: Ticks,
    max: Ticks,
    first_bucket: usize,
    buckets: Vec<u64>,
    /// The buckets of the latest durations, not yet counted. Among thousands of histograms each
    /// count is a cache miss, and misses that come together overlap.
    recent: [u16; RECENT],
    recent_count: u16,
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

/// Numbers buckets from 0, so that each power of two has `1 << bits` of them.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct LogScale {
    pub bits: u32,
}

impl LogScale {
    /// The bucket that holds `value`.
    #[inline]
    pub fn bucket_of(self, value: Ticks) -> usize {
        let shift = (value | 1 << self.bits).ilog2() - self.bits;
        ((shift << self.bits) as usize) + (value >> shift) as usize
    }

    /// The least and the greatest value of a bucket.
    pub fn bounds(self, bucket: usize) -> (Ticks, Ticks) {
        let shift = (bucket >> self.bits).saturating_sub(1);
        let low = ((bucket - (shift << self.bits)) as u64) << shift;
        (low, low + ((1 << shift) - 1))
    }
}

impl Histogram {
    /// Adds one duration.
    #[inline]
    pub fn record(&mut self, value: Ticks) {
        self.min = if self.count == 0 { value } else { self.min.min(value) };
        self.max = self.max.max(value);
        self.count += 1;
        self.total = self.total.saturating_add(value);
        if usize::from(self.recent_count) >= RECENT {
            self.settle();
        }
        self.recent[usize::from(self.recent_count)] = FINE.bucket_of(value) as u16;
        self.recent_count += 1;
    }

    fn recent(&self) -> impl Iterator<Item = usize> + use<> {
        self.recent.into_iter().take(self.recent_count.into()).map(usize::from)
    }

    #[inline(never)]
    fn settle(&mut self) {
        self.recent().for_each(|bucket| *self.slot(bucket) += 1);
        self.recent_count = 0;
    }

    fn settled(&self) -> Cow<'_, Self> {
        let mut settled = Cow::Borrowed(self);
        if self.recent_count > 0 {
            settled.to_mut().settle();
        }
        settled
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
        // A power of two at a time, so that it is rare.
        let (low, high) = (bucket >> FINE.bits << FINE.bits, (bucket | ((1 << FINE.bits) - 1)) + 1);
        if self.buckets.is_empty() {
            self.first_bucket = low;
        }
        let first = self.first_bucket.min(low);
        let mut wider = vec![0; high.max(self.first_bucket + self.buckets.len()) - first];
        wider[self.first_bucket - first..][..self.buckets.len()].copy_from_slice(&self.buckets);
        (self.first_bucket, self.buckets) = (first, wider);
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
        other.recent().for_each(|bucket| *self.slot(bucket) += 1);
        let Some(last) = other.buckets.len().checked_sub(1) else { return };
        self.slot(other.first_bucket + last);
        self.slot(other.first_bucket);
        let ours = &mut self.buckets[other.first_bucket - self.first_bucket..];
        ours.iter_mut().zip(&other.buckets).for_each(|(ours, theirs)| *ours += theirs);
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
        let (rank, settled) = ((fraction * self.count as f64).ceil() as u64, self.settled());
        let mut seen = 0;
        let reached = settled.buckets.iter().position(|count| {
            seen += count;
            seen >= rank.max(1)
        });
        match reached.map(|index| FINE.bounds(settled.first_bucket + index)) {
            Some((low, high)) if rank < self.count => low.midpoint(high).clamp(self.min, self.max),
            _ => self.max,
        }
    }

    /// Each bucket that is not empty: its least value, its greatest, and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (Ticks, Ticks, u64)> {
        let settled = self.settled();
        (0..settled.buckets.len()).filter_map(move |index| {
            let count = Some(settled.buckets[index]).filter(|&count| count > 0)?;
            let (low, high) = FINE.bounds(settled.first_bucket + index);
            Some((low, high, count))
        })
    }

    /// The figures that reports show.
    pub fn distribution(&self) -> Distribution {
        let settled = self.settled();
        let (p50, p99) = (settled.percentile(0.5), settled.percentile(0.99));
        Distribution { count: self.count, total: self.total, p50, p99, max: self.max }
    }
}
