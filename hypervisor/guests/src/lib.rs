//! The runtime of the programs in `src/bin`.
//!
//! ```ignore
//! guests::main!(main);
//!
//! fn main(start: guests::Start) {
//!     guests::println!("my first argument is {}", start.arguments[0]);
//! }
//! ```
//!
//! A VM runs with its MMU off and interrupts masked: it waits with `wfi` and then asks the GIC.

#![no_std]

pub mod gic;
pub mod process;
pub mod vm;
pub mod work;

use core::arch::asm;
use core::fmt::{self, Write};
use hypervisor_abi::layout::UART;

/// What a vCPU or thread is started with.
#[derive(Clone, Copy)]
pub struct Start {
    /// From the platform's configuration.
    pub arguments: [u64; 4],
    /// A process's own pool: its address, its size or 0, and its mask at boot.
    pub pool: [u64; 3],
    /// Which vCPU or thread this is.
    pub number: u64,
}

/// Names the function that each vCPU or thread runs. A process adds `process`.
#[macro_export]
macro_rules! main {
    ($main:ident) => {
        $crate::main!($main, vm);
    };
    ($main:ident, $kind:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn start(
            a: u64,
            b: u64,
            c: u64,
            d: u64,
            e: u64,
            f: u64,
            g: u64,
            number: u64,
        ) -> ! {
            $crate::$kind::init();
            let main: fn($crate::Start) = $main;
            main($crate::Start { arguments: [a, b, c, d], pool: [e, f, g], number });
            $crate::$kind::exit()
        }
    };
}

core::arch::global_asm!(
    ".section .text.start, \"ax\"",
    ".global _start",
    // Each vCPU has 64 KiB of stack, chosen by its number in x7.
    "_start:",
    "   ldr x8, =__stacks + 0x10000",
    "   add x8, x8, x7, lsl #16",
    "   mov sp, x8",
    "   b start",
);

#[macro_export]
macro_rules! println {
    ($($argument:tt)*) => {
        $crate::print_line(format_args!($($argument)*))
    };
}

pub fn print_line(text: fmt::Arguments) {
    struct Uart;
    impl Write for Uart {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            text.bytes().for_each(|byte| write32(UART, byte.into()));
            Ok(())
        }
    }
    _ = writeln!(Uart, "{text}");
}

/// Reads a device register, with the plain load that a hypervisor can emulate.
pub fn read32(address: u64) -> u32 {
    let value;
    // SAFETY: a load changes none of the program's memory.
    unsafe { asm!("ldr {:w}, [{}]", out(reg) value, in(reg) address, options(nostack)) };
    value
}

/// Writes a device register.
pub fn write32(address: u64, value: u32) {
    assert!(address < hypervisor_abi::layout::RAM);
    // SAFETY: the address is below the program's memory.
    unsafe { asm!("str {:w}, [{}]", in(reg) value, in(reg) address, options(nostack)) };
}

/// The system counter.
pub fn now() -> u64 {
    hvtrace::Clock::now(&hvtrace::clock::ArmVirtual)
}

pub fn ticks_from_micros(micros: u64) -> u64 {
    micros * hvtrace::Clock::hz(&hvtrace::clock::ArmVirtual) / 1_000_000
}

/// Computes until the counter has advanced by `micros`.
pub fn work_for(micros: u64) {
    let end = now() + ticks_from_micros(micros);
    while now() < end {
        // Reading the counter is slow in an emulator.
        (0..100).for_each(|i| _ = core::hint::black_box(i));
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    println!("{info}");
    // At EL0 this is undefined, which stops a process just as well.
    vm::exit()
}
