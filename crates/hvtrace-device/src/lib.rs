//! Device tracing for VMMs and hypervisors: register accesses, interrupts and DMA, with their data.
//!
//! ```
//! use hvtrace_device::{Level, Options, Session, Space};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("vmm.hvt");
//! let session = Session::to_file(path, &Options::new("my-vmm"))?;
//! let disk = session.tracer().device("disk")?;
//! let registers = disk.region("registers", Space::Mmio, 0x100, None)?;
//! registers.map(0xd000_0000);
//!
//! // On a vCPU's thread:
//! session.tracer().set_vcpu(Some(0));
//! let access = disk.begin();
//! disk.memory_write(0x8000, &[0xaa; 512]); // The handler's work.
//! disk.irq(5, Level::Pulse);
//! access.mmio_write(0xd000_0050, &1u32.to_le_bytes());
//!
//! assert_eq!(session.finish()?.lost, 0);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Without the feature `std` there are only the events, [`ev`] and [`transfers`], which a
//! hypervisor logs into a pool of its own.
#![cfg_attr(not(feature = "std"), no_std)]
#![warn(missing_docs)]

mod events;

pub use events::ev::{LineLevel as Level, RegionSpace as Space};
pub use events::{NO_BAR, NO_VCPU, RECORD_DATA_BYTES, ev, transfers};

#[cfg(feature = "std")]
mod access;
#[cfg(feature = "std")]
pub mod adapters;
#[cfg(feature = "std")]
mod device;
#[cfg(feature = "std")]
mod flusher;
#[cfg(feature = "std")]
mod options;
#[cfg(feature = "std")]
mod region;
#[cfg(feature = "std")]
mod session;
#[cfg(feature = "std")]
mod tracer;
#[cfg(feature = "std")]
mod transfer;

#[cfg(feature = "std")]
pub use {
    access::Access, device::Device, options::Options, region::Region, session::Report,
    session::Session, tracer::Tracer, transfer::Dma,
};
