//! The platform configuration table: a checked TOML file, in the form that the kernel reads.
//!
//! Every number is a `u64`, so the table has no padding, and a flag is 0 or 1.

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const MAGIC: u64 = u64::from_le_bytes(*b"HVTRPCT1");
pub const MAX_CPUS: usize = 8;
pub const MAX_PARTITIONS: usize = 16;
/// For each partition.
pub const MAX_VCPUS: usize = 8;
pub const MAX_VCPUS_PER_CPU: usize = 16;
pub const MAX_PRIORITY: usize = 15;
pub const NAME_BYTES: usize = 16;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Platform {
    pub magic: u64,
    pub cpus: u64,
    pub time_slice_us: u64,
    /// Power off after this long; 0 means no limit.
    pub run_for_ms: u64,
    /// The kernel's pool.
    pub log: Region,
    pub trace_mask: u64,
    pub secure_trace_mask: u64,
    /// For these two, 0 means the default.
    pub vmprofiler_period_us: u64,
    pub vmprofiler_stack_frames: u64,
    pub log_pmu_counters: u64,
    /// The table of checkpoints that the bootloader has begun.
    pub boot_log: Region,
    pub partition_count: u64,
    pub partitions: [Partition; MAX_PARTITIONS],
}

/// Physical memory or registers. A size of 0 means none.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Region {
    pub address: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Runs at EL1, with virtual devices.
    Vm,
    /// Runs at EL0, and logs by trapping.
    Sidekick,
    /// Runs at EL0, and may have a pool and a device.
    Process,
    /// A process whose pool has the secure mask.
    Secure,
}

/// A VM, sidekick or process: an address space and the vCPUs or threads that run in it.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Partition {
    pub name: [u8; NAME_BYTES],
    pub id: u64,
    pub kind: u64,
    pub ram: Region,
    /// Where it starts, and its `x0` to `x6` then. `x7` is the vCPU's number.
    pub entry: u64,
    pub arguments: [u64; 7],
    pub vcpu_count: u64,
    /// The physical CPU of each vCPU.
    pub affinity: [u64; MAX_VCPUS],
    pub shares: u64,
    /// Greater is more urgent.
    pub priority: u64,
    /// The machine does not wait for it before powering off.
    pub background: u64,
    /// It gets the keyboard, and its output is not held back until the end of a line.
    pub console: u64,
    pub log_access: u64,
    pub can_access_trace_mask: u64,
    pub has_pmu: u64,
    /// A process's own pool.
    pub log: Region,
    /// Registers passed through at their own address, and their interrupt or 0.
    pub device: Region,
    pub device_irq: u64,
}

impl Platform {
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions[..self.partition_count as usize]
    }
}

impl Partition {
    pub fn name(&self) -> &str {
        core::str::from_utf8(&self.name).unwrap_or_default().trim_end_matches('\0')
    }

    pub fn kind(&self) -> Kind {
        [Kind::Vm, Kind::Sidekick, Kind::Process, Kind::Secure][self.kind as usize]
    }
}

impl Region {
    /// Where a partition sees this pool.
    pub fn guest_pool_address(&self) -> u64 {
        self.address - crate::layout::physical::POOLS + crate::layout::guest::POOLS
    }
}
