//! Watches a host's VMs all day, and tells Prometheus what they lose and why.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! | Files | Job |
//! |---|---|
//! | `host`, `kvm/`, `xen` | Read the counters that the host keeps anyway |
//! | `trouble`, `budget` | Decide when to trace |
//! | `tracer`, `window`, `breaches`, `evidence` | Trace for a moment, explain it, and keep it if a rule broke |
//! | `monitor`, `totals` | Add it all up |
//! | `metrics`, `server`, `textfile` | Hand it to Prometheus |
//! | `service` | Run those on their threads |
//!
//! ```no_run
//! use hvtrace_monitor::{Kvm, Monitor};
//!
//! let monitor = Monitor::new(Kvm::new("/"), |warning| eprintln!("{warning}"))?;
//! print!("{}", monitor.metrics());
//! # Ok::<(), hvtrace_monitor::Error>(())
//! ```

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod breaches;
mod budget;
mod error;
mod evidence;
mod host;
mod kvm;
mod metrics;
mod monitor;
mod server;
mod service;
mod textfile;
mod totals;
mod tracer;
mod trouble;
mod warnings;
mod window;
mod xen;

pub use breaches::Breach;
pub use error::Error;
pub use evidence::EvidenceFolder;
pub use host::{Counter, Host, Reading, VmReading};
pub use kvm::Kvm;
pub use monitor::Monitor;
pub use server::Server;
pub use service::Service;
pub use textfile::Textfile;
pub use tracer::{Reporter, Tracer};
pub use window::Window;
pub use xen::Xen;
