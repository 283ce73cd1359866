//! Counting the instructions that tracing adds to a null hypercall.
//!
//! A guest times thousands of calls under `-icount`, where the counter advances by instructions. So
//! the figures are exact averages that include opening new chunks, and the registers that trace
//! points make the compiler spill.

use crate::{Build, Image, Platform, root};
use anyhow::{Context, Result};
use std::path::Path;
use std::time::Duration;

/// `vcpu_exit`, `trap_begin`, `hypercall`, `trap_end` and `vcpu_enter`.
const EVENTS_PER_CALL: f64 = 5.0;

/// Instructions for one call, the guest's loop included.
#[derive(Clone, Copy, Debug)]
pub struct NullCost {
    pub all_on: f64,
    pub all_off: f64,
    pub compiled_out: f64,
    /// With every `trace!` line taken out of the source.
    pub never_written: f64,
}

impl NullCost {
    /// Boots the three builds in `folder`.
    pub fn measure(folder: &Path) -> Result<Self> {
        let mut platform = Platform::load(&root().join("hypervisor/platforms/null-cost.toml"))?;
        let [all_on, all_off] = run(&platform, Build::Traced, folder)?;
        platform.log_size = 0;
        let [_, compiled_out] = run(&platform, Build::Production, folder)?;
        let [_, never_written] = run(&platform, Build::NoTracePoints, folder)?;
        Ok(Self { all_on, all_off, compiled_out, never_written })
    }

    pub fn per_event_logged(&self) -> f64 {
        (self.all_on - self.never_written) / EVENTS_PER_CALL
    }

    pub fn per_event_skipped(&self) -> f64 {
        (self.all_off - self.never_written) / EVENTS_PER_CALL
    }
}

fn run(platform: &Platform, build: Build, folder: &Path) -> Result<[f64; 2]> {
    let mut machine = Image::build_with(platform, build, folder)?.boot(Duration::from_secs(120))?;
    let mut figure = |label: &str| -> Result<f64> {
        let line = machine.wait_for(label)?;
        let (nanos, calls) = line[label.len()..].split_once(' ').context("two numbers")?;
        // The counter ticks once in 16 instructions, which rounding hides.
        Ok((nanos.parse::<f64>()? / calls.parse::<f64>()? * 10.0).round() / 10.0)
    };
    Ok([figure("[cost] on ")?, figure("[cost] off ")?])
}
