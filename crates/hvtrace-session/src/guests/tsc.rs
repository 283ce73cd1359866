//! From a guest's TSC to its host's, through every change of the offset between them.
//!
//! The host's TSC here is already scaled to the guest's rate, so the two differ by an offset alone.

use std::ops::Range;

use hvtrace_formats::linux::{TscOffsetChange, TscReading, Vcpu};
use hvtrace_model::{ClockMap, Ticks};

/// The most moments that are tried for a guest's first reading. Each reset of a VM adds one.
pub(super) const MOST_STARTS: usize = 8;

/// The host's scaled TSC, beside the clock of its trace.
pub(super) struct HostTsc {
    pub to_time: ClockMap,
    from_time: ClockMap,
}

impl HostTsc {
    /// `readings` are on the trace's clock. `None` if they are too few.
    pub fn scaled_for(vcpu: &Vcpu, readings: &[TscReading]) -> Option<Self> {
        let scaled = readings.iter().filter_map(|it| Some((vcpu.scaled(it.tsc)?, it.time)));
        let points: Vec<_> = scaled.collect();
        let inverse: Vec<_> = points.iter().map(|&(tsc, time)| (time, tsc)).collect();
        Some(Self {
            to_time: ClockMap::through(&points, None)?,
            from_time: ClockMap::through(&inverse, None)?,
        })
    }
}

/// The offsets that one vCPU had, oldest first. There is at least one.
#[derive(PartialEq)]
pub(super) struct Offsets(Vec<Epoch>);

/// A stretch of the host's TSC with one offset.
#[derive(PartialEq)]
struct Epoch {
    host_tsc: Range<i128>,
    offset: i128,
}

impl Offsets {
    /// `None` if the recorder could not read the offset, and no change tells it either.
    pub fn new(vcpu: &Vcpu, changes: &[TscOffsetChange], host: &HostTsc) -> Option<Self> {
        let mut offset = changes.first().map(|first| first.previous).or(vcpu.tsc_offset)?;
        let mut start = 0;
        let mut epochs = Vec::new();
        for change in changes {
            let end = host.from_time.unclamped(change.time);
            epochs.push(Epoch { host_tsc: start..end, offset: offset.into() });
            start = end;
            offset = change.next;
        }
        epochs.push(Epoch { host_tsc: start..u64::MAX.into(), offset: offset.into() });
        Some(Self(epochs))
    }

    pub fn has_changes(&self) -> bool {
        self.0.len() > 1
    }

    pub fn epoch_count(&self) -> usize {
        self.0.len()
    }

    /// From the guest's TSC to the host's, for a guest that recorded between two changes. An
    /// `index` past the last epoch stands for that.
    pub fn within_epoch(&self, index: usize) -> ClockMap {
        self.0[index.min(self.0.len() - 1)].to_host_tsc()
    }

    /// From the guest's TSC to the host's, with a step at each change.
    ///
    /// A TSC that is set back passes some values twice. They are given to the later time, because a
    /// VMM sets it back to hide a time in which the guest did not run.
    pub fn across_changes(&self) -> ClockMap {
        let mut points = Vec::new();
        let mut taken_from = i128::MAX;
        for epoch in self.0.iter().rev() {
            let first = (epoch.host_tsc.start + epoch.offset).max(0);
            let end = (epoch.host_tsc.end + epoch.offset).min(taken_from);
            if first < end {
                points.extend(epoch.point(end - 1));
                points.extend(epoch.point(first));
                taken_from = first;
            }
        }
        points.reverse();
        ClockMap::through(&points, Some((1, 1))).unwrap_or_else(|| self.within_epoch(0))
    }

    /// The host's TSC at each moment at which this vCPU's showed `guest_tsc`.
    fn moments_of(&self, guest_tsc: u64) -> impl Iterator<Item = u64> {
        self.0.iter().filter_map(move |epoch| {
            let host_tsc = i128::from(guest_tsc) - epoch.offset;
            epoch.host_tsc.contains(&host_tsc).then_some(host_tsc as u64)
        })
    }
}

impl Epoch {
    fn to_host_tsc(&self) -> ClockMap {
        ClockMap::pinned(0, -self.offset, (1, 1))
    }

    /// `guest_tsc` and the host's TSC at that moment, if both are in range.
    fn point(&self, guest_tsc: i128) -> Option<(Ticks, Ticks)> {
        Some((guest_tsc.try_into().ok()?, (guest_tsc - self.offset).try_into().ok()?))
    }
}

/// Maps from a guest's clock to the host's trace, for a clock that runs on steadily when the TSC
/// jumps, as kvm-clock does. `rates` are those of the two clocks.
///
/// The guest may have taken each of its `readings` on any of its `vcpus`, and at any moment at which
/// the TSC had that value. So there is a map for each moment of the first reading. Every later
/// reading is put where the time that has passed in the guest says.
pub(super) fn maps_of_steady_clock(
    readings: &[TscReading],
    vcpus: &[&Offsets],
    host: &HostTsc,
    rates: (u64, u64),
) -> Vec<ClockMap> {
    let moments: Vec<Vec<u64>> = readings.iter().map(|it| moments_on_any(vcpus, it.tsc)).collect();
    let Some(starts) = moments.first() else { return Vec::new() };

    let mut maps = Vec::new();
    for &start in starts.iter().take(MOST_STARTS) {
        let mut points = vec![(readings[0].time, start)];
        for (reading, moments) in readings.iter().zip(&moments).skip(1) {
            let (last_time, last_tsc) = points[points.len() - 1];
            let steady = ClockMap::pinned(last_time, host.to_time.unclamped(last_tsc), rates);
            let expected = host.from_time.apply(steady.apply(reading.time));
            let nearest = moments.iter().min_by_key(|moment| moment.abs_diff(expected));
            points.extend(nearest.map(|&moment| (reading.time, moment)));
        }
        maps.extend(ClockMap::through(&points, None).map(|map| map.then(&host.to_time)));
    }
    maps
}

fn moments_on_any(vcpus: &[&Offsets], guest_tsc: u64) -> Vec<u64> {
    let mut moments: Vec<_> = vcpus.iter().flat_map(|vcpu| vcpu.moments_of(guest_tsc)).collect();
    moments.sort_unstable();
    moments.dedup();
    moments
}
