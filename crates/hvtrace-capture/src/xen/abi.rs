//! Layouts and numbers of the control calls that tracing needs. They are the same from Xen 4.13
//! to 4.22 on x86-64 and arm64; only the interface version that goes with them differs.

use std::mem::offset_of;
use std::ops::RangeInclusive;

pub const PAGE: usize = 4096;
pub const SYSCTL_VERSIONS: RangeInclusive<u32> = 0x12..=0x16;
pub const DOMCTL_VERSIONS: RangeInclusive<u32> = 0x12..=0x18;
/// Domain ids from here up name no guest.
pub const FIRST_RESERVED_DOMAIN: u16 = 0x7ff0;

/// The arguments and results of one control call.
///
/// # Safety
/// The type is `repr(C)`, at most 128 bytes, and valid with any bits in it.
/// Its only pointers are in `Buffer` fields.
pub unsafe trait Operation: Copy {
    const COMMAND: u32;
}

/// The address of the hypercall page's data area, which only `Privcmd` hands out.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Buffer(pub(super) u64);

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Bitmap {
    pub bytes: Buffer,
    pub bits: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TraceOp {
    pub action: u32,
    pub cpus: Bitmap,
    pub events: u32,
    /// The first frame of the table of buffers; 0 before there are any.
    pub table_frame: u64,
    /// Pages for each CPU going in; bytes of the table coming out.
    pub size: u32,
}

impl TraceOp {
    pub const GET_INFO: u32 = 0;
    pub const SET_CPUS: u32 = 1;
    pub const SET_EVENTS: u32 = 2;
    pub const SET_SIZE: u32 = 3;
    pub const ENABLE: u32 = 4;
    pub const DISABLE: u32 = 5;

    pub fn new(action: u32) -> Self {
        Self { action, ..Self::default() }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PhysicalInfo {
    _topology: [u32; 3],
    pub last_cpu: u32,
    _nodes: [u32; 2],
    /// The rate of the clock that stamps records.
    pub khz: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ListDomains {
    pub first: u16,
    pub most: u32,
    pub entries: Buffer,
    pub found: u32,
}

/// Offsets in an entry of [`ListDomains`]. Its size differs between versions.
pub mod domain_entry {
    pub const ID: usize = 0;
    pub const FLAGS: usize = 4;
    /// 64 bits of nanoseconds.
    pub const CPU_TIME: usize = 56;
    pub const LAST_VCPU: usize = 68;
    /// Dying, shut down, or paused.
    pub const FLAGS_STOPPED: u32 = 1 << 0 | 1 << 2 | 1 << 3;
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CpuPoolOp {
    pub action: u32,
    pub pool: u32,
    pub scheduler: u32,
    pub unused: [u32; 3],
    pub cpus: Bitmap,
}

impl CpuPoolOp {
    /// Describes the first pool whose id is `pool` or more.
    pub const INFO: u32 = 3;
    /// Gives the online CPUs that are in no pool.
    pub const FREE_CPUS: u32 = 7;
}

/// The one domctl; the others are sysctls.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct VcpuInfo {
    pub vcpu: u32,
    pub online: u8,
    pub blocked: u8,
    pub running: u8,
}

macro_rules! operations {
    ($($type:ty = $command:literal),*) => {$(
        const _: () = assert!(size_of::<$type>() <= 128);
        // SAFETY: a `repr(C)` struct of integers and `Buffer`s, whose size is checked above.
        unsafe impl Operation for $type {
            const COMMAND: u32 = $command;
        }
    )*};
}
operations!(TraceOp = 2, PhysicalInfo = 3, ListDomains = 6, CpuPoolOp = 18, VcpuInfo = 14);

const _: () = {
    assert!(offset_of!(TraceOp, events) == 24 && offset_of!(TraceOp, size) == 40);
    assert!(offset_of!(PhysicalInfo, khz) == 24 && offset_of!(ListDomains, found) == 16);
    assert!(offset_of!(CpuPoolOp, cpus) == 24 && offset_of!(VcpuInfo, running) == 6);
};
