//! A small hypervisor for QEMU's `virt` machine, written to show tracing.
//!
//! Each vCPU stays on one physical CPU, which owns all of its registers and runs the loop in
//! [`scheduler`]. Interrupts are always masked at EL2: they arrive as exits, or end the idle
//! state. So each CPU needs only one trace ring, and almost nothing needs a lock.

#![no_std]
#![no_main]
#![cfg_attr(feature = "no-trace-points", allow(unused))]

#[macro_use(trace)]
extern crate hvtrace;

#[macro_use]
mod arch;
#[macro_use]
mod boot_log;
#[macro_use]
mod console;

/// For a test only: the kernel as it would be had nobody written a trace point.
#[cfg(feature = "no-trace-points")]
macro_rules! trace {
    ($($ignored:tt)*) => {};
}

mod calls;
mod cpu;
mod devices;
mod events;
mod irq;
mod messages;
mod pmu;
mod psci;
#[cfg_attr(feature = "production", path = "sampler_absent.rs")]
mod sampler;
mod scheduler;
mod sysreg;
#[cfg_attr(feature = "production", path = "tracing_absent.rs")]
mod tracing;
mod trap;
mod vcpu;
mod vm;

use hypervisor_abi::pct::{self, Platform};

/// The first CPU builds everything that is shared, then starts the others.
extern "C" fn boot_primary(entry_time: u64) -> ! {
    let platform = platform();
    assert!(platform.magic == pct::MAGIC, "no platform configuration table was loaded");
    boot_log::entered(entry_time);
    arch::check_features();
    arch::gic::init_distributor();
    checkpoint!("distributor ready");
    tracing::init(platform);
    if hvtrace::ENABLED {
        checkpoint!("tracing ready");
    }
    vm::create_all(platform);
    checkpoint!("partitions created");
    irq::enable_devices();
    println!("{} partitions on {} CPUs", platform.partition_count, platform.cpus);
    for id in 1..platform.cpus as usize {
        arch::start_cpu(id);
    }
    boot_cpu(0)
}

extern "C" fn boot_secondary(id: usize, entry_time: u64) -> ! {
    boot_log::entered(entry_time);
    boot_cpu(id)
}

fn boot_cpu(id: usize) -> ! {
    arch::init_el2();
    arch::gic::init_cpu(id);
    pmu::init_cpu();
    checkpoint!("CPU ready");
    scheduler::run(&mut cpu::Cpu::new(id))
}

fn platform() -> &'static Platform {
    // SAFETY: the loader put the table in mapped memory that nothing writes again, and any bytes
    // make a valid `Platform`.
    unsafe { &*(hypervisor_abi::layout::physical::PCT as *const Platform) }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    console::last_words(format_args!("{info}"));
    arch::power_off()
}
