//! Why an Arm hypervisor's pools cannot be reached or switched.

use std::path::PathBuf;

use hvtrace_arm::CallError;

/// Why an Arm hypervisor's pools cannot be reached or switched.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ArmError {
    #[error("the device tree names no hypervisor that traces (production builds do not)")]
    NoHypervisor,
    #[error("{} is not two 64-bit addresses and sizes", .0.display())]
    BadDeviceTree(PathBuf),
    #[error("the hypervisor has published no directory of pools")]
    NoDirectory,
    #[error("this VM may not read the pools: it needs log_access in the platform configuration")]
    NoAccess,
    #[error("there is no mempool `{term}`; there are {}", known.join(", "))]
    NoSuchPool { term: String, known: Vec<String> },
    #[error("{place}: the file has no {bytes} aligned bytes there")]
    OutsideFile { place: String, bytes: u64 },
    #[error("{location}: a pool in a hypervisor's directory must have the policy `overwrite`")]
    WrongPolicy { location: String },
    #[error("the settings of {location} are damaged")]
    DamagedSettings { location: String },

    #[error("this pool switches whole groups only")]
    OnlyGroups,
    #[error("from here only whole groups can be switched")]
    OnlyGroupsFromHere,
    #[error("cannot read the mask: {0}")]
    CannotReadMask(CallError),
    #[error("cannot change the mask: {0}")]
    CannotChangeMask(CallError),
    #[error("cannot change the mask: {file} is read-only")]
    ReadOnly { file: String },
    #[error("the mailbox in {file} is gone; has the machine restarted?")]
    MailboxIsGone { file: String },
    #[error("another program is using the mailbox in {file}")]
    MailboxIsBusy { file: String },
    #[error(
        "the hypervisor does not answer, so it has hung, crashed or been paused; the mask will \
         change if it runs again"
    )]
    NoAnswer,
}
