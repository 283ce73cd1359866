//! Why a pool cannot be found, recorded or switched.

use std::io;
use std::path::PathBuf;

/// Why a pool cannot be found, recorded or switched. `pool` is its name and place.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum PoolError {
    #[error("no provider is running with a pool in {} that you may read", directory.display())]
    NoProvider { directory: PathBuf },
    #[error(
        "no provider `{term}` is running with a pool in {} that you may read",
        directory.display()
    )]
    NoSuchProvider { term: String, directory: PathBuf },
    #[error("another recorder is reading {pool}, and the policy `{policy}` allows only one")]
    HasConsumer { pool: String, policy: &'static str },
    #[error("{pool} lacks its last {missing} bytes")]
    Cut { pool: String, missing: usize },

    #[error("{file} cannot be searched; write it as {file}@OFFSET")]
    NotSearchable { file: String },
    #[error("there is no pool in {file}; has its producer started?")]
    NoneInFile { file: String },
    #[error("{0}")]
    Unreadable(hvtrace_formats::Error),
    #[error("{location}: {cause}")]
    Invalid { location: String, cause: hvtrace::Error },
    #[error("{location}: a live pool starts at a multiple of four bytes")]
    Misaligned { location: String },
    #[error("{location}: the pool lies in scattered pages, so it can be read only as a dump")]
    Scattered { location: String },
    #[error("{0}")]
    BadStream(String),
    #[error("{place} is a stream, whose mask only its producer can change")]
    StreamHasNoSwitches { place: String },

    #[error("{0}")]
    SettingsRefused(io::Error),
    #[error("its producer has not answered; it will if it runs again")]
    NoAnswer,
    #[error("another process is changing it")]
    BeingChanged,

    #[error("{pool} is not recorded: it has a schema of over {limit_kib} KiB")]
    SchemaTooLarge { pool: String, limit_kib: u32 },
    #[error(
        "{pool} is not recorded: it has more than the {left} rings that are left for its directory"
    )]
    TooManyRings { pool: String, left: usize },
}
