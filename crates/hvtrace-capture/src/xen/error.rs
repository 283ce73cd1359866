//! Why Xen could not be recorded, and what to do about it.

use std::io;
use std::path::PathBuf;

/// Why Xen could not be recorded.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum XenError {
    #[error("no Xen here: {0} is missing. Record in dom0, after `modprobe xen-privcmd xen-evtchn`")]
    NoXen(PathBuf),
    #[error("no permission to open {0}: recording Xen needs root")]
    NotRoot(PathBuf),
    #[error("Xen does not let this domain trace: record in dom0")]
    NotPrivileged,
    #[error(
        "Xen {0} has a control interface that this hvtrace does not know; it knows those of 4.13 to 4.22"
    )]
    UnknownInterface(String),
    #[error("this Xen was built without trace buffers (CONFIG_TRACEBUFFER)")]
    NoTraceBuffers,
    #[error("recording Xen needs a kernel with 4 KiB pages; this one has pages of {0} bytes")]
    PageSize(usize),
    #[error("Xen's trace buffers are in use: stop the other hvtrace, xentrace or xenbaked first")]
    InUse,
    #[error("Xen has no memory for {0} trace pages on each CPU: ask for a smaller buffer")]
    NoMemory(u32),
    #[error("{text:?} names no CPUs: {why}")]
    BadCpus { text: String, why: String },
    #[error("Xen cannot switch {0} off alone: name what to keep instead")]
    CannotSwitchOff(String),
    #[error("there is no CPU {cpu}: Xen's CPUs are 0 to {last}")]
    NoSuchCpu { cpu: u32, last: u32 },
    #[error("none of the chosen CPUs can be recorded{}", .0.iter().map(|why| format!("; {why}")).collect::<String>())]
    NoCpus(Vec<String>),
    #[error("Xen's table of trace buffers is not laid out as expected")]
    BadTable,
    #[error(
        "the trace buffer of CPU {cpu} is damaged (read at {consumed}, written at {produced}, {size} bytes)"
    )]
    BadBuffer { cpu: u32, consumed: u32, produced: u32, size: usize },
    #[error(
        "stopped with {free_mib} MiB free on the disk, to keep the reserve of {reserve_mib} MiB"
    )]
    DiskReserve { free_mib: u64, reserve_mib: u64 },
    #[error("cannot {action}: {cause}")]
    System { action: String, cause: io::Error },
    #[error(transparent)]
    Output(#[from] hvtrace_formats::output::Error),
}

pub(super) type Result<T, E = XenError> = std::result::Result<T, E>;

/// For `map_err`: says what was being done.
pub(super) fn during<E: Into<io::Error>>(action: &str) -> impl FnOnce(E) -> XenError {
    move |cause| XenError::System { action: action.into(), cause: cause.into() }
}

impl XenError {
    /// Whether the reader of the trace has gone, which is no failure.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::System { cause, .. } if cause.kind() == io::ErrorKind::BrokenPipe)
    }
}
