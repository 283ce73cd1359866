//! Answers from a trace of any format. Each analysis observes a [`Machine`], which turns activities
//! into closed facts: a stretch of CPU time, a wait, an exit.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! ```
//! use hvtrace_analysis::summary;
//! use hvtrace_model::{DECLARED, EventType, Place, Selector, Source, Trace, Track};
//!
//! let mut source = Source::new("demo", DECLARED);
//! source.schema.add(EventType::new(1, "in", "vm", vec![]).meaning("guest_entry(vm = 1)"));
//! source.schema.add(EventType::new(2, "out", "vm", vec![]).meaning("guest_exit(reason = wfi)"));
//! let interpreters = source.compile_meanings()?;
//! let mut trace = Trace::new("demo");
//! let source = trace.add_source(source, interpreters);
//! trace.add_track(Track::in_memory(source, Place::Cpu(0), |batch| {
//!     for (time, id) in [(0, 1), (90, 2), (100, 1)] {
//!         batch.push_copy(time, id, &[]);
//!     }
//! }));
//!
//! let report = summary::summarise(&trace, &Selector::default());
//! assert_eq!((report.cpus[0].time.guest, report.cpus[0].time.hypervisor), (90, 10));
//! assert_eq!(report.vcpus[0].exits[0].reason, "wfi");
//! # Ok::<(), hvtrace_model::MeaningError>(())
//! ```

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod boot;
pub mod check;
pub mod concurrency;
pub mod devices;
pub mod diff;
pub mod figures;
mod histogram;
pub mod intervals;
pub mod live;
mod periods;
pub mod places;
pub mod profile;
pub mod summary;
pub mod symbols;
pub mod threads;
mod who;
pub mod why;

pub use histogram::{Distribution, Histogram, LogScale};
pub use hvtrace_engine::{Delay, DelayKind, Fact, Machine, Observer, Selection, replay};
pub use periods::Periodic;
pub use who::{Who, guest_of_code, name_in_guest};
