//! The parts of the machine. Each owns its state behind private fields, and none knows the machine.
//! The code in [`crate::machine`] says which of them each activity changes.

pub mod calls;
pub mod codes;
pub mod control_groups;
pub mod cpus;
pub mod exits;
pub mod habits;
pub mod identity;
pub mod io;
pub mod irqs;
pub mod memory;
pub mod messages;
pub mod quotas;
pub mod recent_past;
pub mod restraints;
pub mod run_states;
pub mod systems;
pub mod timers;
pub mod virqs;

/// How many interrupts or calls may be open at once. Beyond it the oldest is taken to have no end,
/// so that a source which logs none cannot make the machine grow.
const MOST_OPEN: usize = 16;
