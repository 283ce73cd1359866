//! The platform file. `hypervisor/README.md` describes each field.

use crate::{monitors::UncorePmu, values};
use anyhow::{Context, Result};
use hvtrace_arm::{Profile, id};
use hypervisor_abi::pct::Kind;
use serde::Deserialize;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Platform {
    #[serde(deserialize_with = "values::profile")]
    pub profile: Profile,
    pub cpus: u64,
    pub time_slice_us: u64,
    pub run_for_ms: u64,
    /// Have QEMU count one nanosecond for each instruction.
    pub icount: bool,
    #[serde(deserialize_with = "values::size")]
    pub log_size: u64,
    #[serde(deserialize_with = "values::mask")]
    pub trace_mask: u64,
    #[serde(deserialize_with = "values::size")]
    pub secure_log_size: u64,
    #[serde(deserialize_with = "values::mask")]
    pub secure_trace_mask: u64,
    pub vmprofiler_period_us: u64,
    pub vmprofiler_stack_frames: u64,
    pub boot_log_entries: u64,
    #[serde(deserialize_with = "values::flag")]
    pub log_pmu_counters: bool,
    pub uncore_pmu: Option<UncorePmu>,
    #[serde(rename = "vm")]
    pub partitions: Vec<Partition>,
}

/// A `[[vm]]` table: a VM, a sidekick or a process.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Partition {
    pub name: String,
    pub id: Option<u16>,
    #[serde(deserialize_with = "values::kind")]
    pub kind: Kind,
    /// `linux`, or a program in `hypervisor/guests/src/bin`.
    pub program: String,
    pub arguments: Vec<u64>,
    #[serde(deserialize_with = "values::size")]
    pub memory: u64,
    pub affinity: Vec<u64>,
    pub shares: u64,
    pub priority: u64,
    pub background: bool,
    pub console: bool,
    #[serde(deserialize_with = "values::flag")]
    pub log_access: bool,
    #[serde(deserialize_with = "values::flag")]
    pub can_access_trace_mask: bool,
    #[serde(deserialize_with = "values::size")]
    pub log_size: u64,
    pub device: Option<Device>,
    #[serde(deserialize_with = "values::flag")]
    pub enable_pmu_virtualization: bool,
    #[serde(deserialize_with = "values::flag")]
    pub is_vm_pmu_control_privileged: bool,
    #[serde(deserialize_with = "values::flag")]
    pub enable_uncore_pmu_passthru: bool,

    // For Linux only.
    pub script: Option<PathBuf>,
    pub files: Vec<PathBuf>,
    pub perf: bool,
    pub bootargs: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    pub address: u64,
    #[serde(deserialize_with = "values::size")]
    pub size: u64,
    pub irq: Option<u64>,
}

impl Default for Platform {
    fn default() -> Self {
        Self {
            profile: Profile::DevNsr,
            cpus: 2,
            time_slice_us: 2000,
            run_for_ms: 0,
            icount: false,
            log_size: 0,
            trace_mask: !0,
            secure_log_size: 0,
            secure_trace_mask: !0,
            vmprofiler_period_us: 0,
            vmprofiler_stack_frames: 0,
            boot_log_entries: 256,
            log_pmu_counters: false,
            uncore_pmu: None,
            partitions: Vec::new(),
        }
    }
}

impl Default for Partition {
    fn default() -> Self {
        Self {
            name: String::new(),
            id: None,
            kind: Kind::Vm,
            program: String::new(),
            arguments: Vec::new(),
            memory: 2 << 20,
            affinity: vec![0],
            shares: 100,
            priority: 0,
            background: false,
            console: false,
            log_access: false,
            can_access_trace_mask: false,
            log_size: 0,
            device: None,
            enable_pmu_virtualization: false,
            is_vm_pmu_control_privileged: false,
            enable_uncore_pmu_passthru: false,
            script: None,
            files: Vec::new(),
            perf: false,
            bootargs: String::new(),
        }
    }
}

impl Platform {
    /// Reads and checks a platform file. Paths in it are relative to its folder.
    pub fn load(path: &Path) -> Result<Self> {
        let read = || Self::parse(&std::fs::read_to_string(path)?);
        let mut platform = read().with_context(|| path.display().to_string())?;
        for partition in &mut platform.partitions {
            for file in partition.script.iter_mut().chain(&mut partition.files) {
                *file = path.with_file_name("").join(&*file);
            }
        }
        Ok(platform)
    }

    /// Parses and checks the text of a platform file.
    pub fn parse(text: &str) -> Result<Self> {
        let platform: Self = toml::from_str(text)?;
        platform.check()?;
        Ok(platform)
    }

    /// Whether the image has tracing in it.
    pub fn has_tracing(&self) -> bool {
        self.profile.has_tracing() && self.log_size != 0
    }

    /// The id in the trace of the partition at `index`.
    pub fn id(&self, index: usize) -> u16 {
        let partition = &self.partitions[index];
        partition.id.unwrap_or(match partition.kind {
            Kind::Vm | Kind::Process => index as u16,
            Kind::Sidekick => id::SIDEKICK,
            Kind::Secure => id::TESTING_SERVICE,
        })
    }
}

impl Partition {
    pub fn is_linux(&self) -> bool {
        self.program == "linux"
    }
}
