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
    pub(super) fn chunks(&self, chunks: &[ChunkInfo]) -> Range<usize> {
        let before = |offset| chunks.partition_point(|chunk| chunk.offset < offset);
        // One more on each side, because a recorder's times are only near its records'.
        let first = chunks.iter().position(|chunk| chunk.last >= *self.times.start());
        let last = chunks.iter().rposition(|chunk| chunk.first <= *self.times.end());
        let start = first.unwrap_or(chunks.len()).saturating_sub(1).max(before(self.bytes.start));
        start..last.map_or(1, |at| at + 2).min(before(self.bytes.end)).max(start)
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
