//! One row of spans, under a tree of summaries.
//!
//! ```text
//! level 2   [                       ]
//! level 1   [     ] [     ] [     ]      one for each page
//! level 0   [][][]  [][][]  [][][]       one for every 64 spans
//! ```
//!
//! Spans come in about the order of their ends, but may nest, so a search tests each child's extent.

use std::fs::File;
use std::io;
use std::ops::Range;

use hvtrace_model::Ticks;

use super::store::{self, Page, Store};
use super::summary::{Kind, Shares, Span, Summary};

pub const LEAF_SPANS: usize = 64;
pub const FAN_OUT: usize = 16;
pub const PAGE_SPANS: usize = LEAF_SPANS * FAN_OUT;

#[derive(Debug, Default, PartialEq)]
pub struct Level {
    pub summaries: Vec<Summary>,
    /// One for each summary, or none at all.
    pub shares: Vec<Shares>,
}

impl Level {
    fn coarser(&self, kind: Kind) -> Self {
        let summary = |run: &[Summary]| {
            let mut all = Summary::default();
            run.iter().for_each(|one| all.merge(kind, one));
            all
        };
        let shares = |run: &[Shares]| {
            let mut all = Shares::default();
            run.iter().for_each(|one| all.merge(kind, one));
            all
        };
        Self {
            summaries: self.summaries.chunks(FAN_OUT).map(summary).collect(),
            shares: self.shares.chunks(FAN_OUT).map(shares).collect(),
        }
    }
}

pub struct RowWriter {
    kind: Kind,
    /// The unfinished leaf and page. Small leaves keep thousands of rows' in the cache.
    open: Vec<Span>,
    page: Vec<u8>,
    leaves: Level,
    pages: Vec<Page>,
}

impl RowWriter {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            open: Vec::new(),
            page: Vec::new(),
            leaves: Level::default(),
            pages: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, span: Span, store: &mut Store) {
        if self.open.len() == LEAF_SPANS {
            self.seal(store);
        }
        self.open.push(span);
    }

    /// As `push`, but a span that continues the last one only makes that longer.
    #[inline(always)]
    pub fn extend(&mut self, span: Span, store: &mut Store) {
        match self.open.last_mut() {
            Some(last) if last.end == span.start && last.key == span.key => last.end = span.end,
            _ => self.push(span, store),
        }
    }

    #[inline(never)]
    fn seal(&mut self, store: &mut Store) {
        let (kind, spans) = (self.kind, &self.open[..]);
        // With a constant kind, the loop for the most common rows has no test in it.
        let summary = match kind {
            Kind::States | Kind::Counter => Summary::of_all(kind, spans),
            _ => Summary::of_all(Kind::Calls, spans),
        };
        if kind.has_shares() {
            let mut shares = Shares::default();
            spans.iter().for_each(|span| shares.add_span(kind, span));
            self.leaves.shares.push(shares);
        }
        store::pack(summary.start, spans, &mut self.page);
        self.leaves.summaries.push(summary);
        self.open.clear();
        if self.leaves.summaries.len().is_multiple_of(FAN_OUT) {
            self.turn_page(store);
        }
    }

    fn turn_page(&mut self, store: &mut Store) {
        self.pages.push(store.append(&self.page));
        self.page.clear();
    }

    /// `None` if it has no span.
    pub fn finish(mut self, store: &mut Store) -> Option<Row> {
        (!self.open.is_empty()).then(|| {
            self.seal(store);
            if !self.page.is_empty() {
                self.turn_page(store);
            }
            Row::new(self.kind, self.leaves, self.pages)
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Row {
    pub kind: Kind,
    /// From the leaves up to a single root.
    pub levels: Vec<Level>,
    pub pages: Vec<Page>,
}

/// Takes what a search finds.
pub trait Visitor {
    /// Whether it has taken the spans of `summary` as a whole. If not, it is shown their parts.
    fn summary(&mut self, summary: &Summary, shares: Option<&Shares>) -> bool;
    fn span(&mut self, span: &Span);
}

impl Row {
    pub fn new(kind: Kind, leaves: Level, pages: Vec<Page>) -> Self {
        let mut levels = vec![leaves];
        while let Some(top) = levels.last().filter(|top| top.summaries.len() > 1) {
            levels.push(top.coarser(kind));
        }
        Self { kind, levels, pages }
    }

    /// All of its spans.
    pub fn root(&self) -> Summary {
        self.levels.last().and_then(|top| top.summaries.first().copied()).unwrap_or_default()
    }

    /// Shows `visitor` all that touches `range`.
    pub fn search(
        &self,
        file: &File,
        range: &Range<Ticks>,
        visitor: &mut impl Visitor,
    ) -> io::Result<()> {
        let touches = |start, end| start < range.end && end >= range.start;
        let (mut pending, mut loaded, mut bytes) = (vec![(self.levels.len() - 1, 0)], None, vec![]);
        while let Some((depth, index)) = pending.pop() {
            let level = &self.levels[depth];
            let Some(summary) = level.summaries.get(index) else { continue };
            if !touches(summary.start, summary.end)
                || visitor.summary(summary, level.shares.get(index))
            {
                continue;
            }
            if depth > 0 {
                pending.extend((0..FAN_OUT).rev().map(|nth| (depth - 1, index * FAN_OUT + nth)));
                continue;
            }
            if loaded.replace(index / FAN_OUT) != Some(index / FAN_OUT) {
                self.pages[index / FAN_OUT].load(file, &mut bytes)?;
            }
            for span in store::unpack(&bytes, index % FAN_OUT, summary) {
                if touches(span.start, span.end) {
                    visitor.span(&span);
                }
            }
        }
        Ok(())
    }
}
