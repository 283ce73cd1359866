//! Everything that the timeline draws, at every scale.
//!
//! The spans themselves are in a file. Memory holds about a byte for each: a summary of every 64,
//! and of every 16 summaries. A request descends only until a summary is narrower than a column.

mod arrange;
mod conditions;
mod devices;
mod heat;
mod layout;
mod links;
mod names;
mod recorder;
mod row;
mod saved;
mod slice;
mod store;
mod summary;

#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::ops::Range;

use hvtrace_model::{Selector, Ticks, Trace};

use crate::error::{Error, Result};
pub use heat::Heat;
pub use layout::Layout;
use recorder::Recorder;
use row::{Row, Visitor};
pub use slice::Slice;
use store::Store;
pub use summary::{Kind, Span};
use summary::{Shares, Summary};

/// The most columns that one slice may have.
pub const MOST_COLUMNS: u64 = 1 << 16;

pub struct Index {
    pub layout: Layout,
    rows: Vec<Row>,
    file: File,
}

impl Index {
    /// Reads the whole trace, and keeps its spans in the empty `file`.
    pub fn build(trace: &Trace, file: File) -> io::Result<Self> {
        let mut recorder = Recorder::new(trace, Store::new(file)?);
        let (machine, totals) = hvtrace_engine::replay(trace, &Selector::default(), &mut recorder);
        recorder.close(&machine);
        let (layout, rows, store) = arrange::arrange(trace, &machine, &totals, recorder);
        Ok(Self { layout, rows, file: store.finish()? })
    }

    /// A layer over `range`, in columns of `2^shift` ticks.
    pub fn slice(&self, layer: usize, range: &Range<Ticks>, shift: u32) -> Result<Slice> {
        let invalid = |text: &str| Error::Invalid(text.into());
        let layer = self.layout.layers.get(layer).ok_or_else(|| invalid("no such layer"))?;
        let columns = range.end.checked_sub(range.start).and_then(|it| it.checked_shr(shift));
        if columns.is_none_or(|columns| columns > MOST_COLUMNS) {
            return Err(invalid("the range is reversed, or has too many columns"));
        }
        let rows: Vec<_> = layer.rows.iter().filter_map(|&row| self.rows.get(row)).collect();
        Slice::of(&rows, &self.file, range, shift).map_err(Error::Load)
    }

    /// Calls `take` with each span of a layer that touches `range`.
    pub fn for_each_span(
        &self,
        layer: usize,
        range: &Range<Ticks>,
        take: impl FnMut(&Span),
    ) -> Result<()> {
        self.search(layer, range, &mut EachSpan(take))
    }

    fn search(&self, layer: usize, range: &Range<Ticks>, visitor: &mut impl Visitor) -> Result<()> {
        for &row in &self.layout.layers[layer].rows {
            self.rows[row].search(&self.file, range, visitor).map_err(Error::Load)?;
        }
        Ok(())
    }
}

struct EachSpan<F>(F);

impl<F: FnMut(&Span)> Visitor for EachSpan<F> {
    fn summary(&mut self, _: &Summary, _: Option<&Shares>) -> bool {
        false
    }

    fn span(&mut self, span: &Span) {
        self.0(span);
    }
}
