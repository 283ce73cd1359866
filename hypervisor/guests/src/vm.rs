//! Calls and faults, for a program at EL1.

use core::arch::asm;
use hvtrace_arm::{CallError, smccc};
use hypervisor_abi::call::{self, psci};

// Any exception leaves its syndrome in TPIDR_EL1 and skips the instruction, if a probe has armed
// that register with 1. Otherwise it is a bug.
core::arch::global_asm!(
    ".section .text.vectors, \"ax\"",
    ".global vectors",
    ".balign 2048",
    "vectors:",
    ".rept 16",
    "   .balign 128",
    "   mrs x9, tpidr_el1",
    "   cmp x9, #1",
    "   b.ne {unexpected}",
    "   mrs x9, esr_el1",
    "   msr tpidr_el1, x9",
    "   mrs x9, elr_el1",
    "   add x9, x9, #4",
    "   msr elr_el1, x9",
    "   eret",
    ".endr",
    unexpected = sym unexpected,
);

extern "C" fn unexpected() -> ! {
    let (syndrome, pc): (u64, u64);
    // SAFETY: reads two registers.
    unsafe { asm!("mrs {}, esr_el1", "mrs {}, elr_el1", out(reg) syndrome, out(reg) pc) };
    panic!("exception with ESR {syndrome:#x} at {pc:#x}")
}

pub fn init() {
    // SAFETY: installs the vectors above.
    unsafe { asm!("ldr {0}, =vectors", "msr vbar_el1, {0}", "isb", out(reg) _) };
}

/// Powers the VM off.
pub fn exit() -> ! {
    loop {
        firmware(psci::SYSTEM_OFF, [0; 3]);
    }
}

#[inline(always)]
pub fn hypercall(function: u32, [x1, x2, x3]: [u64; 3]) -> Result<u64, CallError> {
    let (status, value);
    // SAFETY: the hypervisor changes only x0 and x1.
    unsafe {
        asm!("hvc #0", inout("x0") u64::from(function) => status, inout("x1") x1 => value,
            in("x2") x2, in("x3") x3, options(nostack));
    }
    smccc::result(status).map(|()| value)
}

/// Adds a checkpoint to the boot log. Its name has up to 24 bytes.
pub fn checkpoint(name: &str) -> Result<u64, CallError> {
    let mut words = [[0; 8]; 3];
    words.as_flattened_mut()[..name.len()].copy_from_slice(name.as_bytes());
    hypercall(call::BOOT_CHECKPOINT, words.map(u64::from_le_bytes))
}

/// A PSCI call. It uses `smc`, so that it does not count among a guest's `hvc` exits.
pub fn firmware(function: u32, [x1, x2, x3]: [u64; 3]) -> i64 {
    let status;
    // SAFETY: the hypervisor changes only x0 and x1.
    unsafe {
        asm!("smc #0", inout("x0") i64::from(function) => status, inout("x1") x1 => _,
            in("x2") x2, in("x3") x3, options(nostack));
    }
    status
}

/// Starts another vCPU in `main`, with `argument` as its first.
pub fn start_vcpu(number: u64, argument: u64) -> i64 {
    unsafe extern "C" {
        fn _start();
    }
    firmware(psci::CPU_ON, [number, _start as *const () as u64, argument])
}

/// The exception class and fault status that an access raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub class: u64,
    pub status: u64,
}

macro_rules! probe {
    ($instruction:literal, $address:expr, $value:expr) => {{
        let (value, syndrome): (u64, u64);
        // SAFETY: callers pass addresses outside the program. The vectors use x9.
        unsafe {
            asm!("msr tpidr_el1, {syndrome}", $instruction, "mrs {syndrome}, tpidr_el1", "msr tpidr_el1, xzr",
                syndrome = inout(reg) 1u64 => syndrome, value = inout(reg) $value => value,
                address = in(reg) $address, out("x9") _);
        }
        if syndrome == 1 { Ok(value) } else { Err(Fault { class: syndrome >> 26, status: syndrome & 0x3f }) }
    }};
}

/// Loads a word, and survives a fault.
pub fn try_load(address: u64) -> Result<u64, Fault> {
    probe!("ldr {value}, [{address}]", address, 0u64)
}

/// Stores a word outside the program, and survives a fault.
pub fn try_store(address: u64, value: u64) -> Result<(), Fault> {
    probe!("str {value}, [{address}]", address, value).map(drop)
}

/// Reads the PMU's cycle counter, and survives a fault.
pub fn try_read_cycles() -> Result<u64, Fault> {
    probe!("mrs {value}, pmccntr_el0 /* {address} */", 0u64, 0u64)
}
