//! The hardware: entry code, system registers, translation tables and the interrupt controller.

/// Reads a system register. For registers whose fields we do not look at, or that `aarch64-cpu`
/// lacks.
macro_rules! mrs {
    ($register:ident) => {{
        let value: u64;
        // SAFETY: reading a system register touches no memory.
        unsafe { core::arch::asm!(concat!("mrs {}, ", stringify!($register)), out(reg) value, options(nostack, nomem)) };
        value
    }};
}

/// Writes a system register that has no bearing on how EL2 sees memory.
macro_rules! msr {
    ($register:ident, $value:expr) => {{
        let value: u64 = $value;
        // SAFETY: EL2's own translation is set once, by the entry code, and never with this macro.
        unsafe { core::arch::asm!(concat!("msr ", stringify!($register), ", {}"), in(reg) value, options(nostack)) };
    }};
}

mod boot;
pub mod context;
pub mod gic;
pub mod pmu;
pub mod stage2;
pub mod world;

use aarch64_cpu::asm::barrier;
use aarch64_cpu::registers::*;
use core::arch::asm;
use hypervisor_abi::call::psci;

/// Stops the boot if the CPU lacks something that we rely on.
pub fn check_features() {
    assert!(CurrentEL.read(CurrentEL::EL) == 2, "not at EL2: use -M virt,virtualization=on");
    assert!(
        ID_AA64MMFR2_EL1.read(ID_AA64MMFR2_EL1::FWB) != 0,
        "the CPU lacks FEAT_S2FWB: use -cpu max"
    );
    assert!(mrs!(id_aa64pfr0_el1) >> 24 & 0xf != 0, "there is no GICv3: use -M virt,gic-version=3");
}

/// Sets the controls that are the same for every partition.
pub fn init_el2() {
    // All RES1 bits, which include the traps for SVE and SME. Floating point is not trapped.
    CPTR_EL2.set(0x33ff);
    MDCR_EL2.modify(
        MDCR_EL2::TDRA::SET
            + MDCR_EL2::TDOSA::SET
            + MDCR_EL2::TDA::SET
            + MDCR_EL2::TPM::SET
            + MDCR_EL2::TPMCR::SET,
    );
    CNTHCTL_EL2.write(CNTHCTL_EL2::EL1PCTEN::SET);
    // With no offset, a guest's own timestamps are comparable with the trace's.
    CNTVOFF_EL2.set(0);
    msr!(vpidr_el2, MIDR_EL1.get());
    stage2::init_cpu();
}

/// The system counter.
pub fn now() -> u64 {
    CNTVCT_EL0.get()
}

pub fn ticks_from_micros(micros: u64) -> u64 {
    micros.saturating_mul(CNTFRQ_EL0.get()) / 1_000_000
}

pub fn isb() {
    barrier::isb(barrier::SY);
}

/// Raises the EL2 timer's interrupt from `deadline` on.
pub fn set_timer(deadline: u64) {
    msr!(cnthp_cval_el2, deadline);
    CNTHP_CTL_EL2.write(CNTHP_CTL_EL2::ENABLE.val((deadline != u64::MAX).into()));
    isb();
}

macro_rules! translate {
    ($operation:literal, $address:ident) => {{
        let saved = PAR_EL1.get();
        // SAFETY: this changes only PAR_EL1, which is put back. HCR_EL2.PTW keeps the walk out of
        // devices, so a failure is reported there and is no exception.
        unsafe { asm!(concat!("at ", $operation, ", {}"), "isb", in(reg) $address, options(nostack)) };
        let result = PAR_EL1.get();
        msr!(par_el1, saved);
        (result & 1 == 0).then_some(result & 0xffff_ffff_f000 | $address & 0xfff)
    }};
}

/// Translates an address as a read by the loaded guest's kernel would, up to its guest-physical
/// address.
pub fn guest_physical(address: u64) -> Option<u64> {
    translate!("s1e1r", address)
}

/// Translates an address through both stages, as a read at EL0 or else at EL1 would.
#[cfg(not(feature = "production"))]
pub fn physical(address: u64, at_el0: bool) -> Option<u64> {
    if at_el0 { translate!("s12e0r", address) } else { translate!("s12e1r", address) }
}

pub fn start_cpu(id: usize) {
    let status = firmware(psci::CPU_ON, [id as u64, boot::secondary_entry(), id as u64]);
    assert!(status == 0, "CPU {id} did not start (PSCI status {})", status as i64);
}

pub fn power_off() -> ! {
    loop {
        firmware(psci::SYSTEM_OFF, [0; 3]);
    }
}

fn firmware(function: u32, [x1, x2, x3]: [u64; 3]) -> u64 {
    let status;
    // SAFETY: PSCI follows the C calling convention and leaves our memory alone. The barrier
    // completes our stores before another CPU starts.
    unsafe {
        asm!("dsb sy", "smc #0", inout("x0") u64::from(function) => status,
            in("x1") x1, in("x2") x2, in("x3") x3, clobber_abi("C"));
    }
    status
}
