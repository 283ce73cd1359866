//! Who gets which performance monitors, and the settings of the profilers.

use crate::platform::{Device, Partition, Platform};
use crate::{check, values};
use anyhow::{Context, Result, bail, ensure};
use hvtrace_arm::{SamplerConfig, boot, pmu::Rights};
use serde::Deserialize;

/// The platform's monitors outside the CPUs.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UncorePmu {
    pub address: u64,
    #[serde(deserialize_with = "values::size")]
    pub size: u64,
    pub irq: Option<u64>,
    /// With this, a Linux owner gets a node in its device tree.
    pub compatible: Option<String>,
}

impl UncorePmu {
    fn device(&self) -> Device {
        Device { address: self.address, size: self.size, irq: self.irq }
    }
}

impl Partition {
    pub fn pmu_rights(&self) -> Rights {
        let mut rights = Rights::default();
        rights.enable_pmu_virtualization = self.enable_pmu_virtualization;
        rights.is_vm_pmu_control_privileged = self.is_vm_pmu_control_privileged;
        rights.enable_uncore_pmu_passthru = self.enable_uncore_pmu_passthru;
        rights
    }
}

impl Platform {
    /// What is accepted, but should be changed.
    pub fn warnings(&self) -> Vec<String> {
        let of = |vm: &Partition| -> Vec<_> {
            let texts = vm.pmu_rights().warnings(self.profile);
            texts.map(|text| format!("[[vm]] {:?}: {text}", vm.name)).collect()
        };
        self.partitions.iter().flat_map(of).collect()
    }

    /// The uncore PMU, if `partition` gets it in this profile.
    pub(crate) fn uncore_of(&self, partition: &Partition) -> Option<&UncorePmu> {
        self.uncore_pmu.as_ref().filter(|_| partition.pmu_rights().has_uncore(self.profile))
    }

    /// The registers that are passed through to `partition`.
    pub(crate) fn device_of(&self, partition: &Partition) -> Option<Device> {
        partition.device.or(self.uncore_of(partition).map(UncorePmu::device))
    }

    pub(crate) fn check_monitors(&self) -> Result<()> {
        SamplerConfig::new(self.vmprofiler_period_us, self.vmprofiler_stack_frames)?;
        check::in_range("boot_log_entries", self.boot_log_entries, 0..=boot::MAX_ENTRIES as u64)?;
        ensure!(
            !self.log_pmu_counters || self.log_size != 0,
            "log_pmu_counters needs a pool to log to, but log_size is 0"
        );
        if let Some(uncore) = &self.uncore_pmu {
            check::check_device(&uncore.device()).context("uncore_pmu")?;
        }
        let mut claims = self.partitions.iter().filter(|vm| vm.enable_uncore_pmu_passthru);
        match (claims.next(), claims.next()) {
            (Some(first), Some(second)) => bail!(
                "enable_uncore_pmu_passthru is set for both {:?} and {:?}; only one VM may have it",
                first.name,
                second.name
            ),
            (Some(vm), None) if self.uncore_pmu.is_none() => bail!(
                "enable_uncore_pmu_passthru is set for {:?}, but the platform has no uncore_pmu",
                vm.name
            ),
            _ => Ok(()),
        }
    }
}
