//! The VM profiler: its settings, when it samples, and the events of a sample.

use crate::ev;
use core::{fmt, ops::RangeInclusive};
use hvtrace::{Sink, trace};

/// The most return addresses in a sample.
pub const MAX_STACK_FRAMES: usize = 40;
const FRAMES_PER_EVENT: usize = 10;

/// The profiler's settings, within their ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SamplerConfig {
    period_us: u64,
    stack_frames: usize,
}

impl SamplerConfig {
    /// Checks `vmprofiler_period_us` and `vmprofiler_stack_frames`. Zero means the default, which
    /// is 500 µs and 40 frames.
    pub fn new(period_us: u64, stack_frames: u64) -> Result<Self, RangeError> {
        let setting = |field, value, default, range: RangeInclusive<u64>| match value {
            0 => Ok(default),
            _ if range.contains(&value) => Ok(value),
            _ => Err(RangeError { field, value, range }),
        };
        let most = MAX_STACK_FRAMES as u64;
        Ok(Self {
            period_us: setting("vmprofiler_period_us", period_us, 500, 50..=60_000_000)?,
            stack_frames: setting("vmprofiler_stack_frames", stack_frames, most, 1..=most)?
                as usize,
        })
    }

    /// The time between a CPU's samples.
    pub fn period_us(self) -> u64 {
        self.period_us
    }

    /// The most return addresses to collect.
    pub fn stack_frames(self) -> usize {
        self.stack_frames
    }
}

/// A setting that is neither zero nor in its range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RangeError {
    field: &'static str,
    value: u64,
    range: RangeInclusive<u64>,
}

impl fmt::Display for RangeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { field, value, .. }, min, max) = (self, self.range.start(), self.range.end());
        write!(f, "{field} is {value}; it must be from {min} to {max}, or 0 for the default")
    }
}

impl core::error::Error for RangeError {}

/// What a CPU's sampler is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SamplerMode {
    /// The CPU is idle. Periods get no numbers, so readers count them as IDLE.
    Idle,
    /// The group is masked. Periods use up numbers, so readers count them as UNKNOWN.
    Masked,
    /// A partition runs, and is sampled.
    Sampling,
}

/// When one CPU's samples are due, and their numbers.
///
/// They keep to a fixed grid, so that a VM which runs in short bursts gets its fair share although
/// the timer is off between them.
#[derive(Clone, Copy, Debug)]
pub struct SampleClock {
    period: u64,
    due: u64,
    next_number: u64,
    mode: SamplerMode,
}

impl SampleClock {
    /// The clock of an idle CPU. Times are in ticks.
    pub fn new(period: u64, now: u64) -> Self {
        let period = period.max(1);
        Self { period, due: now + period, next_number: 0, mode: SamplerMode::Idle }
    }

    /// When the timer should fire, if at all.
    pub fn deadline(&self) -> Option<u64> {
        (self.mode == SamplerMode::Sampling).then_some(self.due)
    }

    /// Changes the mode from `now` on.
    pub fn set_mode(&mut self, mode: SamplerMode, now: u64) {
        if mode != self.mode {
            self.skip_to(now);
            self.mode = mode;
        }
    }

    /// The number of the sample to take, if one is due. Earlier ones that are overdue are missed.
    pub fn take(&mut self, now: u64) -> Option<u64> {
        self.deadline().filter(|&due| due <= now)?;
        self.skip_to(now);
        Some(self.next_number - 1)
    }

    /// Gives up the samples that were due by `now`.
    pub fn skip_to(&mut self, now: u64) {
        let periods = now.checked_sub(self.due).map_or(0, |late| late / self.period + 1);
        self.due += periods * self.period;
        if self.mode != SamplerMode::Idle {
            self.next_number += periods;
        }
    }
}

/// Where a CPU was when its timer fired: the fields of [`ev::vm_profile()`], which are fixed.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// From [`SampleClock::take`].
    pub number: u64,
    /// The partition's id.
    pub vmid: u16,
    /// The address space within it.
    pub asid: u16,
    /// The process, as far as the hypervisor can tell.
    pub pid: u32,
    /// The partition is a sidekick.
    pub is_sk: bool,
    /// It was at EL0.
    pub is_el0: bool,
    /// The next instruction.
    pub pc: u64,
    /// Return addresses, innermost first, then zeros.
    pub callers: [u64; MAX_STACK_FRAMES],
    /// How many there are.
    pub depth: usize,
}

impl Sample {
    /// Logs a `vm_profile` event, and as many `vm_profile_ex` as the stack needs.
    pub fn log(&self, sink: impl Sink) {
        let Self { number, vmid, asid, pid, is_sk, is_el0, pc, .. } = *self;
        let parts = self.callers.as_chunks::<FRAMES_PER_EVENT>().0;
        for (index, &[a, b, c, d, e, f, g, h, i, j]) in parts.iter().enumerate() {
            let n =
                self.depth.saturating_sub(index * FRAMES_PER_EVENT).min(FRAMES_PER_EVENT) as u16;
            match (index, n) {
                (0, _) => trace!(
                    sink,
                    ev::vm_profile(
                        number, vmid, asid, pid, is_sk, is_el0, n, pc, a, b, c, d, e, f, g, h, i, j
                    )
                ),
                (_, 0) => break,
                _ => trace!(sink, ev::vm_profile_ex(number, vmid, n, a, b, c, d, e, f, g, h, i, j)),
            }
        }
    }
}
