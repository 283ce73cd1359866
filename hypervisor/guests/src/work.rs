//! Work of a known size, at a known depth.

use core::arch::asm;

/// Executes twice `iterations` instructions, in the caller's own frame.
#[inline(always)]
pub fn burn(iterations: u64) {
    // SAFETY: counts a register down.
    unsafe {
        asm!("2: subs {0}, {0}, #1", "b.ne 2b", inout(reg) iterations => _, options(nostack))
    };
}

/// Calls `leaf` under `depth` frames of this function.
#[inline(never)]
pub fn descend(depth: u64, leaf: fn()) {
    if depth > 1 {
        descend(depth - 1, leaf)
    } else {
        leaf()
    }
    // Keeps either from being a tail call.
    core::hint::black_box(());
}

/// Reads a system register.
#[macro_export]
macro_rules! mrs {
    ($register:ident) => {{
        let value: u64;
        // SAFETY: reading a system register touches no memory.
        unsafe { core::arch::asm!(concat!("mrs {}, ", stringify!($register)), out(reg) value) };
        value
    }};
}

/// Writes a system register.
#[macro_export]
macro_rules! msr {
    ($register:ident, $value:expr) => {{
        let value: u64 = $value;
        // SAFETY: programs leave their own memory mapped where it is.
        unsafe { core::arch::asm!(concat!("msr ", stringify!($register), ", {}"), "isb", in(reg) value) };
    }};
}
