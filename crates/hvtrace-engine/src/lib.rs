//! Follows a trace: a [`Machine`] takes activities in time order, and reports facts.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod follower;
mod machine;
mod merge;
mod ownership;
mod replay;
mod selection;
mod watch;

pub use follower::Follower;
pub use machine::*;
pub use merge::{Entries, InTimeOrder, RunConsumer, Tournament};
pub use ownership::note_unmatched_vms;
pub use replay::{Replayed, count_selected, replay, replay_counting};
pub use selection::Selection;
pub use watch::{CancelOnDrop, Cancelled, Watch};
