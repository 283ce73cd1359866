//! Straight lines from the host's time to the guest's, and regions of them.
//!
//! All times here are in the host's ticks. The guest's have been carried there roughly already, so
//! that a line only shifts and tilts them a little.

use std::ops::Range;

/// One guess at how the two clocks relate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Line {
    /// The host's time at which `offset` holds.
    pub pivot: f64,
    /// How far the guest's clock is ahead.
    pub offset: f64,
    /// How much faster the guest's clock runs, as a fraction.
    pub drift: f64,
}

impl Line {
    /// What the guest's clock shows at this time on the host's.
    #[inline]
    pub fn guest_time(&self, host_time: f64) -> f64 {
        host_time + self.offset + self.drift * (host_time - self.pivot)
    }

    /// The inverse of [`Line::guest_time`].
    pub fn host_time(&self, guest_time: f64) -> f64 {
        self.pivot + (guest_time - self.offset - self.pivot) / (1.0 + self.drift)
    }

    /// The same line, with another pivot.
    pub fn about(&self, pivot: f64) -> Self {
        Self { pivot, offset: self.guest_time(pivot) - pivot, drift: self.drift }
    }

    /// The most by which two lines disagree in this stretch of the host's time.
    pub fn distance(&self, other: &Self, during: &Range<f64>) -> f64 {
        let at = |time| (self.guest_time(time) - other.guest_time(time)).abs();
        at(during.start).max(at(during.end))
    }
}

/// All the lines whose offset and drift are near those of one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    pub centre: Line,
    pub offset_radius: f64,
    pub drift_radius: f64,
}

impl Region {
    /// The region that holds only `line`.
    pub fn of(line: Line) -> Self {
        Self { centre: line, offset_radius: 0.0, drift_radius: 0.0 }
    }

    /// The most by which any of its lines differs from the centre, at this time on the host.
    #[inline]
    pub fn radius_at(&self, host_time: f64) -> f64 {
        self.offset_radius + self.drift_radius * (host_time - self.centre.pivot).abs()
    }

    /// The greatest [`Region::radius_at`] in this stretch of the host's time.
    pub fn radius(&self, during: &Range<f64>) -> f64 {
        self.radius_at(during.start).max(self.radius_at(during.end))
    }

    /// Splits it by offset or by drift, whichever leaves more in doubt in this stretch.
    pub fn halves(&self, during: &Range<f64>) -> [Self; 2] {
        let is_offset_wider = 2.0 * self.offset_radius >= self.radius(during);
        [-1.0, 1.0].map(|side| {
            let mut half = *self;
            if is_offset_wider {
                half.offset_radius /= 2.0;
                half.centre.offset += side * half.offset_radius;
            } else {
                half.drift_radius /= 2.0;
                half.centre.drift += side * half.drift_radius;
            }
            half
        })
    }
}
