//! Why files could not be opened as one trace. Each front end adds how its users mend that.

use crate::guests::Unaligned;

/// See the [module](self).
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The list of files is empty.
    #[error("name a trace")]
    NoFile,
    /// There are offsets, but not as many as files to place.
    #[error("there must be one offset for each file after the first")]
    OffsetCount,
    /// One file could not be read at all.
    #[error(transparent)]
    File(#[from] hvtrace_formats::Error),
    /// A file has no place on the timeline of the first.
    #[error("cannot put {file} on the timeline of {first}: {why}")]
    Timeline {
        /// The file's name.
        file: String,
        /// The name of the first.
        first: String,
        /// What is missing.
        why: Unplaced,
    },
    /// A guest has no place on its host's clock.
    #[error("cannot put {file} under a VM of the host: {why}")]
    Guest {
        /// The name of the guest's file.
        file: String,
        /// What is wrong.
        why: Unaligned,
    },
}

/// Why a file has no place on the timeline of another.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unplaced {
    /// No offset was given, and the clocks' readings do not relate them.
    #[error("{0}")]
    UnrelatedClocks(&'static str),
    /// An offset is a duration, which takes both rates to turn into ticks.
    #[error("the rate of one of the clocks is not known")]
    UnknownRate,
    /// They were said to have one clock.
    #[error("their rates differ, so they have not the same clock")]
    RatesDiffer,
}
