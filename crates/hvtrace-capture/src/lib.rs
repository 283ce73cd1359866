//! Records live producers into a `.hvt` file, here or through an agent on another machine.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! The recorder never decodes: each [`LiveSource`] moves whole chunks, in its producer's own
//! encoding, through a [`Capture`] into a [`Sink`].
//!
//! ```no_run
//! use hvtrace_capture::{FileSink, Plan, Recorder};
//!
//! let mut plan = Plan { duration: Some("2s".parse()?), ..Plan::default() };
//! plan.sources.providers.push("my-vmm".into());
//! plan.filter.groups = vec!["sched".into(), "irq".into()];
//!
//! let sink = FileSink::new(std::fs::File::create("vmm.hvt")?, plan.compress)?;
//! let report = Recorder::start(&plan, sink)?.run(|_| false)?;
//! println!("{} events, {} lost", report.events, report.lost);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(doc, doc(hidden))]
#![warn(missing_docs)]

pub mod arm;
mod capture;
mod clock;
mod command;
mod configuration;
mod control;
mod error;
mod feed;
mod filter;
pub mod flight;
pub mod kvm;
mod live;
mod plan;
pub mod pool;
mod recorder;
pub mod remote;
mod sink;
mod sources;
mod target;
mod undo;
mod units;
pub mod xen;

pub use capture::{Capture, Report};
pub use clock::{Counter, clock_reading, host_counter, monotonic};
pub use command::RecordedCommand;
pub use configuration::Configuration;
pub use control::Control;
pub use error::{Cannot, Error, Result};
pub use feed::{FeedGauge, FeedReader, FeedWriter, feed};
pub use filter::Filter;
pub use hvtrace_formats::output;
pub use live::{Drain, Flow, LiveSource, Pass, Provider, Switch};
pub use plan::Plan;
pub use recorder::Recorder;
pub use sink::{
    Compression, FileSink, Item, RingSink, Room, Sink, SourceId, TrackId, Window, WindowContents,
    relay,
};
pub use sources::Sources;
pub use target::{Outcome, Target};
pub use undo::Undo;
pub use units::{Period, Size};
