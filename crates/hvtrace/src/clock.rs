//! Sources of timestamps. Any `Fn() -> u64` is one too.
//!
//! The counters are read without a barrier, so a reading may be early or late by the depth of the
//! processor's pipeline.

/// A source of timestamps that is the same on every CPU.
pub trait Clock {
    /// The time in ticks.
    fn now(&self) -> u64;

    /// A name of at most 16 bytes. Pools of one machine whose clocks have the same well-known
    /// name share a timeline.
    fn name(&self) -> &'static str {
        "custom"
    }

    /// Ticks a second, or 0 if the clock cannot tell.
    fn hz(&self) -> u64 {
        0
    }
}

impl<F: Fn() -> u64> Clock for F {
    #[inline(always)]
    fn now(&self) -> u64 {
        self()
    }
}

#[cfg(target_arch = "aarch64")]
pub use ArmVirtual as Native;
#[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
pub use RiscvTime as Native;
#[cfg(target_arch = "x86_64")]
pub use Tsc as Native;

/// The x86 time-stamp counter. It does not know its rate.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Tsc;

#[cfg(target_arch = "x86_64")]
impl Clock for Tsc {
    #[inline(always)]
    fn now(&self) -> u64 {
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        unsafe { core::arch::x86_64::_rdtsc() }
    }

    fn name(&self) -> &'static str {
        "tsc"
    }
}

#[cfg(any(target_arch = "aarch64", target_arch = "riscv32", target_arch = "riscv64"))]
macro_rules! read_register {
    ($instruction:expr) => {{
        let value: usize;
        // SAFETY: reading a counter has no side effect. It is not `nomem`, so that it stays
        // inside the writer's fences.
        unsafe { core::arch::asm!($instruction, out(reg) value, options(nostack, preserves_flags)) };
        value as u64
    }};
}

#[cfg(target_arch = "aarch64")]
macro_rules! arm_counter {
    ($(#[$doc:meta])* $clock:ident, $name:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $clock;

        impl Clock for $clock {
            #[inline(always)]
            fn now(&self) -> u64 {
                read_register!(concat!("mrs {}, ", $name, "_el0"))
            }

            fn name(&self) -> &'static str {
                $name
            }

            fn hz(&self) -> u64 {
                read_register!("mrs {}, cntfrq_el0")
            }
        }
    };
}

#[cfg(target_arch = "aarch64")]
arm_counter! {
    /// Arm's virtual counter, which processes and guests can read.
    ArmVirtual, "cntvct"
}

#[cfg(target_arch = "aarch64")]
arm_counter! {
    /// Arm's physical counter, for a hypervisor that gives its guests an offset.
    ArmPhysical, "cntpct"
}

/// RISC-V's `time` register. Its rate is the device tree's `timebase-frequency`.
#[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
#[derive(Clone, Copy, Debug, Default)]
pub struct RiscvTime;

#[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
impl Clock for RiscvTime {
    #[inline(always)]
    fn now(&self) -> u64 {
        #[cfg(target_arch = "riscv64")]
        return read_register!("rdtime {}");
        #[cfg(target_arch = "riscv32")]
        loop {
            let (high, low) = (read_register!("rdtimeh {}"), read_register!("rdtime {}"));
            if high == read_register!("rdtimeh {}") {
                return high << 32 | low;
            }
        }
    }

    fn name(&self) -> &'static str {
        "riscv-time"
    }
}
