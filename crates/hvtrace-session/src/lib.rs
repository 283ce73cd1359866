//! The way in for whatever reads traces: the command line, the viewer, Python and `hvtrace-parser`.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! A [`Session`] opens [`Files`] as one trace, on one clock and with each event once. It then runs
//! questions on that trace, under a [`Watch`] that can follow their progress and cancel them.
//!
//! ```
//! use hvtrace_analysis::summary::summarise;
//! use hvtrace_model::Filter;
//! use hvtrace_session::{Files, Session, Watch};
//!
//! let session = Session::open(&Files::one("../../samples/qnx/control-loop.kev"))?;
//! let selector = session.select(&Filter { cpus: "0".parse()?, ..Filter::default() })?;
//! let watch = Watch::with_progress(|events| eprintln!("{events} events read"));
//! let report = session.ask(&watch, |trace| summarise(trace, &selector))?;
//! assert_eq!(report.cpus.len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod cache;
mod copy;
mod error;
mod files;
mod guests;
mod session;
mod share;
mod timeline;

pub use cache::Cache;
pub use error::{OpenError, Unplaced};
pub use files::{Files, GuestFile, Offset};
pub use guests::{Alignment, Basis, OpenedGuest, Unaligned};
pub use hvtrace_engine::{CancelOnDrop, Cancelled, Watch};
pub use hvtrace_formats::{Error as FileError, OpenOptions};
pub use session::{Copying, Session};
pub use share::Share;
pub use timeline::OpenedFile;
