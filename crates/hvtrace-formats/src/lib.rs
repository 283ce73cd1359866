//! The trace files that hvtrace reads and writes. [`open`] recognises any of them by its content,
//! plain or compressed, and gives a [`hvtrace_model::Trace`].
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! ```no_run
//! use hvtrace_engine::InTimeOrder;
//! use hvtrace_formats::{OpenOptions, open};
//!
//! let trace = open("boot.xentrace.zst", &OpenOptions::default())?;
//! let totals = trace.activities(|origin, time, what| println!("{time} {} {what:?}", origin.cpu));
//! println!("{} events in {} format", totals.events(), trace.format);
//! for problem in trace.diagnostics.all() {
//!     eprintln!("warning: {problem}");
//! }
//! # Ok::<(), hvtrace_formats::Error>(())
//! ```
//!
//! A new format is a folder here, and a line in [`FORMATS`].

#![cfg_attr(doc, doc(hidden))]
#![warn(missing_docs)]

mod addresses;
pub mod boot_log;
mod error;
pub mod eventlib;
pub mod ftrace;
pub mod hvt;
mod input;
mod lines;
pub mod linux;
mod numbers;
mod open;
pub mod output;
mod plugin;
pub mod pool;
pub mod qemu;
pub mod qnx;
mod ration;
mod registry;
mod spool;
pub mod testing;
pub mod virtualbox;
pub mod x86;
pub mod xen;

pub use error::{Error, Result};
pub use input::{Input, InputReader};
pub use lines::Lines;
pub use open::{OpenOptions, interpreters, open, open_input};
pub use plugin::{ChunkDecoder, Confidence, Dialect, Encoding, Format};
pub use registry::FORMATS;
use registry::{DIALECTS, ENCODINGS};
pub use spool::Spool;
