//! Physical interrupts.

use crate::arch::{self, gic};
use crate::cpu::{Cpu, NEVER, Timer};
use crate::devices::{passthrough, vgic};
use crate::vcpu::{State, Vcpu};
use crate::{console, sampler, tracing, vm};
use hvtrace_arm::ev;
use hypervisor_abi::layout::{PMU_IRQ, UART_IRQ, VIRTUAL_TIMER_IRQ};

pub fn enable_devices() {
    console::enable_input();
    gic::set_enabled(0, UART_IRQ, true);
}

/// Handles one interrupt. `current` is the index of the vCPU that it stopped.
pub fn handle(cpu: &mut Cpu, vcpus: &mut [Vcpu], current: Option<usize>) {
    // Read first: acknowledging may withdraw a maintenance interrupt's cause.
    let maintenance_status = mrs!(ich_misr_el2) as u32;
    let Some(irq) = gic::acknowledge() else { return };
    trace!(cpu.tracer, ev::pirq_begin(irq as u16));
    match (irq, current.map(|index| &mut vcpus[index])) {
        (gic::KICK_IRQ, _) => cpu.reschedule = true,
        (gic::EL2_TIMER_IRQ, _) => run_timers(cpu, vcpus, current),
        (gic::MAINTENANCE_IRQ, Some(vcpu)) => {
            trace!(cpu.tracer, ev::virq_maint_begin(vcpu.vm.id, maintenance_status));
            vcpu.interface.maintain(cpu, vcpu.shared);
            trace!(cpu.tracer, ev::virq_maint_end(vcpu.vm.id, maintenance_status));
        }
        (VIRTUAL_TIMER_IRQ, Some(vcpu)) => vgic::forward(cpu, vcpu, irq),
        (PMU_IRQ, Some(vcpu)) if vcpu.vm.config.has_pmu != 0 => vgic::forward(cpu, vcpu, irq),
        (UART_IRQ, _) => {
            let owner = vm::all().iter().find(|vm| vm.config.console != 0);
            while let Some(byte) = console::receive() {
                owner.inspect(|vm| vm.uart.lock().receive(cpu, vm, byte));
            }
        }
        (gic::FIRST_SHARED_IRQ.., _) => match passthrough::owner(irq) {
            Some(vm) => passthrough::forward(cpu, vm, irq),
            None => wake_service_thread(cpu, irq),
        },
        // Left over from a vCPU that has just gone.
        _ => {}
    }
    gic::complete(irq);
    trace!(cpu.tracer, ev::pirq_end(irq as u16));
}

fn run_timers(cpu: &mut Cpu, vcpus: &mut [Vcpu], current: Option<usize>) {
    let now = arch::now();
    for &timer in Timer::ALL {
        if cpu.deadline(timer) > now {
            continue;
        }
        cpu.set_timer(timer, NEVER);
        match timer {
            Timer::Slice => cpu.reschedule = true,
            Timer::Wake => {
                cpu.reschedule = true;
                vcpus
                    .iter_mut()
                    .filter(|vcpu| vcpu.wake_at <= now)
                    .for_each(|vcpu| expire(cpu, vcpu));
            }
            Timer::PowerOff => {
                println!("powering off");
                arch::power_off()
            }
            Timer::Mailbox => tracing::serve_mailbox(cpu),
            Timer::Sample => sampler::sample(cpu, current.map(|index| &vcpus[index])),
        }
    }
}

/// A blocked vCPU's timer is not in the CPU, so the EL2 timer stands in for it.
fn expire(cpu: &mut Cpu, vcpu: &mut Vcpu) {
    vcpu.wake_at = NEVER;
    if vcpu.state == State::Sleeping {
        vcpu.wake(cpu);
    } else {
        vcpu.shared.interrupts.hold(VIRTUAL_TIMER_IRQ);
        vgic::inject(cpu, vcpu.vm, vcpu.number.into(), VIRTUAL_TIMER_IRQ);
    }
}

/// Hands a device's interrupt to thread 0 of its process. It stays masked until that waits again.
fn wake_service_thread(cpu: &mut Cpu, irq: u32) {
    gic::set_enabled(cpu.id, irq, false);
    if let Some(vm) = vm::all().iter().find(|vm| vm.config.device_irq == irq.into()) {
        trace!(cpu.tracer, ev::rist_signal(irq as u16, vm.id, 0));
        vm.vcpus[0].interrupts.signal_thread();
        cpu.notify(vm.vcpus[0].cpu);
    }
}
