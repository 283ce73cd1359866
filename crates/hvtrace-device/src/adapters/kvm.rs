//! `kvm-ioctls`: every access that reaches user space, whatever the VMM's bus.

use kvm_bindings::kvm_msi;
use kvm_ioctls::{Error, VcpuExit, VcpuFd, VmFd};

use crate::{Device, Level, Space, Tracer};

/// Runs `vcpu` until it exits, and has `handle` deal with the exit. If that is a port or MMIO
/// access, it is timed and logged for [the device at its address](Tracer::device_at).
pub fn run_vcpu<T>(
    tracer: Tracer,
    vcpu: &mut VcpuFd,
    handle: impl FnOnce(VcpuExit<'_>) -> T,
) -> Result<T, Error> {
    let exit = vcpu.run()?;
    let device = match exit {
        VcpuExit::IoIn(port, _) | VcpuExit::IoOut(port, _) => {
            tracer.device_at(Space::Port, port.into())
        }
        VcpuExit::MmioRead(address, _) | VcpuExit::MmioWrite(address, _) => {
            tracer.device_at(Space::Mmio, address)
        }
        _ => return Ok(handle(exit)),
    };
    let access = device.begin();
    let (result, port, is_write, data) = match exit {
        VcpuExit::MmioRead(address, data) => {
            let result = handle(VcpuExit::MmioRead(address, data));
            access.mmio_read(address, data);
            return Ok(result);
        }
        VcpuExit::MmioWrite(address, data) => {
            let result = handle(exit);
            access.mmio_write(address, data);
            return Ok(result);
        }
        VcpuExit::IoIn(port, data) => (handle(VcpuExit::IoIn(port, data)), port, false, &*data),
        VcpuExit::IoOut(port, data) => (handle(exit), port, true, data),
        _ => return Ok(handle(exit)),
    };

    // Only `kvm_run` tells a string from one wide access, and `data` borrows from it.
    let (mut short, long);
    let data = if data.len() <= 4 {
        short = [0; 4];
        short[..data.len()].copy_from_slice(data);
        &short[..data.len()]
    } else {
        long = data.to_vec();
        &long[..]
    };
    // SAFETY: the exit was for a port, so this is the union's member in use.
    let io = unsafe { vcpu.get_kvm_run().__bindgen_anon_1.io };
    match (is_write, io.count) {
        (false, 1) => access.port_read(port, data),
        (true, 1) => access.port_write(port, data),
        (false, count) => access.port_read_string(port, io.size, count, data),
        (true, count) => access.port_write_string(port, io.size, count, data),
    }
    Ok(result)
}

/// Logs a change of `device`'s interrupt line, and makes it.
pub fn set_irq_line(device: &Device, vm: &VmFd, line: u32, active: bool) -> Result<(), Error> {
    device.irq(line, if active { Level::High } else { Level::Low });
    vm.set_irq_line(line, active)
}

/// Logs a message of `device`, and signals it.
pub fn signal_msi(device: &Device, vm: &VmFd, msi: kvm_msi) -> Result<i32, Error> {
    device.msi(u64::from(msi.address_hi) << 32 | u64::from(msi.address_lo), msi.data);
    vm.signal_msi(msi)
}
