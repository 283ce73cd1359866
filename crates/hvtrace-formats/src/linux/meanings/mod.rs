//! The meanings that the table of events refers to, a file for each subject.

pub(super) mod accesses;
pub(super) mod conditions;
pub(super) mod exits;
pub(super) mod interrupts;
pub(super) mod markers;
pub(super) mod scheduler;
pub(super) mod stacks;
pub(super) mod timers;
