//! Accesses, interrupts and transfers.

use std::ffi::c_int;

use hvtrace_device::{Device, Dma, Level};

/// # Safety
/// `data` is null, or `bytes` bytes there are readable for `'a`.
#[inline(always)]
unsafe fn slice<'a>(data: *const u8, bytes: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller vouches for it.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data, bytes) })
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_begin(device: Option<&Device>) -> u64 {
    device.map_or(0, |device| device.begin().start())
}

macro_rules! accesses {
    ($($function:ident => $method:ident($($argument:ident: $ty:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $function(
            device: Option<&Device>,
            start: u64,
            $($argument: $ty,)*
            data: *const u8,
            bytes: usize,
        ) {
            if let Some(device) = device {
                // SAFETY: the crate's contract.
                let data = unsafe { slice(data, bytes) }.unwrap_or_default();
                device.began_at(start).$method($($argument,)* data);
            }
        }
    )*};
}

accesses! {
    hvtrace_device_mmio_read => mmio_read(address: u64);
    hvtrace_device_mmio_write => mmio_write(address: u64);
    hvtrace_device_port_read => port_read(port: u16);
    hvtrace_device_port_write => port_write(port: u16);
    hvtrace_device_port_read_string => port_read_string(port: u16, size: u8, requested: u32);
    hvtrace_device_port_write_string => port_write_string(port: u16, size: u8, taken: u32);
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_mmio_fill(
    device: Option<&Device>,
    start: u64,
    address: u64,
    size: u8,
    value: u64,
    count: u32,
) {
    device.inspect(|device| device.began_at(start).mmio_fill(address, size, value, count));
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_irq(device: Option<&Device>, line: u32, level: c_int) {
    let level = [Level::Low, Level::High].into_iter().find(|&known| known as c_int == level);
    device.inspect(|device| device.irq(line, level.unwrap_or(Level::Pulse)));
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_msi(device: Option<&Device>, address: u64, value: u32) {
    device.inspect(|device| device.msi(address, value));
}

macro_rules! transfers {
    ($($function:ident => $method:ident, $direction:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $function(
            device: Option<&Device>,
            address: u64,
            data: *const u8,
            bytes: usize,
        ) {
            let Some(device) = device else { return };
            // SAFETY: the crate's contract.
            match unsafe { slice(data, bytes) } {
                Some(data) => device.$method(address, data),
                None => device.memory_extent($direction, address, bytes),
            }
        }
    )*};
}

transfers! {
    hvtrace_device_memory_read => memory_read, Dma::Read;
    hvtrace_device_memory_write => memory_write, Dma::Write;
}
