//! Bits of the event mask.

use crate::ev::groups;

/// Infrequent events: boot, VM creation, sidekick records.
pub const CORE: u64 = groups::core.mask();
/// Entries, exits, context switches and run states.
pub const SCHED: u64 = groups::sched.mask();
/// Physical, virtual and maintenance interrupts.
pub const IRQ: u64 = groups::irq.mask();
/// Exceptions and calls.
pub const TRAP: u64 = groups::trap.mask();
/// Samples of the running VM.
pub const VM_PROFILE: u64 = groups::vm_profile.mask();
/// Interrupt service threads.
pub const RIST: u64 = groups::rist.mask();
/// Threads of native processes.
pub const THREAD_EVENT: u64 = groups::thread_event.mask();
