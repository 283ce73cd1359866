//! Adapters for rust-vmm's crates, each behind the feature of the crate's name.
//!
//! Log an access in one place: at the vCPU's exit or around its device, not both.

#[cfg(feature = "vm-device")]
mod bus;
#[cfg(feature = "kvm-ioctls")]
mod kvm;
#[cfg(feature = "vm-memory")]
mod memory;
#[cfg(feature = "vm-superio")]
mod trigger;

#[cfg(feature = "vm-device")]
pub use bus::TracedDevice;
#[cfg(feature = "kvm-ioctls")]
pub use kvm::{run_vcpu, set_irq_line, signal_msi};
#[cfg(feature = "vm-memory")]
pub use memory::{TracedBytes, TracedMemory};
#[cfg(feature = "vm-superio")]
pub use trigger::TracedTrigger;
