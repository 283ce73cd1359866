//! Puts one CPU's events in time order.
//!
//! An event is stamped before it gets its slots, so one that was interrupted in between lands after
//! the interrupt's. The latest events are held back, to let such a one find its place.

use hvtrace_model::{Batch, Ticks};

use super::id;
use super::slot::Words;

/// How many events a late one can overtake, at least.
const HELD: usize = 256;

/// An event's time, and then the number of its first slot.
pub(super) type Rank = (Ticks, u64);

#[derive(Clone, Copy, Debug)]
struct Record {
    rank: Rank,
    id: u32,
    start: u32,
    end: u32,
}

#[derive(Default)]
pub(super) struct Queue {
    records: Vec<Record>,
    /// The payloads of `records`.
    pub bytes: Vec<u8>,
    /// Events are missing before the first record.
    pub after_gap: bool,
}

impl Queue {
    /// Adds an event whose payload is `bytes[start..]`.
    #[inline(always)]
    pub fn push(&mut self, rank: Rank, id: u32, start: usize) {
        let record = Record { rank, id, start: start as u32, end: self.bytes.len() as u32 };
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

    /// Moves the first `count` events, or all there are, to `batch`.
    pub fn release(&mut self, count: usize, big_endian: bool, batch: &mut Batch) {
        let count = count.min(self.records.len());
        if count == 0 {
            return;
        }
        std::mem::swap(&mut self.bytes, &mut batch.bytes);
        if std::mem::take(&mut self.after_gap) {
            batch.push_loss(None, self.records[0].rank.0, None);
        }
        for Record { rank: (time, _), id, start, end } in self.records.drain(..count) {
            let payload = start as usize..end as usize;
            if id == id::DROPPED {
                let lost = Words { bytes: &batch.bytes[payload.clone()], big_endian }.word(0);
                batch.push_loss(None, time, lost.map(u64::from));
            }
            batch.push(time, id, payload);
        }
        self.bytes.clear();
        for record in &mut self.records {
            let start = self.bytes.len() as u32;
            self.bytes.extend_from_slice(&batch.bytes[record.start as usize..record.end as usize]);
            (record.start, record.end) = (start, self.bytes.len() as u32);
        }
    }
}
