//! `vm-device`: a device on a bus.

use vm_device::bus::{MmioAddress, PioAddress};
use vm_device::{DeviceMmio, DevicePio, MutDeviceMmio, MutDevicePio};

use crate::Device;

/// Logs and times each access to `inner`, and has whichever of `vm-device`'s four traits it has.
///
/// Put it outside a `Mutex` to count the wait for the lock as handling time, or else inside.
#[derive(Debug)]
pub struct TracedDevice<D> {
    /// The emulated device.
    pub inner: D,
    /// What it is in the trace.
    pub device: Device,
}

macro_rules! forward {
    ($trait:ident($($mut:tt)?), $base:ty, $offset:ty, $read:ident => $log_read:ident, $write:ident => $log_write:ident) => {
        impl<D: $trait> $trait for TracedDevice<D> {
            fn $read(&$($mut)? self, base: $base, offset: $offset, data: &mut [u8]) {
                let access = self.device.begin();
                self.inner.$read(base, offset, data);
                access.$log_read(base.0.wrapping_add(offset), data);
            }

            fn $write(&$($mut)? self, base: $base, offset: $offset, data: &[u8]) {
                let access = self.device.begin();
                self.inner.$write(base, offset, data);
                access.$log_write(base.0.wrapping_add(offset), data);
            }
        }
    };
}

forward!(DeviceMmio(), MmioAddress, u64, mmio_read => mmio_read, mmio_write => mmio_write);
forward!(MutDeviceMmio(mut), MmioAddress, u64, mmio_read => mmio_read, mmio_write => mmio_write);
forward!(DevicePio(), PioAddress, u16, pio_read => port_read, pio_write => port_write);
forward!(MutDevicePio(mut), PioAddress, u16, pio_read => port_read, pio_write => port_write);
