//! Why a file could not be opened or written at all. Partial damage is a diagnostic instead.

use std::io;

/// The result of opening or writing a trace.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded for users: the file, the cause, and what to do.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused a read or a write.
    #[error("{file}: {cause}")]
    Io {
        /// The file's name.
        file: String,
        /// What the system said.
        cause: io::Error,
    },
    /// Nothing could be read from the file, or the trace cannot be written in this format.
    #[error("{file}: {message}")]
    Invalid {
        /// The file's name.
        file: String,
        /// The offset or line, the cause, and what to do.
        message: String,
    },
    /// The options make no sense, by themselves or for these files.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    /// An [`Error::Io`].
    pub fn io(file: impl Into<String>, cause: io::Error) -> Self {
        Self::Io { file: file.into(), cause }
    }

    /// An [`Error::Invalid`].
    pub fn invalid(file: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Invalid { file: file.into(), message: message.into() }
    }
}
