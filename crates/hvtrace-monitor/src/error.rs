//! What can go wrong. After the start, none of it ends the monitor.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// A failure of one of the monitor's jobs.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot list the processes in {}: {cause}", path.display())]
    Processes { path: PathBuf, cause: io::Error },
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot keep a window in memory: {0}")]
    Memory(io::Error),
    #[error("a fault in hvtrace ended the window")]
    Panicked,
    #[error(transparent)]
    Output(#[from] hvtrace_formats::output::Error),
    #[error(transparent)]
    Capture(#[from] hvtrace_capture::Error),
    #[error(transparent)]
    Open(#[from] hvtrace_session::OpenError),
    #[error(transparent)]
    NoRate(#[from] hvtrace_model::NoRate),
    #[error(transparent)]
    Cancelled(#[from] hvtrace_session::Cancelled),
}

/// The job that failed, as the metrics name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Job {
    Counters,
    Trace,
    Evidence,
    Textfile,
}

impl Job {
    pub const ALL: [Self; 4] = [Self::Counters, Self::Trace, Self::Evidence, Self::Textfile];

    pub fn name(self) -> &'static str {
        match self {
            Self::Counters => "counters",
            Self::Trace => "trace",
            Self::Evidence => "evidence",
            Self::Textfile => "textfile",
        }
    }
}
