//! Device tracing for VMMs and hypervisors: register accesses, interrupts and DMA.
#![no_std]
#![warn(missing_docs)]

mod events;

pub use events::{NO_BAR, NO_VCPU, RECORD_DATA_BYTES, ev, transfers};
