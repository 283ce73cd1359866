//! What every trace format is read into, and what every analysis reads from.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! A [`Trace`] is a set of [`Track`]s, each the records of one CPU or thread in time order.
//! A record is an [`Event`]: an id and a payload in the producer's own encoding, described by its
//! [`Source`]'s [`Schema`]. An [`Interpreter`] says what events mean as [`Activity`]s.
//!
//! ```
//! use hvtrace_model::{Activity, Batch, EventType, Field, Kind, Place, Source, Trace, Track};
//!
//! let mut source = Source::new("demo", hvtrace_model::DECLARED);
//! source.schema.add(
//!     EventType::new(1, "irq", "core", vec![Field::at("line", 0, 4, Kind::Unsigned)])
//!         .meaning("irq(irq = line)"),
//! );
//! let interpreters = source.compile_meanings()?;
//!
//! let mut trace = Trace::new("demo");
//! let source = trace.add_source(source, interpreters);
//! trace.add_track(Track::in_memory(source, Place::Cpu(0), |batch| {
//!     batch.push_copy(100, 1, &27u32.to_le_bytes());
//! }));
//!
//! let mut batch = Batch::default();
//! let mut activities = Vec::new();
//! trace.tracks()[0].reader().read(&mut batch);
//! trace.track_interpreters()[0].interpret_batch(&batch, &mut activities);
//! assert!(matches!(activities[..], [(100, Activity::Irq { irq, .. })] if irq.value == 27));
//! # Ok::<(), hvtrace_model::MeaningError>(())
//! ```

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod activity;
mod batch;
mod census;
mod clock;
mod code;
mod code_map;
mod condition;
mod device;
mod diagnostics;
mod event;
mod filter;
mod meaning;
mod pairing;
mod read;
mod saved;
mod scheduler;
mod schema;
mod source;
mod system;
mod task;
mod timeline;
mod trace;
mod type_cache;
mod units;
mod value;

pub use activity::{
    Activities, Activity, AddressSpace, Description, Interpreter, Interpreters, MessageStep,
    Sample, Topic, VirqTarget,
};
pub use batch::{Batch, Tally};
pub use census::{Census, CpuCount, EventCount, Inventory};
pub use clock::{Clock, ClockReading, Ticks};
pub use code::{ClassDeclaration, Code, CodeChoice, CodeClass, CodeSet};
pub use code_map::{CodeFile, CodeFileKind, CodeMap, CodeSpace, Mapping};
pub use condition::{ConditionChange, ConditionKind, RequestStep, Subject};
pub use device::{
    Access, Bus, DeviceAction, DeviceActivity, DeviceId, DeviceReader, Devices, Level, Operation,
    Piece, Region, RegisterPlace, Transfer,
};
pub use diagnostics::{Diagnostic, Diagnostics, Severity};
pub use event::{Entry, Event, Mark};
pub use filter::{
    Condition, CpuSet, EventPattern, EventSelector, EventTest, Filter, FilterError, Glob, Moment,
    Selector, VmSelector, Window, did_you_mean, glob_matches,
};
pub use meaning::{CorrectionError, Corrections, DECLARED, MeaningError};
pub use pairing::{Correction, PairedGuest, PairedHost, Pairing};
pub use read::{Bookmark, Totals, TrackReader};
pub use saved::{CheckpointStore, Saved};
pub use scheduler::{ControlGroup, CpuQuota, MemoryLimit, Remedy, SchedulerRules};
pub use schema::{EventType, Field, Kind, Labels, Location, Schema};
pub use source::Source;
pub use system::{Hosting, System, SystemId};
pub use task::{GroupInfo, RunState, TaskInfo, TaskKey, TaskKind};
pub use timeline::{ClockMap, first_systems};
pub use trace::{Cursor, Lane, Origin, Place, Trace, Track};
pub use type_cache::TypeCache;
pub use units::{NoRate, Span, count, counted, listed, parse_duration, parse_hz};
pub use value::{Numbers, Value, hex};
