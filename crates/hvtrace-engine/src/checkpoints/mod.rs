//! Checkpoints let a later pass read only the part of a trace that a question is about.
//!
//! A first pass saves the machine at intervals, with each track's place. That is enough to start in
//! the middle. To stop in the middle takes more, because time is judged when it ends and a name may
//! come at any time. So a checkpoint also keeps the facts that cross it, as they were told later,
//! and the finished machine is kept too.
//!
//! ```text
//! checkpoints      0         1         2         3
//! trace       |----|---------|---------|---------|------|
//! window                        [==]
//! replayed                   |---------|
//! a sleep          . . . . . . . . . . . . . . . . . .      told from checkpoint 2
//! ```

mod crossing;
mod memory;
mod part;
mod recording;
mod stored;

use std::ops::Range;

use hvtrace_model::{CheckpointStore, Totals, Trace};

pub use memory::CheckpointsInMemory;
pub(crate) use part::Part;
pub(crate) use recording::Recording;

use crate::machine::Machine;
use crate::time::Period;
use crossing::CrossingDelay;
use stored::{Checkpoint, Finish, Stored, fingerprint};

/// What a question about a window must be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// The entries in it.
    Entries,
    /// The facts that touch it, and its activities.
    Facts,
    /// Its entries and facts, and both ends of each gap, span and message that touches it.
    Pairs,
    /// Its facts, and the delays that touch it, each after all the facts that touch that delay.
    Delays,
}

/// The checkpoints of one trace. They cut it into pieces: piece `n` ends at checkpoint `n`, and the
/// last one at the end of the trace.
pub(crate) struct Checkpoints<'a> {
    trace: &'a Trace,
    stored: Stored<'a>,
}

impl<'a> Checkpoints<'a> {
    /// Those that an earlier pass has left.
    pub fn of(trace: &'a Trace) -> Option<Self> {
        let store: &dyn CheckpointStore = trace.checkpoints.as_deref()?;
        let stored = Stored::open(store)?;
        (stored.index().fingerprint == fingerprint(trace)).then_some(Self { trace, stored })
    }

    pub fn piece_count(&self) -> usize {
        self.stored.index().checkpoints.len() + 1
    }

    /// The pieces that a question about `window` has to read; `None` if they cannot be loaded.
    pub fn pieces_around(&self, window: Period, needs: Needs) -> Option<Range<usize>> {
        let index = self.stored.index();
        let checkpoints = &index.checkpoints;
        // No checkpoint holds where the devices lie, or which thread writes a ring's entries.
        let needs_all = match needs {
            Needs::Entries => index.has_devices || index.has_writers,
            Needs::Facts => false,
            Needs::Pairs => index.has_devices || index.has_writers || index.has_messages,
            Needs::Delays => index.has_devices,
        };
        if needs_all {
            return Some(0..self.piece_count());
        }

        let mut first = checkpoints.partition_point(|it| it.time < window.start);
        let mut last = checkpoints.partition_point(|it| it.time < window.end).max(first);
        if needs == Needs::Delays {
            // A delay may end just where a moment is asked about, so its end counts too.
            let matters = |delay: &CrossingDelay| {
                delay.period.start < window.end && delay.period.end >= window.start
            };
            let mut earliest = window.start;
            for edge in first.checked_sub(1).into_iter().chain([last]) {
                let Some(checkpoint) = checkpoints.get(edge) else { continue };
                for delay in self.stored.load(&checkpoint.delays)?.into_iter().filter(matters) {
                    earliest = earliest.min(delay.period.start);
                    last = last.max(delay.piece);
                }
            }
            first = checkpoints.partition_point(|it| it.time < earliest);
        }
        if needs == Needs::Pairs {
            let is_clear = |checkpoint: &Checkpoint| !checkpoint.is_inside_pair;
            first = checkpoints[..first].iter().rposition(is_clear).map_or(0, |clear| clear + 1);
            last += checkpoints[last..].iter().take_while(|it| it.is_inside_pair).count();
        }
        // Where a clock steps back, a later entry may still lie in the window.
        if checkpoints.get(last).is_some_and(|it| it.backward_steps < index.backward_steps) {
            last = checkpoints.len();
        }
        Some(first..last + 1)
    }

    /// Some consecutive pieces; `None` if they cannot be loaded.
    pub fn part(&self, pieces: Range<usize>) -> Option<Part> {
        let checkpoints = &self.stored.index().checkpoints;
        let start = match pieces.start.checked_sub(1) {
            Some(before) => Some(self.stored.load(&checkpoints[before].start)?),
            None => None,
        };
        let end = match checkpoints.get(pieces.end - 1) {
            Some(after) => Some(self.stored.load(&after.end)?),
            None => None,
        };
        Some(Part::new(self.trace, start, end))
    }

    /// The part that a question about `window` has to read.
    pub fn part_around(&self, window: Period, needs: Needs) -> Option<Part> {
        self.part(self.pieces_around(window, needs)?)
    }

    /// The finished machine, and the counts of the whole trace.
    pub fn finish(&self) -> Option<(Machine, Totals)> {
        let Finish { machine, totals } = self.stored.load(&self.stored.index().finish)?;
        Some((machine, totals))
    }
}
