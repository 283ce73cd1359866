//! Counting the instructions of a sample and of a PMU switch, under `-icount`.

use crate::{Image, Platform, root};
use anyhow::{Context, Result};
use hvtrace_arm::Profile;
use std::path::Path;
use std::time::Duration;

/// Instructions, as a guest that times itself sees them.
#[derive(Clone, Copy, Debug)]
pub struct ProfileCost {
    /// A sample of ten frames, from the exit to the next entry.
    pub sample: f64,
    /// Leaving the CPU and coming back, on a machine where no VM has a PMU.
    pub switch: f64,
    /// The same, while another VM of that CPU has its counters enabled.
    pub switch_beside_pmu: f64,
    /// The same, for a VM that has a PMU itself.
    pub switch_with_pmu: f64,
}

impl ProfileCost {
    /// Boots four machines in `folder`.
    pub fn measure(folder: &Path) -> Result<Self> {
        let mut platform = Platform::load(&root().join("hypervisor/platforms/profile-cost.toml"))?;
        let (sampled, alone) = run(&platform, folder)?;
        let samples = sampled / (platform.vmprofiler_period_us * 1000) as f64;

        platform.profile = Profile::ProdNsr;
        platform.partitions[1].arguments = vec![1];
        let mut switch = |neighbour, own| {
            platform.partitions[0].enable_pmu_virtualization = neighbour;
            platform.partitions[1].enable_pmu_virtualization = own;
            // The counter ticks once in 16 instructions, which rounding hides.
            run(&platform, folder).map(|(nanos, switches)| (nanos / switches).round())
        };
        Ok(Self {
            sample: ((sampled - alone) / samples).round(),
            switch: switch(false, false)?,
            switch_beside_pmu: switch(true, false)?,
            switch_with_pmu: switch(true, true)?,
        })
    }
}

fn run(platform: &Platform, folder: &Path) -> Result<(f64, f64)> {
    const LABEL: &str = "[cost] ";
    let line = Image::build(platform, folder)?.boot(Duration::from_secs(120))?.wait_for(LABEL)?;
    let (first, second) = line[LABEL.len()..].split_once(' ').context("two numbers")?;
    Ok((first.parse()?, second.parse()?))
}
