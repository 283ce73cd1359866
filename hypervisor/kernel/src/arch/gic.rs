//! The physical GICv3. Every interrupt is in group 1, at one priority.

use aarch64_cpu::asm::barrier;
use aarch64_cpu::registers::{ICC_SRE_EL2, Writeable};
use hypervisor_abi::layout::*;

/// Sent to a CPU when one of its vCPUs has something new to do.
pub const KICK_IRQ: u32 = 0;
pub const MAINTENANCE_IRQ: u32 = 25;
pub const EL2_TIMER_IRQ: u32 = 26;
pub const FIRST_SHARED_IRQ: u32 = 32;
const FIRST_SPECIAL_IRQ: u32 = 1020;

/// Register offsets. From `IGROUPR` to `IPRIORITYR` they serve the distributor and also a
/// redistributor's second frame.
pub mod offset {
    pub const CTLR: u64 = 0x0;
    pub const WAKER: u64 = 0x14;
    pub const IGROUPR: u64 = 0x80;
    pub const ISENABLER: u64 = 0x100;
    pub const ICENABLER: u64 = 0x180;
    pub const ISPENDR: u64 = 0x200;
    pub const ICPENDR: u64 = 0x280;
    pub const IPRIORITYR: u64 = 0x400;
    pub const IROUTER: u64 = 0x6000;
    pub const PIDR2: u64 = 0xffe8;
    pub const SECOND_FRAME: u64 = 0x1_0000;
}

/// The number of list registers that we use. QEMU has this many, as do Arm's own cores.
pub const LIST_REGISTERS: usize = 4;

fn read(address: u64) -> u32 {
    // SAFETY: this module passes only addresses of GIC registers, which are mapped.
    unsafe { (address as *const u32).read_volatile() }
}

fn write(address: u64, value: u32) {
    // SAFETY: as in `read`.
    unsafe { (address as *mut u32).write_volatile(value) }
}

fn redistributor(cpu: usize) -> u64 {
    GIC_REDISTRIBUTORS + cpu as u64 * GIC_REDISTRIBUTOR_SIZE
}

/// Shared interrupts keep their reset routing, to CPU 0.
pub fn init_distributor() {
    const AFFINITY_ROUTING_AND_GROUP_1: u32 = 0x12;
    const WRITE_PENDING: u32 = 1 << 31;
    write(GIC_DISTRIBUTOR + offset::CTLR, AFFINITY_ROUTING_AND_GROUP_1);
    while read(GIC_DISTRIBUTOR + offset::CTLR) & WRITE_PENDING != 0 {}
    for word in 1..32 {
        write(GIC_DISTRIBUTOR + offset::IGROUPR + 4 * word, !0);
    }
}

pub fn init_cpu(cpu: usize) {
    const CHILDREN_ASLEEP: u32 = 1 << 2;
    write(redistributor(cpu) + offset::WAKER, 0);
    while read(redistributor(cpu) + offset::WAKER) & CHILDREN_ASLEEP != 0 {}
    write(redistributor(cpu) + offset::SECOND_FRAME + offset::IGROUPR, !0);
    for irq in [KICK_IRQ, MAINTENANCE_IRQ, EL2_TIMER_IRQ] {
        set_enabled(cpu, irq, true);
    }
    ICC_SRE_EL2.write(ICC_SRE_EL2::ENABLE::SET + ICC_SRE_EL2::SRE::SET);
    super::isb();
    msr!(icc_pmr_el1, 0xff);
    msr!(icc_igrpen1_el1, 1);
}

/// Masks or unmasks `irq`. `cpu` matters only for a private interrupt.
pub fn set_enabled(cpu: usize, irq: u32, enabled: bool) {
    let frame = match irq {
        ..FIRST_SHARED_IRQ => redistributor(cpu) + offset::SECOND_FRAME,
        _ => GIC_DISTRIBUTOR,
    };
    let register = if enabled { offset::ISENABLER } else { offset::ICENABLER };
    write(frame + register + u64::from(irq / 32 * 4), 1 << (irq % 32));
}

/// Takes the next pending interrupt.
pub fn acknowledge() -> Option<u32> {
    let irq = mrs!(icc_iar1_el1) as u32;
    // What the sender of a kick stored must not be read ahead of the kick.
    barrier::dsb(barrier::SY);
    (irq < FIRST_SPECIAL_IRQ).then_some(irq)
}

pub fn complete(irq: u32) {
    msr!(icc_eoir1_el1, irq.into());
}

pub fn kick(cpu: usize) {
    // Pairs with the barrier in `acknowledge`.
    barrier::dsb(barrier::ISHST);
    msr!(icc_sgi1r_el1, u64::from(KICK_IRQ) << 24 | 1 << cpu);
    super::isb();
}

pub fn read_list() -> [u64; LIST_REGISTERS] {
    [mrs!(ich_lr0_el2), mrs!(ich_lr1_el2), mrs!(ich_lr2_el2), mrs!(ich_lr3_el2)]
}

pub fn write_list(list: [u64; LIST_REGISTERS]) {
    msr!(ich_lr0_el2, list[0]);
    msr!(ich_lr1_el2, list[1]);
    msr!(ich_lr2_el2, list[2]);
    msr!(ich_lr3_el2, list[3]);
}
