//! Shows a trace in a browser. The page, whose source is in `web/`, is part of this crate.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! One pass over the trace stores every span that the timeline can draw, with summaries of ever
//! longer runs of them, so that the answer to a pan or a zoom costs about as much as its pixels.
//! All other figures come from the analyses that the command line calls.
//!
//! ```no_run
//! use std::sync::Arc;
//! use hvtrace_view::{Options, Server, Viewer};
//! # let session = hvtrace_session::Session::from(hvtrace_model::Trace::new("demo"));
//!
//! let viewer = Arc::new(Viewer::new(Options { title: "demo".into(), ..Options::default() }));
//! let server = Server::bind(0)?;
//! println!("{}", server.address());
//! std::thread::scope(|scope| {
//!     scope.spawn(|| server.serve(&viewer));
//!     viewer.read(&session)
//! })?;
//! # Ok::<(), hvtrace_view::Error>(())
//! ```

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod answers;
mod bookmarks;
mod error;
mod events;
mod export;
mod files;
mod findings;
mod flames;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod gaps;
mod index;
mod moments;
mod page;
mod queries;
mod routes;
mod server;
mod statistics;
#[cfg(test)]
mod typescript;
mod viewer;
mod waterfall;

pub use error::Error;
pub use server::Server;
pub use viewer::{Options, Viewer};
