//! A trace as tables of Arrow batches, for Parquet and for Python. `docs/reference/exports.md` describes
//! the columns.

mod batches;
mod directory;
mod events;
mod facts;
mod histograms;
mod intervals;
mod kinds;
mod samples;

use std::io;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use hvtrace_model::{Selector, Trace};

use batches::{Batches, Column};
pub use kinds::IntervalKind;

/// A way to see a trace as rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Table {
    /// Each event and each loss, in time order.
    Events,
    /// Each stretch of time of these kinds.
    Intervals(Vec<IntervalKind>),
    /// Those intervals, counted in buckets that are the same for every trace.
    Histograms(Vec<IntervalKind>),
    /// Each stack sample, and the sampling periods without one.
    Samples,
}

impl Table {
    /// Its columns, which do not depend on the trace.
    pub fn schema(&self) -> SchemaRef {
        batches::schema(self.columns())
    }

    /// Gives `sink` the rows that `selector` takes, until it fails.
    pub fn read(
        &self,
        trace: &Trace,
        selector: &Selector,
        sink: &mut dyn FnMut(RecordBatch) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = Batches::new(trace, self.columns(), sink);
        // It is cancelled only by an error, which `finish` returns.
        let _ = out.watch().clone().run(trace, |trace| match self {
            Self::Events => events::read(trace, selector, &mut out),
            Self::Intervals(kinds) => intervals::read(trace, selector, kinds, &mut out),
            Self::Histograms(kinds) => histograms::read(trace, selector, kinds, &mut out),
            Self::Samples => samples::read(trace, selector, &mut out),
        });
        out.finish()
    }

    fn columns(&self) -> &'static [Column] {
        match self {
            Self::Events => events::COLUMNS,
            Self::Intervals(_) => intervals::COLUMNS,
            Self::Histograms(_) => histograms::COLUMNS,
            Self::Samples => samples::COLUMNS,
        }
    }
}
