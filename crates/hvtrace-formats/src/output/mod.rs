//! Opens every file that hvtrace writes, so that a slip on the command line destroys nothing.
//!
//! A [`Guard`] knows a job's inputs. It admits a path as a [`Destination`], which then becomes one of:
//!
//! | Type | Appears under its name |
//! |---|---|
//! | [`WholeFile`], [`Folder`] | At the end, complete, or not at all |
//! | [`RecordingFile`] | At once if the name is free, and otherwise with its first event |
//!
//! Unless it is forced, the guard admits no input, and no trace as the place of something that is
//! no trace. A trace that gives way to another is kept as `NAME.old`. An output is no more readable
//! by others than its inputs are. Links are followed, and pipes and devices are written as they are.
//!
//! ```no_run
//! use std::io::Write;
//! use hvtrace_formats::output::{Content, Guard};
//!
//! let guard = Guard::new(["host.hvt"]);
//! let mut page = guard.admit("host.html".as_ref(), Content::Other)?.whole_file()?;
//! page.write_all(b"<!doctype html>")?;
//! page.commit()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod destination;
mod error;
mod folder;
mod guard;
mod readers;
mod recording;
mod slot;
mod whole;

pub use destination::{Content, Destination};
pub use error::Error;
pub use folder::Folder;
pub use guard::Guard;
pub use recording::{Claim, RecordingFile};
pub use slot::Older;
pub use whole::WholeFile;
