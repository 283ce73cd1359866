//! Where the time went: for each CPU, VM and vCPU, and by exit, call and interrupt.
//!
//! [`Sums`] collects a [`crate::Machine`]'s facts; those of the pieces of a trace merge into those of the
//! whole. A [`Report`] gives them names and order.

mod caveats;
mod code_map;
mod merge;
mod report;
mod rows;
mod sums;

pub use caveats::Caveat;
pub use report::{
    CallRow, CpuRow, CpuTime, ExitRow, HeldTime, IrqRow, Report, StateTime, Switches, TaskRow,
    UnattributedRow, VirqRow, VmRow, WaitRow,
};
pub use sums::Sums;

use hvtrace_model::{Selector, Trace};

/// Reads a whole trace and reports on the part in `selector`.
pub fn summarise(trace: &Trace, selector: &Selector) -> Report {
    let mut sums = Sums::new(trace, selector);
    let replayed = hvtrace_engine::replay_counting(trace, selector, &mut sums);
    hvtrace_engine::note_unmatched_vms(trace, &selector.vms, &replayed.machine);
    Report::new(trace, selector, &replayed.machine, &replayed.selected, &sums)
}
