//! Emulated devices.

pub mod log;
pub mod passthrough;
pub mod uart;
pub mod vgic;
mod vgic_registers;

use crate::cpu::Cpu;
use crate::tracing;
use crate::vcpu::Vcpu;
use hypervisor_abi::layout::*;
use log::Device;

const PAGE: u64 = hvtrace_arm::PAGE_BYTES as u64;

/// A trapped load or store.
#[derive(Clone, Copy, Default)]
pub struct Access {
    /// Guest-physical; for a device, the offset in its registers.
    pub address: u64,
    /// In bytes.
    pub width: u64,
    /// The value, if it is a store.
    pub write: Option<u64>,
}

impl Access {
    fn within(self, base: u64, size: u64) -> Option<Self> {
        let address = self.address.wrapping_sub(base);
        (address < size).then_some(Self { address, ..self })
    }
}

/// Performs the access and returns what a load reads, or `None` if no device answers.
pub fn emulate(cpu: &mut Cpu, vcpu: &Vcpu, access: Access) -> Option<u64> {
    let (vm, start) = (vcpu.vm, log::begin(cpu));
    let redistributors_size = GIC_REDISTRIBUTOR_SIZE * vm.vcpus.len() as u64;
    let (device, value) = if let Some(access) = access.within(UART, PAGE) {
        (Device::Uart, vm.uart.lock().access(cpu, vm, access))
    } else if vcpu.is_thread() {
        return None;
    } else if let Some(access) = access.within(GIC_DISTRIBUTOR, GIC_DISTRIBUTOR_SIZE) {
        (Device::Gic, vgic_registers::distributor(cpu, vm, access))
    } else if let Some(access) = access.within(GIC_REDISTRIBUTORS, redistributors_size) {
        (Device::Gic, vgic_registers::redistributor(cpu, vm, access))
    } else {
        let access = access.within(guest::CONTROL, PAGE)?;
        (Device::TraceControl, tracing::control_page(cpu, vm, access)?)
    };
    log::access(cpu, vcpu, device, access, value, start);
    Some(value)
}
