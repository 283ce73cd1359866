//! The exit status.

use std::process::ExitCode;

/// How a command ended. A command that returns an error ends as [`Status::Failed`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// 0.
    Done,
    /// 1.
    CheckFailed,
    /// 2; the cause has been told already.
    Failed,
    /// The status of a child process or of an impersonated tool.
    Other(u8),
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(match status {
            Status::Done => 0,
            Status::CheckFailed => 1,
            Status::Failed => 2,
            Status::Other(code) => code,
        })
    }
}
