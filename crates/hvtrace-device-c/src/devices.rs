//! Devices and their regions.

use std::ffi::{c_char, c_int};

use hvtrace_device::{Device, Region, Space};

use crate::c_str;
use crate::session::Running;

#[unsafe(no_mangle)]
unsafe extern "C" fn hvtrace_device_register(
    running: Option<&Running>,
    name: *const c_char,
) -> Option<Box<Device>> {
    // SAFETY: the crate's contract.
    let name = unsafe { c_str(name) }.unwrap_or_default().to_string_lossy();
    running?.session.tracer().device(&name).ok().map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_deregister(_: Option<Box<Device>>) {}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_set_enabled(device: Option<&Device>, on: bool) {
    device.inspect(|device| device.set_enabled(on));
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_set_data_cap(device: Option<&Device>, bytes: usize) {
    device.inspect(|device| device.set_data_cap(bytes));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hvtrace_device_region_create(
    device: Option<&Device>,
    name: *const c_char,
    space: c_int,
    length: u64,
    bar: c_int,
) -> Option<Box<Region>> {
    // SAFETY: the crate's contract.
    let name = unsafe { c_str(name) }.unwrap_or_default().to_string_lossy();
    let space = [Space::Mmio, Space::Port].into_iter().find(|&known| known as c_int == space)?;
    device?.region(&name, space, length, bar.try_into().ok()).ok().map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_region_map(region: Option<&Region>, address: u64) {
    region.inspect(|region| region.map(address));
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_region_unmap(region: Option<&Region>) {
    region.inspect(|region| region.unmap());
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_region_destroy(_: Option<Box<Region>>) {}
