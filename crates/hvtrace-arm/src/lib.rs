//! What an Arm hypervisor adds to the tracer: the events, configuration and permissions of
//! NVIDIA's eventlib, and the interface through which guests and the host reach the pools.
//! Profiling is here too: the [`boot`] log, stack [samples](Sample) and a shared [`pmu`].
//!
//! Nothing here touches a system register, so all of it also runs, and is tested, on the host.
//!
//! ```
//! use hvtrace_arm::{CallError, Masks, Permissions, PoolKind, TraceConfig, group, smccc};
//!
//! let config = TraceConfig::new(2 << 20, !0);
//! config.check(2)?;
//! let masks = Masks::new(&config, &[PoolKind::Kernel]);
//!
//! // In the HVC handler, with the guest's x0 to x2:
//! let mut trusted = Permissions::default();
//! trusted.can_access_trace_mask = true;
//! let reply = masks.hypercall(trusted, smccc::SET_MASK, 0, group::SCHED);
//! assert_eq!(reply, Ok(group::SCHED));
//!
//! let reply = masks.hypercall(Permissions::default(), smccc::SET_MASK, 0, 0);
//! assert_eq!(reply, Err(CallError::Denied));
//! assert_eq!(masks.global(), group::SCHED);
//! # Ok::<(), hvtrace_arm::ConfigError>(())
//! ```

#![no_std]
#![warn(missing_docs)]

pub mod boot;
mod config;
pub mod control;
mod directory;
mod events;
pub mod group;
pub mod id;
mod mailbox;
mod masks;
pub mod pmu;
mod sampler;
pub mod smccc;
mod stack;

pub use config::{
    ConfigError, MAX_LOG_SIZE_PER_CPU, MIN_LOG_SIZE_PER_CPU, Permissions, Profile, TraceConfig,
};
pub use directory::{
    DEVICE_TREE_COMPATIBLE, DEVICE_TREE_NODE, Descriptor, Directory, MAX_POOLS, PoolKind,
};
pub use events::ev;
pub use mailbox::{Mailbox, Ticket};
pub use masks::Masks;
pub use sampler::{MAX_STACK_FRAMES, RangeError, Sample, SampleClock, SamplerConfig, SamplerMode};
pub use smccc::CallError;
pub use stack::{GuestMemory, walk_stack};

/// The size and alignment of the directory, the control page and the mailbox.
pub const PAGE_BYTES: usize = 4096;

/// A page shared with another party, who may change it at any time.
pub type Page = [core::sync::atomic::AtomicU64; PAGE_BYTES / 8];
