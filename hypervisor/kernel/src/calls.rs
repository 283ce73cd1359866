//! The table of hypercalls.

use crate::arch::{self, gic};
use crate::cpu::{Cpu, NEVER};
use crate::events::own;
use crate::vcpu::{State, Vcpu};
use crate::{boot_log, messages, psci, tracing, trap, vm};
use core::sync::atomic::Ordering::SeqCst;
use hvtrace::kernel;
use hvtrace_arm::{CallError, ev, smccc};
use hypervisor_abi::{call, pct::Kind};

/// The service that owns a function id, in bits 24 to 29.
const STANDARD_SERVICE: u32 = 4;

#[inline(always)]
pub fn handle(cpu: &mut Cpu, vcpu: &mut Vcpu) {
    let function = vcpu.registers.x[0] as u32;
    trace!(cpu.tracer, own::hypercall(function));
    match function {
        call::NULL => reply(vcpu, Ok(0)),
        _ => dispatch(cpu, vcpu, function),
    }
}

/// A call from a thread. One that waits is repeated, and lasts until it returns.
pub fn handle_thread(cpu: &mut Cpu, vcpu: &mut Vcpu) {
    let ([function, x1, x2, ..], pc) = (vcpu.registers.x, vcpu.registers.pc);
    let function = function as u32;
    if !vcpu.in_call {
        let [x1, x2] = [x1, x2].map(|argument| vcpu.disclosed(argument));
        trace!(cpu.tracer, of = [vcpu.ids()], kernel::ev::call_enter(function, x1, x2));
    }
    dispatch(cpu, vcpu, function);
    vcpu.in_call = vcpu.registers.pc != pc;
    if !vcpu.in_call && vcpu.state != State::Offline {
        let status = vcpu.registers.x[0] as i64;
        trace!(cpu.tracer, of = [vcpu.ids()], kernel::ev::call_exit(function, status));
    }
}

#[inline(never)]
fn dispatch(cpu: &mut Cpu, vcpu: &mut Vcpu, function: u32) {
    let [_, x1, x2, x3, ..] = vcpu.registers.x;
    let result = match function {
        call::NULL => Some(Ok(0)),
        call::SLEEP if vcpu.in_call => Some(Ok(0)),
        call::SLEEP => {
            vcpu.block(cpu, State::Sleeping, arch::now().saturating_add(x1));
            (!vcpu.is_thread()).then_some(Ok(0))
        }
        call::SEND | call::RECEIVE | call::REPLY if !vcpu.is_thread() => {
            Some(Err(CallError::Denied))
        }
        call::SEND => messages::send(cpu, vcpu, x1, x2),
        call::RECEIVE => messages::receive(cpu, vcpu),
        call::REPLY => Some(messages::reply(cpu, vcpu, x1)),
        call::EXIT => return vcpu.power_off(cpu),
        call::WAIT_FOR_IRQ => wait_for_irq(cpu, vcpu),
        call::OWN_ID => Some(Ok(vcpu.vm.id.into())),
        call::BOOT_CHECKPOINT => Some(boot_log::hypercall(vcpu.vm, [x1, x2, x3])),
        call::RUN_TIME => Some(run_time(vcpu, x1)),
        _ if function >> 24 & 0x3f == STANDARD_SERVICE && !vcpu.is_thread() => {
            vcpu.registers.x[0] = psci::handle(cpu, vcpu, function, [x1, x2, x3]) as u64;
            return;
        }
        _ => Some(tracing::hypercall(cpu, vcpu, function, [x1, x2, x3])),
    };
    match result {
        Some(result) => reply(vcpu, result),
        None => trap::restart_call(vcpu),
    }
}

fn reply(vcpu: &mut Vcpu, result: Result<u64, CallError>) {
    vcpu.registers.x[0] = smccc::status(&result);
    vcpu.registers.x[1] = result.unwrap_or(0);
}

/// Returns `None` if the thread has to wait.
fn wait_for_irq(cpu: &mut Cpu, vcpu: &mut Vcpu) -> Option<Result<u64, CallError>> {
    let irq = vcpu.vm.config.device_irq as u32;
    if irq == 0 || vcpu.number != 0 || !vcpu.is_thread() {
        return Some(Err(CallError::Denied));
    }
    if vcpu.serving_irq {
        trace!(cpu.tracer, ev::rist_end(irq as u16, vcpu.vm.id, vcpu.number));
    }
    vcpu.serving_irq = vcpu.shared.interrupts.take_signal();
    if vcpu.serving_irq {
        trace!(cpu.tracer, ev::rist_begin(irq as u16, vcpu.vm.id, vcpu.number));
        return Some(Ok(irq.into()));
    }
    gic::set_enabled(cpu.id, irq, true);
    vcpu.block(cpu, State::WaitingForInterrupt, NEVER);
    None
}

fn run_time(caller: &Vcpu, index: u64) -> Result<u64, CallError> {
    if caller.vm.kind != Kind::Sidekick {
        return Err(CallError::Denied);
    }
    let vm = vm::all().get(index as usize).ok_or(CallError::InvalidParameter)?;
    Ok(u64::from(vm.id) << 48 | vm.run_time.load(SeqCst) & ((1 << 48) - 1))
}
