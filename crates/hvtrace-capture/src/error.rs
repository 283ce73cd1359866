//! Why a capture failed. No message names a flag or a command: the caller knows what to advise.

use std::io;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text says what was tried, and the cause.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("{setting} must be from {least} to {most}")]
    OutOfRange { setting: &'static str, least: u32, most: u32 },
    #[error("the policy must be overwrite, discard or wait")]
    UnknownPolicy,
    #[error("max-chunks must be 1 or more")]
    NoChunks,
    #[error("cannot change the mask of {pool}: {cause}")]
    CannotSwitch { pool: String, cause: Box<Error> },
    /// The sink failed earlier, with these words.
    #[error("{0}")]
    SinkHasFailed(String),
    #[error("the recording is over")]
    Over,
    #[error("{0} panicked")]
    Panicked(&'static str),

    #[error(transparent)]
    Output(#[from] hvtrace_formats::output::Error),
    #[error(transparent)]
    Filter(#[from] crate::filter::FilterError),
    #[error(transparent)]
    Pool(#[from] crate::pool::PoolError),
    #[cfg(feature = "full")]
    #[error(transparent)]
    Arm(#[from] crate::arm::ArmError),
    #[cfg(feature = "full")]
    #[error(transparent)]
    Xen(#[from] crate::xen::XenError),
    #[cfg(feature = "full")]
    #[error(transparent)]
    Kernel(#[from] crate::kvm::KernelError),
    #[cfg(feature = "full")]
    #[error(transparent)]
    Remote(#[from] crate::remote::RemoteError),
    #[cfg(feature = "full")]
    #[error(transparent)]
    Guest(#[from] crate::guest::GuestError),
    /// A failure of a [`crate::LiveSource`] that has no type here.
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// See [`Error::Other`].
    pub fn new(message: impl Into<String>) -> Self {
        Self::Other(message.into())
    }

    /// Whether another recording has what this one needs.
    pub fn is_in_use(&self) -> bool {
        match self {
            Self::Pool(crate::pool::PoolError::HasConsumer { .. }) => true,
            #[cfg(feature = "full")]
            Self::Xen(crate::xen::XenError::InUse)
            | Self::Remote(crate::remote::RemoteError::TooManyJobs(_)) => true,
            _ => false,
        }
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
