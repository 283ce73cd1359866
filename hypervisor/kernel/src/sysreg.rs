//! Trapped system registers.

use crate::cpu::Cpu;
use crate::devices::vgic;
use crate::pmu;
use crate::trap::Syndrome;
use crate::vcpu::Vcpu;

/// In ID_AA64DFR0_EL1: the Armv8.0 debug architecture.
const DEBUG_V8: u64 = 0x6;

/// Performs the access, or returns `None` if the guest has no such register.
pub fn emulate(cpu: &mut Cpu, vcpu: &mut Vcpu, syndrome: Syndrome) -> Option<()> {
    let field = |lowest_bit, bits| syndrome.field(lowest_bit, bits);
    let (register, is_read) = (field(5, 5), syndrome.flag(0));
    // op0, op1, CRn, CRm, op2
    let value = match (field(20, 2), field(14, 3), field(10, 4), field(1, 4), field(17, 3)) {
        _ if vcpu.is_thread() => return None,
        (3, 0, 0, 5, 0) if is_read => DEBUG_V8 | pmu::version_field(vcpu.vm),
        (3, 0, 0, crm @ 1..=7, op2) if is_read => feature_register(crm, op2),
        // ICC_SGI1R_EL1
        (3, 0, 12, 11, 5) if !is_read => {
            vgic::send_software_interrupt(cpu, vcpu, vcpu.registers.get(register));
            0
        }
        // PMCR_EL0
        (3, 3, 9, 12, 0) => {
            vcpu.monitors.as_ref()?.control((!is_read).then(|| vcpu.registers.get(register)))?
        }
        // The debug registers and ACTLR_EL1 read as zero and ignore writes.
        (2, ..) | (3, 0, 1, 0, 1) => 0,
        _ => return None,
    };
    if is_read {
        vcpu.registers.set(register, value);
    }
    Some(())
}

/// An ID register, without the features whose state we do not switch.
fn feature_register(crm: u64, op2: u64) -> u64 {
    match (crm, op2) {
        // Keeps floating point, SIMD, the GIC, DIT and CSV3. EL0 and EL1 are 64-bit only, and
        // CSV2 is at level 1, which has no registers.
        (4, 0) => {
            let features = mrs!(id_aa64pfr0_el1);
            features & 0xf00f_0000_0fff_0000 | (features >> 56 & 0xf).min(1) << 56 | 0x11
        }
        // Keeps BTI and SSBS.
        (4, 1) => mrs!(id_aa64pfr1_el1) & 0xff,
        (6, 0) => mrs!(id_aa64isar0_el1),
        // Hides pointer authentication.
        (6, 1) => mrs!(id_aa64isar1_el1) & !0xff00_0ff0,
        (7, 0) => mrs!(id_aa64mmfr0_el1),
        // Hides the limited ordering regions.
        (7, 1) => mrs!(id_aa64mmfr1_el1) & !0xf_0000,
        (7, 2) => mrs!(id_aa64mmfr2_el1),
        _ => 0,
    }
}
