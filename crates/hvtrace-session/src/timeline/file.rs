//! One of the files that are joined.

use hvtrace_model::{ClockMap, Ticks, Trace};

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
pub(super) struct Span {
    pub first: Ticks,
    pub last: Ticks,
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
        let totals = trace.totals();
        let span = totals.first().zip(totals.last()).map(|(first, last)| Span { first, last });
        Self { name, trace, offset, span }
    }

    /// Its name without its folder.
    pub fn short_name(&self) -> String {
        self.name.rsplit('/').next().unwrap_or_default().into()
    }

    pub fn start(&self) -> Option<Ticks> {
        self.span.map(|span| span.first)
    }

    pub fn span_through(&self, map: &ClockMap) -> Option<Span> {
        self.span.map(|span| Span { first: map.apply(span.first), last: map.apply(span.last) })
    }
}
