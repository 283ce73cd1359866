//! Some of a file's chunks, so that several readers can share its entries between them.

use std::ops::{Range, RangeInclusive};

use hvtrace_model::{Batch, Cursor, Ticks};

use super::ChunkInfo;
use super::reader::FileCursor;

/// Which chunks [`Reader::part`](super::Reader::part) reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// Those whose frames start at these offsets.
    pub bytes: Range<u64>,
    /// Those that may hold entries of these times. It has no effect on a file whose sources have
    /// clocks of their own.
    pub times: RangeInclusive<Ticks>,
}

impl Part {
    /// Reads the part of one track, whose chunks `open` reads by their places in `all`.
    pub(super) fn enter(
        &self,
        all: &[ChunkInfo],
        open: impl Fn(Range<usize>) -> FileCursor,
    ) -> PartCursor {
        let before = |offset| all.partition_point(|chunk| chunk.offset < offset);
        // A recorder's times are only near its records', so one more is read at the end.
        let last = all.iter().rposition(|chunk| chunk.first <= *self.times.end());
        let (floor, end) = (before(self.bytes.start), last.map_or(1, |at| at + 2));
        let end = end.min(before(self.bytes.end));
        if end <= floor {
            return PartCursor::enter(0..0, open);
        }
        // At the start, the records themselves tell: a chunk's may run on past later frames' times.
        let first = all.iter().position(|chunk| chunk.last >= *self.times.start());
        let (mut start, mut step) = (first.unwrap_or(end).clamp(floor, end), 1);
        loop {
            let cursor = PartCursor::enter(start..end, &open);
            if start == floor || cursor.own.tally().last < *self.times.start() {
                return cursor;
            }
            (start, step) = (start.saturating_sub(step).max(floor), 2 * step);
        }
    }
}

/// Reads a run of chunks as a reader of the whole track would.
pub(super) struct PartCursor {
    file: FileCursor,
    /// Its tally goes back to before the part, which decoders need and the caller must not see.
    own: Batch,
}

impl PartCursor {
    /// A loss or a gap shows only against the event before it, so this reads back as far as that.
    pub fn enter(chunks: Range<usize>, open: impl Fn(Range<usize>) -> FileCursor) -> Self {
        let mut lead_in = 1;
        loop {
            let from = chunks.start.saturating_sub(lead_in);
            let mut cursor = Self { file: open(from..chunks.end), own: Batch::default() };
            (from..chunks.start).for_each(|_| _ = cursor.advance());
            if from == 0 || cursor.own.tally().events > 0 {
                return cursor;
            }
            lead_in *= 2;
        }
    }

    fn advance(&mut self) -> bool {
        self.own.restart(*self.own.tally());
        self.file.next_batch(&mut self.own)
    }
}

impl Cursor for PartCursor {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let more = self.advance();
        batch.bytes.clear();
        self.own.iter().for_each(|entry| batch.push_entry(&entry));
        more
    }
}
