//! What keeps a trace from being read, and what is found wrong while it is.

use std::{fmt, io};

use hvtrace_model::{Diagnostic, FilterError};
use hvtrace_session::{FileError, OpenError};

/// Why a trace could not be opened, or its events chosen. Its text gives the file, the cause and
/// what to do.
#[derive(Debug)]
pub struct Error(Cause);

#[derive(Debug)]
enum Cause {
    Open(OpenError),
    Filter(FilterError),
}

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The system refused to read the file.
    Io(io::ErrorKind),
    /// The file holds no trace that can be read.
    Invalid,
    /// An option, a pattern or a condition makes no sense, by itself or for this file.
    Usage,
}

impl Error {
    pub(crate) fn unopened(cause: OpenError) -> Self {
        Self(Cause::Open(cause))
    }

    pub(crate) fn bad_filter(cause: FilterError) -> Self {
        Self(Cause::Filter(cause))
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        match &self.0 {
            Cause::Open(OpenError::File(FileError::Io { cause, .. })) => {
                ErrorKind::Io(cause.kind())
            }
            Cause::Open(OpenError::File(FileError::Usage(_))) | Cause::Filter(_) => {
                ErrorKind::Usage
            }
            Cause::Open(_) => ErrorKind::Invalid,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Open(cause) => cause.fmt(f),
            Cause::Filter(cause) => cause.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

/// One kind of trouble in a file. Its text gives the file, the first place, and how many more
/// there are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem(pub(crate) Diagnostic);

/// How much a [`Problem`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// The file ends early.
    Truncated,
    /// Part of the file could not be read.
    Damage,
    /// Nothing is wrong, but a user should know: an inference, say.
    Note,
}

impl Problem {
    /// How much it matters.
    pub fn severity(&self) -> Severity {
        match self.0.severity {
            hvtrace_model::Severity::Truncated => Severity::Truncated,
            hvtrace_model::Severity::Damage => Severity::Damage,
            hvtrace_model::Severity::Note => Severity::Note,
        }
    }

    /// Its name in `--json`, such as `bad_checksum`.
    pub fn kind(&self) -> &str {
        self.0.kind
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
