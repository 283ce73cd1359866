//! Why a capture failed, in words for its user.

use std::io;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text is complete: what was tried, the cause and, where known, what to do.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call failed.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was tried, such as `open /dev/xen/privcmd`.
        action: String,
        /// What the system said.
        cause: io::Error,
    },
    /// Another recording has what this one needs.
    #[error("{0}")]
    InUse(String),
    /// An output was refused, or could not be made.
    #[error(transparent)]
    Output(#[from] hvtrace_formats::output::Error),
    /// An agent or its client has failed.
    #[error(transparent)]
    Remote(#[from] crate::remote::RemoteError),
    /// The thread with this job met a bug.
    #[error("{0} panicked")]
    Panicked(&'static str),
    /// Anything else.
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// A failure that is no system call's.
    pub fn new(message: impl Into<String>) -> Self {
        Self::Other(message.into())
    }
}

/// Says what a failed system call was for.
pub trait Cannot<T> {
    /// Turns an error into "cannot `action`: cause".
    fn cannot(self, action: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Cannot<T> for Result<T, E> {
    fn cannot(self, action: impl std::fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::Io { action: action.to_string(), cause: cause.into() })
    }
}
