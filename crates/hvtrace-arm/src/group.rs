//! Bits of the event mask.

/// Infrequent events: boot, VM creation, sidekick records.
pub const CORE: u64 = 1 << 0;
/// Entries, exits, context switches and run states.
pub const SCHED: u64 = 1 << 1;
/// Physical, virtual and maintenance interrupts.
pub const IRQ: u64 = 1 << 2;
/// Exceptions and calls.
pub const TRAP: u64 = 1 << 3;
/// Samples of the running VM.
pub const VM_PROFILE: u64 = 1 << 4;
/// Interrupt service threads.
pub const RIST: u64 = 1 << 5;
/// Threads of native processes.
pub const THREAD_EVENT: u64 = 1 << 6;
