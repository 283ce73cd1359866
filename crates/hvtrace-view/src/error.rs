//! Why the viewer could not do something.

use std::io;
use std::path::PathBuf;

/// What went wrong, in words for a user.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The port cannot be had.
    #[error("cannot listen on port {0}: {1}")]
    Listen(u16, io::Error),
    /// The index cannot be written to this folder.
    #[error("cannot write the index in {}: {}; make room there", .0.display(), .1)]
    Store(PathBuf, io::Error),
    /// The index cannot be read back.
    #[error("cannot read the index: {0}")]
    Load(io::Error),
    /// A file of the trace no longer holds what was indexed.
    #[error("{} has changed since it was opened. The timeline still shows the old trace; open the file again for the new one.", .0.display())]
    Changed(PathBuf),
    /// Nobody waits for the answer any more.
    #[error(transparent)]
    Cancelled(#[from] hvtrace_session::Cancelled),
    /// A request names something that the viewer does not have.
    #[error("There is no such page.")]
    NotFound,
    /// A request or a filter makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// Reading the trace has failed, so there is no answer.
    #[error("{0}")]
    Unavailable(String),
}

impl From<hvtrace_model::FilterError> for Error {
    fn from(error: hvtrace_model::FilterError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
