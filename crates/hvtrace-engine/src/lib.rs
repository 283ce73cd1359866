//! Follows a trace: a [`Machine`] takes activities in time order, and tells an [`Observer`] facts.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! | Module | Holds |
//! |---|---|
//! | `facts` | What the machine tells: stretches, spans, exits, conditions and delays |
//! | `state` | Its parts, each with the state that it owns |
//! | `machine` | What each activity does to those parts |
//! | `merge`, `replay` | How a trace's tracks reach the machine in time order |
//! | `checkpoints` | How a later pass starts and stops in the middle |

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod checkpoints;
mod facts;
mod follower;
mod ids;
mod machine;
mod merge;
mod observer;
mod ownership;
mod replay;
mod selection;
mod state;
mod time;
pub mod warming;
mod watch;

pub use checkpoints::{CheckpointsInMemory, Need};
pub use facts::{
    Call, ConditionSpan, DeepIdle, Delay, DelayKind, Evidence, Exit, Grounds, Irq, Phase, Proviso,
    QuotaPhase, RoundTrip, Sleep, StateSpan, Stretch, Switch, SwitchStep, Usage, Virq, VirqStep,
};
pub use follower::Follower;
pub use ids::{CodeId, ControlGroupId, GroupId, PerTask, TaskId};
pub use machine::{Audience, Machine, RoundTrips};
pub use merge::{Entries, InTimeOrder, Tournament};
pub use observer::{Fact, Observer};
pub use ownership::note_unmatched_vms;
pub use replay::{
    Counts, Cutting, Focus, Piecewise, Replayed, count_selected, cut_out, leave_checkpoints, memo,
    narrowed, replay, replay_delays, replay_focused, replay_in_pieces, replay_window,
    replay_with_entries, totals, with_known_times,
};
pub use selection::Selection;
pub use state::codes::CodeName;
pub use state::habits::Habits;
pub use state::identity::{Group, Task};
pub use state::systems::System;
pub use time::{Duration, Moment, Period};
pub use watch::{CancelOnDrop, Cancelled, Watch};
