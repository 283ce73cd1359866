//! What the machine tells its observer. A fact is told once, when it has ended.
//!
//! Lanes are indices in [`hvtrace_model::Trace::lanes`]. A task may be anonymous when it is told
//! of, and be identified later: look it up with [`crate::Machine::resolve`] when reporting.

mod conditions;
mod cpus;
mod delays;
mod tasks;

pub use conditions::{ConditionSpan, Evidence, Grounds, QuotaPhase};
pub use cpus::{DeepIdle, Irq, Phase, Stretch, Switch, SwitchStep, Usage};
pub use delays::{Delay, DelayKind, Proviso};
pub use tasks::{Call, Exit, RoundTrip, Sleep, StateSpan, Virq, VirqStep};
