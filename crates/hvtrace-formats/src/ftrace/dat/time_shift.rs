//! The option in which trace-cmd stores how a guest's clock relates to its host's.
//!
//! It has the host file's id, flags, and for each CPU a list of samples: their times, then their
//! offsets, then their scaling ratios. Newer files end with each ratio's fraction bits.

use hvtrace_model::{Correction, PairedHost};

use super::scanner::{Scan, Scanner};
use crate::ftrace::CPU_LIMIT;

/// The flag that says that the offset drifts from one sample to the next, rather than jumps.
const INTERPOLATE: u64 = 1;

#[derive(Clone, Copy, Default)]
struct Sample {
    /// On the guest's clock.
    time: u64,
    offset: i64,
    ratio: u64,
    fraction_bits: u32,
}

pub(super) struct TimeShift {
    host_id: u64,
    interpolates: bool,
    cpus: Vec<Vec<Sample>>,
}

impl TimeShift {
    /// Reads an option of `size` bytes.
    pub fn read(data: &mut Scanner, size: u64) -> Scan<Self> {
        let end = data.offset().saturating_add(size);
        let host_id = data.number(8)?;
        let interpolates = data.number(4)? & INTERPOLATE != 0;
        let mut cpus = Vec::new();
        for _ in 0..data.number(4)?.min(CPU_LIMIT) {
            let mut samples = Vec::new();
            for _ in 0..data.number(4)? {
                samples.push(Sample { time: data.number(8)?, ..Sample::default() });
            }
            for sample in &mut samples {
                sample.offset = data.number(8)? as i64;
            }
            for sample in &mut samples {
                sample.ratio = data.number(8)?;
            }
            cpus.push(samples);
        }
        if data.offset() < end {
            for sample in cpus.iter_mut().flatten() {
                sample.fraction_bits = data.number(8)?.min(63) as u32;
            }
        }
        cpus.iter_mut().for_each(|samples| samples.sort_by_key(|sample| sample.time));
        Ok(Self { host_id, interpolates, cpus })
    }

    /// `added_ticks` is what this file's reader adds to each of its times.
    pub fn paired_host(&self, added_ticks: i64) -> PairedHost {
        let corrections = self.cpus.iter().map(|samples| self.correction(samples, added_ticks));
        PairedHost { id: self.host_id, cpus: (0..).zip(corrections).collect() }
    }

    fn correction(&self, samples: &[Sample], added_ticks: i64) -> Correction {
        let mut times = Vec::new();
        for (index, sample) in samples.iter().enumerate() {
            let next = samples.get(index + 1).filter(|_| !self.interpolates);
            let jump = next.filter(|next| next.offset != sample.offset);
            let just_before_jump = jump.map(|next| next.time.saturating_sub(1));
            for time in [sample.time].into_iter().chain(just_before_jump) {
                times.extend(time.checked_add_signed(added_ticks).zip(sample.host_time(time)));
            }
        }
        Correction { times, rates: samples.first().map_or((1, 1), Sample::rates) }
    }
}

impl Sample {
    /// The guest's rate and the host's.
    fn rates(&self) -> (u64, u64) {
        if self.ratio <= 1 { (1, 1) } else { (self.ratio, 1 << self.fraction_bits) }
    }

    /// KVM scales the host's TSC and then adds its offset. The file holds that ratio, and the
    /// negative of that offset.
    fn host_time(&self, guest_time: u64) -> Option<u64> {
        let (guest_rate, host_rate) = self.rates();
        let scaled = u128::from(guest_time.checked_add_signed(self.offset)?);
        (scaled * u128::from(host_rate) / u128::from(guest_rate)).try_into().ok()
    }
}
