//! The boot profiler. Every profile has it.

use crate::vm::Vm;
use aarch64_cpu::registers::{CNTFRQ_EL0, CNTPCT_EL0, Readable};
use arrayvec::ArrayString;
use core::fmt::{Arguments, Write};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use hvtrace_arm::CallError;
use hvtrace_arm::boot::{BootLog, NAME_BYTES};
use hypervisor_abi::pct::{MAX_PARTITIONS, Region};

/// So that one partition cannot crowd the others out.
const CHECKPOINTS_PER_PARTITION: u64 = 24;

/// Logs a checkpoint of the kernel's, from any CPU.
macro_rules! checkpoint {
    ($($argument:tt)*) => {
        $crate::boot_log::log("hypervisor", format_args!($($argument)*))
    };
}

/// The table that the bootloader left us.
fn table() -> BootLog<'static> {
    let Region { address, size } = crate::platform().boot_log;
    if size == 0 {
        return BootLog::default();
    }
    // SAFETY: the loader set this memory aside, and we touch it only through atomics.
    BootLog::open(unsafe {
        core::slice::from_raw_parts(address as *const AtomicU64, size as usize / 8)
    })
}

fn this_cpu() -> u32 {
    mrs!(mpidr_el1) as u32 & 0xff
}

/// Logs the counter as this CPU's first instruction read it, when it had no MMU and no stack.
pub fn entered(time: u64) {
    table().set_hz(CNTFRQ_EL0.get());
    table().log(time, this_cpu(), "entry", "first instruction");
    log("entry", format_args!("MMU on, memory ready"));
}

pub fn log(stage: &str, name: Arguments) {
    // The virtual counter's offset is unknown until `init_el2` zeroes it.
    let time = CNTPCT_EL0.get();
    let mut text = ArrayString::<NAME_BYTES>::new();
    _ = text.write_fmt(name);
    table().log(time, this_cpu(), stage, &text);
}

/// Logs a checkpoint of a partition, which is a stage of its own.
pub fn log_for(vm: &Vm, name: Arguments) -> Result<u64, CallError> {
    static USED: [AtomicU64; MAX_PARTITIONS] = [const { AtomicU64::new(0) }; _];
    // Relaxed: the count guards nothing but itself.
    if USED[vm.index].fetch_add(1, Relaxed) >= CHECKPOINTS_PER_PARTITION {
        return Err(CallError::Denied);
    }
    log(vm.config.name(), name);
    Ok(0)
}

pub fn hypercall(vm: &Vm, name: [u64; 3]) -> Result<u64, CallError> {
    let bytes = name.map(u64::to_le_bytes);
    let name = str::from_utf8(bytes.as_flattened()).map_err(|_| CallError::InvalidParameter)?;
    log_for(vm, format_args!("{name}"))
}
