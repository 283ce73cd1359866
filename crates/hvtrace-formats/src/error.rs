//! Why a file could not be opened or written at all. Partial damage is a diagnostic instead.

use std::io;

use crate::{Budget, Foreign};

/// The result of opening or writing a trace.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text gives the file, the cause, and what to do.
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
    /// Nothing could be read from the file.
    #[error("{file}: {cause}")]
    Invalid {
        /// The file's name.
        file: String,
        /// What is wrong with it.
        cause: Refusal,
    },
    /// An option makes no sense.
    #[error(transparent)]
    Usage(#[from] BadOption),
}

impl Error {
    /// An [`Error::Io`].
    pub fn io(file: impl Into<String>, cause: io::Error) -> Self {
        Self::Io { file: file.into(), cause }
    }

    /// An [`Error::Invalid`].
    pub fn refused(file: impl Into<String>, cause: Refusal) -> Self {
        Self::Invalid { file: file.into(), cause }
    }
}

/// Why nothing can be read from a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Refusal {
    #[error("it is a terminal; name a file, or pipe one in")]
    Terminal,
    #[error("it is a directory; name a trace file")]
    Directory,
    #[error("it is a device; name a trace file")]
    Device,
    #[error("the file is empty")]
    Empty,
    #[error("not a trace in a known format ({})", known.join(", "))]
    UnknownFormat { known: Vec<&'static str> },
    #[error("{0}")]
    Foreign(Foreign),
    #[error("the archive holds no trace in a known format; it has {}", some_of(members))]
    NoTraceInside { members: Vec<String> },
    #[error("the archive holds {} traces; unpack it, and choose among {}", traces.len(), some_of(traces))]
    SeveralTraces { traces: Vec<String> },
    #[error("it is over {limit_mib} MiB, the limit for a file of its kind")]
    TooLarge { limit_mib: u64 },
    #[error("{0}")]
    OverBudget(Budget),
    #[error("no line is a whole event like `{example}`{}", after_semicolon(first_problem))]
    NoEvents { example: &'static str, first_problem: Option<String> },
    #[error("perf recorded no tracepoint and no sample in it{}", after_semicolon(first_problem))]
    NoSamples { first_problem: Option<String> },
    #[error(
        "its lines were wrapped, as by a mailer or a terminal: line {line} goes on in the next; \
         get the trace as a file, or join the lines"
    )]
    WrappedLines { line: u64 },
    /// The file breaks the rules of its format. The text gives the offset and the rule.
    #[error("{0}")]
    Malformed(String),
}

/// A value in [`crate::OpenOptions`] that makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum BadOption {
    #[error("no input format {name:?}; there are: {}", known.join(", "))]
    Format { name: String, known: Vec<&'static str> },
    #[error("no vendor {0:?}; there are: amd, intel, arm")]
    Vendor(String),
    #[error("{0:?} is no offset, such as 4096 or 0x1000")]
    Offset(String),
}

/// As many of `names` as a message has room for.
fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 20;
    match names.len() {
        0 => "no files".into(),
        1..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}

fn after_semicolon(text: &Option<String>) -> String {
    text.as_ref().map(|text| format!("; {text}")).unwrap_or_default()
}
