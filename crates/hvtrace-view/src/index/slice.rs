//! What the page needs to draw one layer at one scale.

use std::fs::File;
use std::io;
use std::ops::Range;

use hvtrace_model::Ticks;
use serde::Serialize;

use super::row::{Row, Visitor};
use super::summary::{Kind, SIGN, Shares, Span, Summary};

/// More arrows than this into one track, or out of it, would only hide it.
const MOST_LINKS: usize = 400;

/// Flat lists of numbers. Starts count from the start of the range, and may lie before it.
#[derive(Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Slice {
    /// Start, length and key of each span that can be told from its neighbours.
    pub spans: Vec<i64>,
    /// For each run of others: start, length, count and busy ticks; its peak, as a span; then the
    /// number of its shares, and the key and ticks of each.
    pub bins: Vec<i64>,
    /// There are too many arrows to send any.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub crowded: bool,
}

struct Columns {
    kind: Kind,
    from: Ticks,
    /// A column is 2 to this power ticks wide.
    shift: u32,
    count: usize,
    /// For each column, 0 or one more than its place in `used`. Most layers of a large host have
    /// few short spans or none, and must not pay for every column.
    places: Vec<u32>,
    used: Vec<(usize, (Summary, Shares))>,
    slice: Slice,
}

impl Slice {
    /// The spans of `rows` that touch `range`. Those under `2^shift` ticks are summed up in columns
    /// of that width, which start at its multiples, so that a pan does not change them.
    pub fn of(rows: &[&Row], file: &File, range: &Range<Ticks>, shift: u32) -> io::Result<Self> {
        let Some(kind) = rows.first().map(|row| row.kind) else { return Ok(Self::default()) };
        let count = ((range.end >> shift) - (range.start >> shift)) as usize + 1;
        let (places, used, slice) = Default::default();
        let mut out = Columns { kind, from: range.start, shift, count, places, used, slice };
        rows.iter().try_for_each(|row| row.search(file, range, &mut out))?;
        Ok(out.finish())
    }
}

impl Columns {
    #[inline]
    fn column(&mut self, start: Ticks, end: Ticks) -> &mut (Summary, Shares) {
        let index = (start.midpoint(end) >> self.shift).saturating_sub(self.from >> self.shift);
        let index = (self.count - 1).min(index as usize);
        if self.places.is_empty() {
            self.places = vec![0; self.count];
        }
        if self.places[index] == 0 {
            self.used.push((index, Default::default()));
            self.places[index] = self.used.len() as u32;
        }
        &mut self.used[self.places[index] as usize - 1].1
    }

    fn numbers(&self, span: &Span) -> [i64; 3] {
        let key = if self.kind == Kind::Counter { span.key ^ SIGN } else { span.key };
        [span.start.wrapping_sub(self.from), span.end - span.start, key].map(|it| it as i64)
    }

    fn finish(mut self) -> Slice {
        self.used.sort_by_key(|column| column.0);
        for (_, (all, shares)) in std::mem::take(&mut self.used) {
            let peak = self.numbers(&all.peak);
            if all.count == 1 {
                self.slice.spans.extend(peak);
            } else if all.count > 1 {
                let (bins, start) = (&mut self.slice.bins, all.start.wrapping_sub(self.from));
                bins.extend([start, all.end - all.start, all.count, all.busy].map(|it| it as i64));
                bins.extend(peak);
                bins.push(shares.used().count() as i64);
                bins.extend(shares.used().flat_map(|(key, ticks)| [key.into(), ticks as i64]));
            }
        }
        if self.slice.crowded {
            self.slice.spans.clear();
        }
        self.slice
    }
}

impl Visitor for Columns {
    #[inline]
    fn summary(&mut self, summary: &Summary, shares: Option<&Shares>) -> bool {
        let kind = self.kind;
        if kind.is_arrows() {
            return self.slice.crowded;
        }
        let fits = (summary.end - summary.start) >> self.shift == 0;
        if fits {
            let column = self.column(summary.start, summary.end);
            column.0.merge(kind, summary);
            shares.into_iter().for_each(|shares| column.1.merge(kind, shares));
        }
        fits
    }

    #[inline]
    fn span(&mut self, span: &Span) {
        let kind = self.kind;
        if kind.is_arrows() || (span.end - span.start) >> self.shift > 0 {
            self.slice.spans.extend(self.numbers(span));
            self.slice.crowded |= kind.is_arrows() && self.slice.spans.len() > 3 * MOST_LINKS;
            return;
        }
        let column = self.column(span.start, span.end);
        column.0.merge(kind, &Summary::of(span));
        if kind.has_shares() {
            column.1.add_span(kind, span);
        }
    }
}
