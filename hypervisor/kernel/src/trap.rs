//! Synchronous exits.

use crate::cpu::{Cpu, NEVER};
use crate::devices::{self, Access};
use crate::vcpu::{PSTATE_EL1, State, Vcpu};
use crate::{arch, calls, sysreg};
use aarch64_cpu::registers::{CNTV_CTL_EL0, CNTV_CVAL_EL0, ESR_EL2, FAR_EL2, HPFAR_EL2, Readable};
use hvtrace_arm::ev;
use hypervisor_abi::layout::VIRTUAL_TIMER_IRQ;

/// Exception classes.
mod class {
    pub const UNKNOWN: u64 = 0x00;
    pub const WFI: u64 = 0x01;
    pub const SVC: u64 = 0x15;
    pub const HVC: u64 = 0x16;
    pub const SMC: u64 = 0x17;
    pub const SYSTEM_REGISTER: u64 = 0x18;
    pub const INSTRUCTION_ABORT: u64 = 0x20;
    pub const DATA_ABORT: u64 = 0x24;
}

const INSTRUCTION_BYTES: u64 = 4;

/// The value of ESR_EL2.
#[derive(Clone, Copy)]
pub struct Syndrome(u64);

impl Syndrome {
    pub fn field(self, lowest_bit: u32, bits: u32) -> u64 {
        self.0 >> lowest_bit & ((1 << bits) - 1)
    }

    pub fn flag(self, bit: u32) -> bool {
        self.field(bit, 1) != 0
    }

    fn class(self) -> u64 {
        self.field(26, 6)
    }
}

#[inline(always)]
pub fn handle(cpu: &mut Cpu, vcpu: &mut Vcpu) {
    let syndrome = Syndrome(ESR_EL2.get());
    let (number, ec) = (vcpu.number, syndrome.class() as u8);
    trace!(cpu.tracer, ev::trap_begin(number, ec));
    if syndrome.class() == class::HVC {
        calls::handle(cpu, vcpu);
        trace!(cpu.tracer, ev::trap_end(number, ec, 0, 0, 0));
    } else {
        let Access { address, width, write } = handle_other(cpu, vcpu, syndrome);
        trace!(cpu.tracer, ev::trap_end(number, ec, address, write.is_some().into(), width as u16));
    }
}

/// Returns the access, if the trap was a data abort.
#[inline(never)]
fn handle_other(cpu: &mut Cpu, vcpu: &mut Vcpu, syndrome: Syndrome) -> Access {
    match syndrome.class() {
        class::SVC => calls::handle_thread(cpu, vcpu),
        class::SMC => {
            skip_instruction(vcpu);
            calls::handle(cpu, vcpu);
        }
        class::WFI => {
            skip_instruction(vcpu);
            wait_for_interrupt(cpu, vcpu);
        }
        class::SYSTEM_REGISTER => match sysreg::emulate(cpu, vcpu, syndrome) {
            Some(()) => skip_instruction(vcpu),
            None => reject(cpu, vcpu, syndrome),
        },
        class::DATA_ABORT => return data_abort(cpu, vcpu, syndrome),
        _ => reject(cpu, vcpu, syndrome),
    }
    Access::default()
}

fn skip_instruction(vcpu: &mut Vcpu) {
    vcpu.registers.pc = vcpu.registers.pc.wrapping_add(INSTRUCTION_BYTES);
}

/// Makes the vCPU repeat its call when it next runs.
pub fn restart_call(vcpu: &mut Vcpu) {
    vcpu.registers.pc = vcpu.registers.pc.wrapping_sub(INSTRUCTION_BYTES);
}

pub fn wait_for_interrupt(cpu: &mut Cpu, vcpu: &mut Vcpu) {
    if !vcpu.interface.has_pending(vcpu.shared) {
        let armed = CNTV_CTL_EL0
            .matches_all(CNTV_CTL_EL0::ENABLE::SET + CNTV_CTL_EL0::IMASK::CLEAR)
            && !vcpu.shared.interrupts.is_held(VIRTUAL_TIMER_IRQ);
        vcpu.block(
            cpu,
            State::WaitingForInterrupt,
            if armed { CNTV_CVAL_EL0.get() } else { NEVER },
        );
    }
}

fn data_abort(cpu: &mut Cpu, vcpu: &mut Vcpu, syndrome: Syndrome) -> Access {
    const PERMISSION_FAULT: u64 = 0b0011;
    // Only a single load or store without writeback is described.
    let described = syndrome.flag(24) && !syndrome.flag(7);
    let register = syndrome.field(16, 5);
    let width = 1 << syndrome.field(22, 2);
    let unused_bits = 64 - 8 * width;
    let address = match syndrome.field(2, 4) {
        // HPFAR_EL2 is not set for these.
        PERMISSION_FAULT => arch::guest_physical(FAR_EL2.get()).unwrap_or(0),
        _ => HPFAR_EL2.read(HPFAR_EL2::FIPA) << 12 | FAR_EL2.get() & 0xfff,
    };
    let write =
        syndrome.flag(6).then(|| vcpu.registers.get(register) << unused_bits >> unused_bits);
    let access = Access { address, width: if described { width } else { 0 }, write };

    match described.then(|| devices::emulate(cpu, vcpu, access)).flatten() {
        Some(value) => {
            if write.is_none() {
                let (signed, wide) = (syndrome.flag(21), syndrome.flag(15));
                let top = value << unused_bits;
                let value =
                    if signed { (top as i64 >> unused_bits) as u64 } else { top >> unused_bits };
                vcpu.registers.set(register, if wide { value } else { value & 0xffff_ffff });
            }
            skip_instruction(vcpu);
        }
        None => reject(cpu, vcpu, syndrome),
    }
    access
}

/// Gives a VM the exception that hardware would: an external abort, or an undefined instruction.
/// A process has nowhere to take one, and is stopped.
#[cold]
fn reject(cpu: &mut Cpu, vcpu: &mut Vcpu, syndrome: Syndrome) {
    const LONG_INSTRUCTION: u64 = 1 << 25;
    const WRITE: u64 = 1 << 6;
    const EXTERNAL_ABORT: u64 = 0x10;
    const PSTATE_PAN: u64 = 1 << 22;
    const SCTLR_KEEPS_PAN: u64 = 1 << 23;

    if vcpu.is_thread() {
        let pc = vcpu.registers.pc;
        return vcpu.vm.stop(cpu, format_args!("faulted at {pc:#x} with ESR {:#x}", syndrome.0));
    }
    let registers = &mut vcpu.registers;
    let (vector, from_el1) = match registers.pstate & 0x1f {
        0b00100 => (0x000, true),
        0b00101 => (0x200, true),
        0b00000 => (0x400, false),
        _ => (0x600, false),
    };
    let cause = match syndrome.class() {
        class @ (class::INSTRUCTION_ABORT | class::DATA_ABORT) => {
            msr!(far_el1, FAR_EL2.get());
            (class + u64::from(from_el1)) << 26 | syndrome.0 & WRITE | EXTERNAL_ABORT
        }
        _ => class::UNKNOWN << 26,
    };
    msr!(esr_el1, cause | LONG_INSTRUCTION);
    msr!(elr_el1, registers.pc);
    msr!(spsr_el1, registers.pstate);
    let keeps_pan = mrs!(sctlr_el1) & SCTLR_KEEPS_PAN != 0;
    registers.pstate =
        PSTATE_EL1 | if keeps_pan { registers.pstate & PSTATE_PAN } else { PSTATE_PAN };
    registers.pc = mrs!(vbar_el1).wrapping_add(vector);
}
