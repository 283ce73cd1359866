//! Reads one track's sorted runs as one.

use std::ops::Range;
use std::sync::Arc;

use hvtrace_engine::Tournament;
use hvtrace_model::{Batch, Cursor, Diagnostics, Saved, Ticks};

use super::Run;
use super::row::Row;
use crate::input::Store;

const BATCH_BYTES: usize = 64 << 10;
const BATCH_ENTRIES: usize = 2048;

struct Storage {
    store: Arc<Store>,
    read_bytes: usize,
    log: Diagnostics,
}

struct RunReader {
    /// What is left of the run, last piece first.
    pieces: Vec<Range<u64>>,
    buffer: Vec<u8>,
    start: usize,
}

impl RunReader {
    /// How many bytes of the run have not been given out.
    fn bytes_left(&self) -> u64 {
        let unread: u64 = self.pieces.iter().map(|piece| piece.end - piece.start).sum();
        unread + (self.buffer.len() - self.start) as u64
    }

    /// Goes on to where [`RunReader::bytes_left`] is `left`.
    fn skip_to(&mut self, left: u64) -> Option<()> {
        let mut skipped = self.bytes_left().checked_sub(left)?;
        let in_buffer = skipped.min((self.buffer.len() - self.start) as u64);
        self.start += in_buffer as usize;
        skipped -= in_buffer;
        while skipped > 0 {
            let piece = self.pieces.last_mut()?;
            let in_piece = skipped.min(piece.end - piece.start);
            piece.start += in_piece;
            skipped -= in_piece;
            self.pieces.pop_if(|piece| piece.is_empty());
        }
        Some(())
    }

    /// Reads until the next row is whole in the buffer, and returns its time.
    fn time(&mut self, storage: &Storage) -> Option<Ticks> {
        loop {
            if let Some((row, _)) = Row::read(&self.buffer[self.start..]) {
                return Some(row.time);
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            let piece = self.pieces.last_mut()?;
            let wanted = (piece.end - piece.start).min(storage.read_bytes as u64) as usize;
            let kept = self.buffer.len();
            self.buffer.resize(kept + wanted, 0);
            if storage.store.read_at(piece.start, &mut self.buffer[kept..], &storage.log) < wanted {
                return None;
            }
            piece.start += wanted as u64;
            self.pieces.pop_if(|piece| piece.is_empty());
        }
    }
}

pub(super) struct Merge {
    storage: Storage,
    runs: Vec<RunReader>,
    heads: Tournament,
}

impl Merge {
    pub fn new(store: &Arc<Store>, runs: &[Run], read_bytes: usize, log: &Diagnostics) -> Self {
        let storage = Storage { store: Arc::clone(store), read_bytes, log: log.clone() };
        let start = |run: &Run| RunReader {
            pieces: run.iter().rev().cloned().collect(),
            buffer: Vec::new(),
            start: 0,
        };
        let mut runs: Vec<_> = runs.iter().map(start).collect();
        let heads = Tournament::new(runs.iter_mut().map(|run| run.time(&storage)));
        Self { storage, runs, heads }
    }
}

impl Cursor for Merge {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        batch.bytes.clear();
        while batch.len() < BATCH_ENTRIES && batch.bytes.len() < BATCH_BYTES {
            let Some(earliest) = self.heads.winner() else { return false };
            let run = &mut self.runs[earliest];
            let (row, length) = Row::read(&run.buffer[run.start..]).expect("a head's row is whole");
            row.push_on(batch);
            run.start += length;
            self.heads.replace(earliest, run.time(&self.storage));
        }
        true
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&self.runs.iter().map(RunReader::bytes_left).collect::<Vec<_>>())
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        for (run, left) in self.runs.iter_mut().zip(saved.load::<Vec<u64>>()?) {
            run.skip_to(left)?;
        }
        self.heads = Tournament::new(self.runs.iter_mut().map(|run| run.time(&self.storage)));
        Some(())
    }
}
