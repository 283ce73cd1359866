//! The library behind `include/hvtrace.h`, which has the example and documents each function.
//! A module here implements the header of its name. The headers are the API; these Rust items are not.
//!
//! # Safety
//! Every function trusts its caller as the header says: each pointer is null or valid for its
//! type, and strings end in a NUL. Null, and values out of range, give an error or do nothing.

#![no_std]
#![cfg_attr(doc, doc(hidden))]
#![expect(clippy::missing_safety_doc, reason = "one contract, above, covers every function")]

#[cfg(target_os = "linux")]
extern crate std;

mod config;
mod error;
mod expand;
mod pool;
#[cfg(target_os = "linux")]
mod process;
mod ring;

pub use config::{Clock, Config};
pub use error::ErrorText;
pub use expand::*;
pub use pool::*;
#[cfg(target_os = "linux")]
pub use process::*;
pub use ring::*;

/// No input leads here. If a bug does, the host's exception handler gets to report the place.
#[cfg(target_os = "none")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        // SAFETY: each instruction does nothing but raise an exception.
        unsafe {
            #[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
            core::arch::asm!("udf #0");
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            core::arch::asm!("ud2");
            #[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
            core::arch::asm!("unimp");
        }
    }
}
