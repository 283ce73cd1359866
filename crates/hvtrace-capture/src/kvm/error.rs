//! Why the kernel cannot be recorded.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

/// Said as an error where a VM has to be found, and otherwise as a warning.
pub(super) const FOREIGN_PIDS: &str = "this container's process ids are not the kernel's, so what \
    runs already cannot be told apart or named; share the host's PID namespace";

/// Why the kernel cannot be recorded.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum KernelError {
    #[error("tracefs is not mounted; run `mount -t tracefs nodev /sys/kernel/tracing`")]
    NotMounted,
    #[error("cannot {action} {}: {cause}{}", path.display(), remedy(cause))]
    Refused { action: String, path: PathBuf, cause: io::Error },
    #[error(
        "the kernel has no KVM events; load KVM with `modprobe kvm_intel` or `modprobe kvm_amd`"
    )]
    NoKvm,
    #[error("cannot tell which CPUs are online; is /sys mounted?")]
    NoCpus,
    #[error("the kernel's events/header_page is not understood")]
    UnknownPageLayout,
    #[error("{} holds no size", .0.display())]
    NoSize(PathBuf),
    #[error(
        "{} is in use by another program; it is switched off, and the next recording removes it",
        .0.display()
    )]
    InstanceInUse(PathBuf),

    #[error("the groups and events that were chosen leave none to record")]
    NoEvents,
    #[error(
        "the kernel's events are on only while they are recorded; choose them for the recording"
    )]
    NoLastingSwitches,
    #[error(
        "the buffer size must be from 16K to {most_mib}M, which for {cpus} CPUs is half of the free memory"
    )]
    BufferSize { most_mib: u64, cpus: u64 },
    #[error("before Linux 5.17, stacks go into the buffer of other tracers")]
    SharedStacks,
    #[error("/proc/kallsyms gives no addresses; see the sysctl kernel.kptr_restrict")]
    NoSymbols,

    #[error("{FOREIGN_PIDS}")]
    ForeignPids,
    #[error("there is no VM {wanted:?}: none is running")]
    NoVms { wanted: String },
    #[error("there is no VM {wanted:?}; these are running: {running}")]
    NoSuchVm { wanted: String, running: String },
    #[error("several VMs are called {wanted:?}; name one by its pid: {matching}")]
    AmbiguousVm { wanted: String, matching: String },
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::PermissionDenied if !rustix::process::geteuid().is_root() => {
            "; recording the kernel needs root"
        }
        ErrorKind::PermissionDenied => {
            "; see whether /sys/kernel/security/lockdown or a security module forbids tracing"
        }
        ErrorKind::ReadOnlyFilesystem => "; tracefs has to be mounted for writing",
        ErrorKind::OutOfMemory => "; try a smaller buffer size",
        _ => "",
    }
}
