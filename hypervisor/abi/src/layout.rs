//! Addresses and interrupt numbers. A guest's machine is a subset of QEMU's `virt`, so the devices
//! have the same numbers on both sides.

pub const GIC_DISTRIBUTOR: u64 = 0x0800_0000;
pub const GIC_DISTRIBUTOR_SIZE: u64 = 0x1_0000;
pub const GIC_REDISTRIBUTORS: u64 = 0x080a_0000;
pub const GIC_REDISTRIBUTOR_SIZE: u64 = 0x2_0000;
pub const UART: u64 = 0x0900_0000;
pub const RAM: u64 = 0x4000_0000;

pub const PMU_IRQ: u32 = 23;
pub const VIRTUAL_TIMER_IRQ: u32 = 27;
pub const UART_IRQ: u32 = 33;

/// Physical memory above the kernel, which is linked at `RAM` + 2 MiB. No guest maps these pages,
/// except the pools.
pub mod physical {
    /// The platform configuration table.
    pub const PCT: u64 = 0x4080_0000;
    /// The host's mailbox, followed by its directory.
    pub const MAILBOX: u64 = 0x4090_0000;
    /// The boot profiler's table.
    pub const BOOT_LOG: u64 = 0x40a0_0000;
    /// The pools, then each partition's RAM.
    pub const POOLS: u64 = 0x4100_0000;
    /// The end of what the kernel maps.
    pub const END: u64 = 0x2_0000_0000;
}

/// A partition's view of tracing. It lies outside RAM, where Linux lets `/dev/mem` reach it.
pub mod guest {
    /// The list of pools.
    pub const DIRECTORY: u64 = 0x0a00_0000;
    /// The trapped page for the mask calls.
    pub const CONTROL: u64 = 0x0a00_1000;
    /// For a native process: a read-only page whose first word is the global mask.
    pub const GLOBAL_MASK: u64 = 0x0a00_2000;
    /// The pools, in the same order and spacing as in physical memory.
    pub const POOLS: u64 = 0x1000_0000;
}
