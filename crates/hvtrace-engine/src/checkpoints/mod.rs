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
mod needs;
mod part;
mod recording;
mod stored;
mod ties;

use std::ops::Range;

use hvtrace_model::{CheckpointStore, Saved, Totals, Trace};

pub use memory::CheckpointsInMemory;
pub use needs::Need;
pub(crate) use part::Part;
pub(crate) use recording::Recording;

use crate::machine::Machine;
use crate::time::Period;
use crossing::CrossingFacts;
use part::Ending;
use stored::{End, Stored, fingerprint};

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
        let facts = match &end {
            Some(end) => Some(self.crossing_facts(end)?),
            None => None,
        };
        Some(Part::new(self.trace, start, end, Ending(facts)))
    }

    fn crossing_facts(&self, end: &End) -> Option<Vec<CrossingFacts>> {
        end.facts.iter().map(|blob| self.stored.load(blob)).collect()
    }

    /// The part that a question about `window` has to read.
    pub fn part_around(&self, window: Period, needs: &[Need]) -> Option<Part> {
        self.part(self.pieces_around(window, needs)?)
    }

    /// The machine at the end of the trace.
    pub fn finished_machine(&self) -> Option<Machine> {
        self.stored.load(&self.stored.index().finished)
    }

    /// The counts of the whole trace.
    pub fn totals(&self) -> &Totals {
        &self.stored.index().totals
    }

    /// The [memo](crate::Observer::memo) of the pass that left them.
    pub fn memo(&self) -> Option<Saved> {
        self.stored.load(self.stored.index().memo.as_ref()?)
    }
}
