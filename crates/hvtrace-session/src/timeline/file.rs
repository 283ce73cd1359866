//! One of the files that are joined.

use hvtrace_model::{ClockMap, Ticks, Totals, Trace};

use crate::files::Offset;

/// A file that has been opened by itself.
#[derive(Clone)]
pub struct OpenedFile {
    /// What messages call it.
    pub name: String,
    /// What it holds.
    pub trace: Trace,
    /// Where it lies on the timeline of the first file.
    pub offset: Offset,
}

/// The times of a file's first and last events.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub first: Ticks,
    pub last: Ticks,
}

impl Span {
    /// `None` if no event was counted.
    pub fn of(totals: &Totals) -> Option<Self> {
        Some(Self { first: totals.first()?, last: totals.last()? })
    }

    pub fn through(self, map: &ClockMap) -> Self {
        Self { first: map.apply(self.first), last: map.apply(self.last) }
    }

    pub fn joined(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// A file whose span is known.
pub(super) struct SurveyedFile {
    pub name: String,
    pub trace: Trace,
    pub offset: Offset,
    /// On its own clock; `None` if it has no event.
    pub span: Option<Span>,
}

impl SurveyedFile {
    /// Reads the whole file, for its end.
    pub fn new(OpenedFile { name, trace, offset }: OpenedFile) -> Self {
        let span = Span::of(&trace.totals());
        Self { name, trace, offset, span }
    }

    pub fn start(&self) -> Option<Ticks> {
        self.span.map(|span| span.first)
    }

    pub fn span_through(&self, map: &ClockMap) -> Option<Span> {
        self.span.map(|span| span.through(map))
    }
}
