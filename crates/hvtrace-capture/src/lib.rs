//! Records live producers into a `.hvt` file, here or through an agent on another machine.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! The recorder never decodes: each [`LiveSource`] moves whole chunks, in its producer's own
//! encoding, through a [`Capture`] into a [`Sink`].
//!
//! Without the feature `full` it records only pools, which is all that a VMM needs for itself.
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

mod capture;
mod clock;
mod error;
mod filter;
mod live;
mod plan;
pub mod pool;
mod provider;
mod recorder;
mod report;
mod sink;
mod undo;
mod units;

pub use capture::Capture;
pub use clock::{Counter, clock_reading, host_counter, monotonic};
pub use error::{Cannot, Error, Result};
pub use filter::{Filter, FilterError};
pub use hvtrace_formats::output;
pub use live::{Drain, Flow, LiveSource, Pass};
pub use plan::Plan;
pub use provider::{Provider, Switch};
pub use recorder::Recorder;
pub use report::Report;
pub use sink::{
    Compression, FileSink, Item, RingSink, Room, Sink, SourceId, TrackId, Window, WindowContents,
    relay,
};
pub use undo::Undo;
pub use units::{Period, Size};

#[cfg(feature = "full")]
pub mod arm;
#[cfg(feature = "full")]
mod command;
#[cfg(feature = "full")]
mod configuration;
#[cfg(feature = "full")]
mod control;
#[cfg(feature = "full")]
mod feed;
#[cfg(feature = "full")]
pub mod flight;
#[cfg(feature = "full")]
pub mod guest;
#[cfg(feature = "full")]
pub mod kvm;
#[cfg(feature = "full")]
mod open;
#[cfg(feature = "full")]
pub mod remote;
#[cfg(feature = "full")]
mod sources;
#[cfg(feature = "full")]
mod target;
#[cfg(feature = "full")]
pub mod xen;

#[cfg(feature = "full")]
pub use {
    command::RecordedCommand,
    configuration::Configuration,
    control::Control,
    feed::{FeedGauge, FeedReader, FeedWriter, feed},
    sources::{Guest, Sources},
    target::{Outcome, Target},
};
