//! Just enough of a GICv3 and timer driver for a VM.

use crate::write32;
use core::arch::asm;
use hypervisor_abi::layout::{GIC_DISTRIBUTOR, GIC_REDISTRIBUTOR_SIZE, GIC_REDISTRIBUTORS};

/// Enables the private interrupts in `mask` for vCPU `number`, which is the caller.
pub fn enable(number: u64, mask: u32) {
    const ISENABLER: u64 = 0x1_0100;
    write32(GIC_DISTRIBUTOR, 0x12);
    write32(GIC_REDISTRIBUTORS + number * GIC_REDISTRIBUTOR_SIZE + ISENABLER, mask);
    // SAFETY: interrupts stay masked in PSTATE.
    unsafe {
        asm!("msr icc_pmr_el1, {}", "msr icc_igrpen1_el1, {}", in(reg) 0xffu64, in(reg) 1u64)
    };
}

/// Sleeps until an interrupt comes, runs `handler` on it, and ends it.
pub fn wait(handler: impl FnOnce(u32)) {
    const NONE: u64 = 1023;
    loop {
        let irq: u64;
        // SAFETY: touches no memory.
        unsafe { asm!("wfi", "mrs {}, icc_iar1_el1", out(reg) irq) };
        if irq != NONE {
            handler(irq as u32);
            // SAFETY: touches no memory.
            return unsafe { asm!("msr icc_eoir1_el1, {}", "isb", in(reg) irq) };
        }
    }
}

/// Sends software interrupt `irq` to vCPU `number`.
pub fn send(number: u64, irq: u32) {
    // SAFETY: touches no memory.
    unsafe { asm!("msr icc_sgi1r_el1, {}", "isb", in(reg) u64::from(irq) << 24 | 1 << number) };
}

/// Sets the virtual timer.
pub fn set_timer(deadline: u64) {
    // SAFETY: touches no memory.
    unsafe {
        asm!("msr cntv_cval_el0, {}", "msr cntv_ctl_el0, {}", "isb", in(reg) deadline, in(reg) 1u64)
    };
}
