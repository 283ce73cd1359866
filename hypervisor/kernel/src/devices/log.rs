//! The emulated devices in the trace, with the events that a VMM would log.

use super::Access;
use crate::cpu::Cpu;
use crate::vcpu::Vcpu;
use crate::vm::Vm;
use hvtrace::Sink;
use hvtrace_device::{Level, NO_VCPU, ev};

/// Each partition has its own of these.
#[derive(Clone, Copy)]
pub enum Device {
    Uart,
    Gic,
    TraceControl,
}

impl Device {
    /// Its number in the trace, in the partition at this position.
    pub fn id(self, partition: usize) -> u16 {
        partition as u16 * 4 + self as u16
    }
}

/// When an access begins, or 0 if accesses are not logged.
pub fn begin(cpu: &Cpu) -> u64 {
    if cpu.tracer.enabled(ev::groups::device_io) { cpu.tracer.now() } else { 0 }
}

/// Logs an access whose address is guest-physical. `read` is what the device answered.
pub fn access(cpu: &Cpu, vcpu: &Vcpu, device: Device, access: Access, read: u64, start: u64) {
    if start == 0 {
        return;
    }
    let (id, vcpu, size) = (device.id(vcpu.vm.index), vcpu.number as i16, access.width as u32);
    let (address, now) = (access.address, cpu.tracer.now());
    let duration = (now - start).max(1);
    match access.write {
        Some(value) => {
            trace!(cpu.tracer, at = now, ev::mmio_write(id, vcpu, size, address, value, duration));
        }
        None => {
            trace!(cpu.tracer, at = now, ev::mmio_read(id, vcpu, size, address, read, duration));
        }
    }
}

pub fn interrupt(cpu: &Cpu, vm: &Vm, device: Device, line: u32) {
    trace!(cpu.tracer, ev::irq_line(device.id(vm.index), NO_VCPU, line, Level::Pulse));
}

/// Names a partition's devices and places their regions, as lines of the schema.
#[cfg(not(feature = "production"))]
pub fn declare(
    schema: &mut impl core::fmt::Write,
    index: usize,
    partition: &hypervisor_abi::pct::Partition,
) -> core::fmt::Result {
    use super::PAGE;
    use hypervisor_abi::{layout::*, pct::Kind};

    let redistributors = (GIC_REDISTRIBUTORS, GIC_REDISTRIBUTOR_SIZE * partition.vcpu_count);
    let devices: [(_, _, &[_]); _] = [
        (Device::Uart, "uart", &[(UART, PAGE)]),
        (Device::Gic, "gic", &[(GIC_DISTRIBUTOR, GIC_DISTRIBUTOR_SIZE), redistributors]),
        (Device::TraceControl, "trace-control", &[(guest::CONTROL, PAGE)]),
    ];
    let present = if partition.kind() == Kind::Vm { &devices[..] } else { &devices[..1] };
    for (device, name, regions) in present {
        let id = device.id(index);
        writeln!(schema, "declare device(id={id},name=\"{}/{name}\")", partition.name())?;
        for (region, (address, length)) in regions.iter().enumerate() {
            write!(schema, "declare device_map(device={id},region={region},space=mmio,")?;
            writeln!(schema, "address={address:#x},length={length:#x})")?;
        }
    }
    Ok(())
}
