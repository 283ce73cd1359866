//! The kernel's own calls: `hvc` from a VM, `svc` from a process. Registers are used as for the
//! trace calls.

/// Does nothing.
pub const NULL: u32 = 0xC600_0000;
/// Blocks for `x1` ticks of the system counter.
pub const SLEEP: u32 = 0xC600_0001;
/// Ends the calling thread.
pub const EXIT: u32 = 0xC600_0002;
/// Finishes serving the process's interrupt, and blocks until it fires again.
pub const WAIT_FOR_IRQ: u32 = 0xC600_0003;
/// For a sidekick: returns the id of partition number `x1` in the top 16 bits, and below them the
/// ticks for which it has run.
pub const RUN_TIME: u32 = 0xC600_0004;
/// Returns the caller's id in the trace.
pub const OWN_ID: u32 = 0xC600_0005;
/// Adds a checkpoint to the boot log. `x1` to `x3` hold its name, as UTF-8 padded with zeros.
pub const BOOT_CHECKPOINT: u32 = 0xC600_0006;
/// For a thread: sends the word `x2` to the process with id `x1`, and returns its reply.
pub const SEND: u32 = 0xC600_0010;
/// For a thread: waits for a message to its process, and returns the word. Urgent clients go first.
pub const RECEIVE: u32 = 0xC600_0011;
/// Answers the message that this thread has received with the word `x1`.
pub const REPLY: u32 = 0xC600_0012;

/// The Power State Coordination Interface, version 1.0.
pub mod psci {
    /// Returns the version.
    pub const VERSION: u32 = 0x8400_0000;
    /// Waits for an interrupt.
    pub const CPU_SUSPEND: u32 = 0xC400_0001;
    /// Stops the calling vCPU.
    pub const CPU_OFF: u32 = 0x8400_0002;
    /// Starts a vCPU.
    pub const CPU_ON: u32 = 0xC400_0003;
    /// Tells whether a vCPU is on.
    pub const AFFINITY_INFO: u32 = 0xC400_0004;
    /// Stops the VM.
    pub const SYSTEM_OFF: u32 = 0x8400_0008;
    /// Stops it too.
    pub const SYSTEM_RESET: u32 = 0x8400_0009;
    /// Tells whether a function exists.
    pub const FEATURES: u32 = 0x8400_000A;
}
