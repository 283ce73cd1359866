//! A quantity over time, in a few slices: how much it varies within a run says how much two runs
//! may differ by chance.

use hvtrace_model::Ticks;

const SLICES: usize = 32;

/// Amounts by time since the start. Slices double in width as the trace grows.
#[derive(Clone, Debug, Default)]
pub(super) struct Series {
    /// Slices are `1 << shift` ticks wide.
    shift: u32,
    slices: [u64; SLICES],
    /// How many events or spans there were.
    pub samples: u64,
}

/// A value, and the range that a repeat of the run would very likely give.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    pub samples: u64,
}

/// Standard errors to each side. Two ranges that do not touch are about three errors apart.
pub(super) const ERRORS: f64 = 2.2;

impl Series {
    fn widen_to(&mut self, time: Ticks) {
        while time >> self.shift >= SLICES as u64 {
            self.slices = std::array::from_fn(|index| {
                self.slices
                    .get(2 * index..2 * index + 2)
                    .map_or(0, |pair| pair[0].saturating_add(pair[1]))
            });
            self.shift += 1;
        }
    }

    /// Counts one event.
    #[inline]
    pub fn count(&mut self, time: Ticks) {
        self.widen_to(time);
        self.slices[(time >> self.shift) as usize] += 1;
        self.samples += 1;
    }

    /// Adds the ticks from `start` to `end`.
    #[inline]
    pub fn cover(&mut self, mut start: Ticks, end: Ticks) {
        self.widen_to(end);
        self.samples += u64::from(start < end);
        while start < end {
            let next = (start | ((1 << self.shift) - 1)).saturating_add(1).min(end);
            let slice = &mut self.slices[(start >> self.shift) as usize];
            *slice = slice.saturating_add(next - start);
            start = next;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.widen_to((SLICES as u64 - 1) << other.shift);
        for (index, &amount) in other.slices.iter().enumerate() {
            let slice = &mut self.slices[index.checked_shr(self.shift - other.shift).unwrap_or(0)];
            *slice = slice.saturating_add(amount);
        }
        self.samples += other.samples;
    }

    /// The amount for each tick of `duration`, times `scale`. However steady a run is, its ends may
    /// cut off one event more or less.
    pub fn estimate(&self, duration: Ticks, scale: f64) -> Estimate {
        let mut series = self.clone();
        series.widen_to(duration);
        let value =
            series.slices.iter().map(|&amount| amount as f64).sum::<f64>() / duration.max(1) as f64;
        // The last slice is only partly inside the trace.
        let whole = &series.slices[..(duration >> series.shift) as usize];
        let rate = |amount: u64| amount as f64 / (1u64 << series.shift) as f64;
        let squares: f64 = whole.iter().map(|&amount| (rate(amount) - value).powi(2)).sum();
        let margin =
            ERRORS * (squares / (whole.len() * whole.len().saturating_sub(1)).max(1) as f64).sqrt();
        let margin = margin.max(1.0 / duration.max(1) as f64);
        Estimate {
            value: value * scale,
            low: (value - margin) * scale,
            high: (value + margin) * scale,
            samples: self.samples,
        }
    }
}
