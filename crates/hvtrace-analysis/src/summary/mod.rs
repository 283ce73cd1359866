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

use hvtrace_engine::{Counts, Focus, Piecewise, Replayed, replay_focused, replay_in_pieces};
use hvtrace_model::{Selector, Trace};

/// Reports on the part of a trace in `selector`.
pub fn summarise(trace: &Trace, selector: &Selector) -> Report {
    let (replayed, sums) = sum_in_pieces(trace, selector).unwrap_or_else(|| sum(trace, selector));
    hvtrace_engine::note_unmatched_vms(trace, &selector.vms, &replayed.machine);
    Report::new(trace, selector, &replayed.machine, &replayed.selected, &sums)
}

fn sum(trace: &Trace, selector: &Selector) -> (Replayed, Sums) {
    let mut sums = Sums::new(trace, selector);
    let period = selector.window.into();
    let focus = Focus { period, needs: &[], counts: Counts::Selected };
    (replay_focused(trace, selector, focus, &mut sums), sums)
}

fn sum_in_pieces(trace: &Trace, selector: &Selector) -> Option<(Replayed, Sums)> {
    if !selector.is_all() {
        return None;
    }
    replay_in_pieces(trace, || Sums::new(trace, selector))
}

impl Piecewise for Sums {
    const MOST_THREADS: usize = 32;

    fn append(&mut self, later: Self) -> Option<()> {
        self.merge(&later);
        Some(())
    }
}
