//! Puts one CPU's events in time order.
//!
//! An event is stamped before it gets its slots, so one that was interrupted in between lands after
//! the interrupt's. The latest events are held back, to let such a one find its place.

use std::ops::Range;

use hvtrace_model::{Batch, Ticks};
use serde::{Deserialize, Serialize};

use super::id;
use super::slot::Words;

/// How many events a late one can overtake, at least.
const HELD: usize = 256;

/// An event's time, and then the number of its first slot.
pub(super) type Rank = (Ticks, u64);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    rank: Rank,
    pub id: u32,
    start: u32,
    end: u32,
}

impl Record {
    #[inline(always)]
    pub fn time(&self) -> Ticks {
        self.rank.0
    }

    #[inline(always)]
    pub fn payload(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Queue {
    records: Vec<Record>,
    /// Events are missing before the first record.
    pub after_gap: bool,
}

impl Queue {
    /// Adds an event whose payload is at this place in its cursor's bytes.
    #[inline(always)]
    pub fn push(&mut self, rank: Rank, id: u32, payload: Range<usize>) {
        let record = Record { rank, id, start: payload.start as u32, end: payload.end as u32 };
        match self.records.last() {
            Some(last) if rank < last.rank => self.insert(record),
            _ => self.records.push(record),
        }
    }

    #[cold]
    fn insert(&mut self, record: Record) {
        let place = self.records.partition_point(|other| other.rank <= record.rank);
        self.records.insert(place, record);
    }

    /// How many events are settled, if one of rank `awaited` is still to come.
    pub fn settled(&self, awaited: Option<Rank>) -> usize {
        let old = &self.records[..self.records.len().saturating_sub(HELD)];
        awaited.map_or(old.len(), |awaited| old.partition_point(|record| record.rank < awaited))
    }

    /// Gives `take` the first `count` events, or all there are, in runs between which `batch` gets
    /// the losses. `bytes` go to `batch`, but for the payloads of the events that stay.
    #[inline]
    pub fn release(
        &mut self,
        count: usize,
        bytes: &mut Vec<u8>,
        big_endian: bool,
        batch: &mut Batch,
        mut take: impl FnMut(&[Record], &[u8], &mut Batch),
    ) {
        let count = count.min(self.records.len());
        for run in self.records[..count].chunk_by(|_, next| next.id != id::DROPPED) {
            let first = run[0];
            if std::mem::take(&mut self.after_gap) {
                batch.push_loss(None, first.time(), None);
            }
            if first.id == id::DROPPED {
                let lost = Words { bytes: &bytes[first.payload()], big_endian }.word(0);
                batch.push_loss(None, first.time(), lost.map(u64::from));
            }
            take(run, bytes, batch);
        }
        self.records.drain(..count);
        std::mem::swap(bytes, &mut batch.bytes);
        bytes.clear();
        for record in &mut self.records {
            let start = bytes.len() as u32;
            bytes.extend_from_slice(&batch.bytes[record.payload()]);
            (record.start, record.end) = (start, bytes.len() as u32);
        }
    }
}
