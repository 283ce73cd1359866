//! The interrupt of a device that one VM owns, such as an uncore PMU. Stage 2 gives it the
//! registers, and nothing is switched.

use super::vgic;
use crate::arch::gic;
use crate::cpu::Cpu;
use crate::vm::{self, Vm};
use hypervisor_abi::pct::Kind;

fn irq_of(vm: &Vm) -> Option<u32> {
    (vm.kind == Kind::Vm && vm.config.device_irq != 0).then_some(vm.config.device_irq as u32)
}

pub fn owner(irq: u32) -> Option<&'static Vm> {
    vm::all().iter().find(|vm| irq_of(vm) == Some(irq))
}

/// Injects the interrupt, and keeps it masked until the guest has ended it.
pub fn forward(cpu: &mut Cpu, vm: &Vm, irq: u32) {
    gic::set_enabled(cpu.id, irq, false);
    let number = vm.distributor.target(irq).min(vm.vcpus.len() - 1);
    vm.vcpus[number].interrupts.hold(irq);
    vgic::inject(cpu, vm, number, irq);
}

/// A vCPU has started, and has forgotten any interrupt that it held. Unmasks it unless another does.
pub fn vcpu_started(cpu: &Cpu, vm: &Vm) {
    let is_free = |irq: &u32| !vm.vcpus.iter().any(|vcpu| vcpu.interrupts.is_held(*irq));
    if let Some(irq) = irq_of(vm).filter(is_free) {
        gic::set_enabled(cpu.id, irq, true);
    }
}
