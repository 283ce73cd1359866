//! Which times each file tells of. After a file's end, nothing is known of its CPUs until another
//! file takes them up.

use std::ops::Range;

use hvtrace_model::{Batch, Cursor, Mark, Saved, Ticks, Trace};

use super::file::Span;

/// The file of each track of a joined trace. By default, all tracks are of one file.
#[derive(Default)]
pub(crate) struct Coverage {
    /// For each track, the number of its file.
    files: Vec<usize>,
    /// For each track, the span of its file on the common clock.
    spans: Vec<Option<Span>>,
}

/// Time for which no file tells of a CPU.
#[derive(Clone, Copy)]
struct Uncovered {
    from: Ticks,
    /// `None` if it lasts to the end of the trace.
    until: Option<Ticks>,
}

impl Coverage {
    pub fn add_file(&mut self, tracks: usize, span: Option<Span>) {
        let number = self.files.last().map_or(0, |last| last + 1);
        self.files.extend(std::iter::repeat_n(number, tracks));
        self.spans.extend(std::iter::repeat_n(span, tracks));
    }

    pub fn are_of_one_file(&self, track: usize, other: usize) -> bool {
        self.files.get(track) == self.files.get(other)
    }

    /// Whether the files of two tracks have any time in common.
    pub fn overlap(&self, track: usize, other: usize) -> bool {
        match (self.of_track(track), self.of_track(other)) {
            (Some(one), Some(other)) => one.overlaps(other),
            _ => false,
        }
    }

    /// `None` if the track's file has no event.
    pub fn of_track(&self, track: usize) -> Option<Span> {
        self.spans.get(track).copied().flatten()
    }

    /// The same trace, with each track masked for the uncovered time after its file's end.
    pub fn mark_ends(&self, trace: &Trace) -> Trace {
        let origins = trace.origins();
        let mut spans_of_lane = vec![Vec::new(); trace.lanes().len()];
        for (origin, span) in origins.iter().zip(&self.spans) {
            spans_of_lane[origin.lane].extend(span);
        }
        let trace_end = self.spans.iter().flatten().map(|span| span.last).max().unwrap_or(0);

        let mut uncovered = Vec::new();
        for (origin, span) in origins.iter().zip(&self.spans) {
            let file_end = span.map(|span| span.last).filter(|&end| end < trace_end);
            let same_lane = &spans_of_lane[origin.lane];
            uncovered.push(file_end.and_then(|end| Uncovered::after(end, same_lane)));
        }
        trace.through(move |index, track| MarkedAtEnd {
            cursor: track.cursor(),
            uncovered: uncovered[index],
        })
    }

    /// The same trace, with each track masked from the trace's start until its own file's. No two
    /// files may share a CPU.
    pub fn mark_starts(&self, trace: &Trace) -> Trace {
        let spans = self.spans.clone();
        let trace_start = spans.iter().flatten().map(|span| span.first).min().unwrap_or(0);
        trace.through(move |index, track| {
            let file_start = spans[index].map(|span| span.first);
            let until = file_start.filter(|&start| trace_start < start);
            MarkedAtStart { cursor: track.cursor(), uncovered: until.map(|it| trace_start..it) }
        })
    }
}

impl Uncovered {
    /// The time from `end` until the next of `spans`; `None` if one of them has begun by then.
    fn after(end: Ticks, spans: &[Span]) -> Option<Self> {
        let later = spans.iter().filter(|span| span.last > end);
        match later.map(|span| span.first).min() {
            Some(next_start) if next_start <= end => None,
            until => Some(Self { from: end, until }),
        }
    }
}

struct MarkedAtStart {
    cursor: Box<dyn Cursor>,
    uncovered: Option<Range<Ticks>>,
}

impl Cursor for MarkedAtStart {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let Some(uncovered) = self.uncovered.take() else { return self.cursor.next_batch(batch) };
        batch.push_mark(uncovered.start, Mark::Masked(true));
        batch.push_mark(uncovered.end, Mark::Masked(false));
        true
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&(self.cursor.save()?, &self.uncovered))
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        let cursor;
        (cursor, self.uncovered) = saved.load()?;
        self.cursor.restore(&cursor)
    }
}

struct MarkedAtEnd {
    cursor: Box<dyn Cursor>,
    uncovered: Option<Uncovered>,
}

impl Cursor for MarkedAtEnd {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let has_more = self.cursor.next_batch(batch);
        if !has_more && let Some(uncovered) = self.uncovered {
            batch.push_mark(uncovered.from, Mark::Masked(true));
            if let Some(until) = uncovered.until {
                batch.push_mark(until, Mark::Masked(false));
            }
        }
        has_more
    }

    fn save(&self) -> Option<Saved> {
        self.cursor.save()
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        self.cursor.restore(saved)
    }
}
