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
mod batch_limit;
pub mod boot_log;
mod clock_rate;
mod container;
pub mod corrections;
mod error;
pub mod eventlib;
mod exit_classes;
mod foreign;
pub mod ftrace;
pub mod hvt;
mod input;
pub mod linux;
mod numbers;
mod open;
pub mod output;
pub mod perf;
mod plugin;
pub mod pool;
pub mod qemu;
pub mod qnx;
mod registry;
mod spool;
pub mod testing;
mod text;
pub mod virtualbox;
pub mod x86;
pub mod xen;

pub use container::unwrap;
pub use error::{BadOption, Error, Refusal, Result};
pub use foreign::Foreign;
pub use input::{Budget, Input, InputReader};
pub use open::{OpenOptions, interpreters, open, open_input};
pub use plugin::{ChunkDecoder, Confidence, Dialect, Encoding, Format};
pub use registry::FORMATS;
use registry::{DIALECTS, ENCODINGS};
pub use spool::Spool;
pub use text::{Line, Lines};
