//! A run of one track's records, decoded no further than time, id and payload.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Entry, Event, EventType, Mark, Ticks};

/// Where an entry lies in its [`Batch`].
#[derive(Clone, Copy, Debug)]
struct Record {
    time: Ticks,
    /// An event's sequence number, or a mark's argument.
    number: u64,
    id: u32,
    start: u32,
    end: u32,
}

/// What has been read from one track so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Records that the producer logged.
    pub events: u64,
    /// Events known to be lost, those before the trace included.
    pub lost: u64,
    /// The part of `lost` that came before the trace began.
    pub lost_before: u64,
    /// Whether any were lost before the track's first event, counted or not.
    pub opens_with_loss: bool,
    /// Losses within the trace.
    pub gaps: u64,
    /// Losses whose size the source does not give.
    pub unsized_losses: u64,
    /// Events stamped earlier than the one before them.
    pub backward_steps: u64,
    /// The time of the first event; meaningless while `events` is 0.
    pub first: Ticks,
    /// The latest time of an event, a loss or a mask change.
    pub last: Ticks,
    /// The sequence number of the next event.
    pub next_seq: u64,
}

impl Tally {
    /// Counts one event, and returns its sequence number.
    #[inline]
    pub fn count(&mut self, time: Ticks) -> u64 {
        if self.events == 0 {
            self.first = time;
        }
        if time < self.last {
            self.backward_steps += 1;
        } else {
            self.last = time;
        }
        self.events += 1;
        let seq = self.next_seq;
        self.next_seq = seq.wrapping_add(1);
        seq
    }

    /// Counts an entry that a filter has taken.
    #[inline]
    pub fn count_entry(&mut self, entry: &Entry<'_>) {
        match *entry {
            Entry::Event(ref event) => _ = self.count(event.time),
            // These pass a filter's window, and must not stretch it.
            Entry::Mark(_, Mark::Writer(_)) => {}
            Entry::Mark(time, mark) => self.count_mark(time, mark),
        }
    }

    /// Counts one mark.
    pub fn count_mark(&mut self, time: Ticks, mark: Mark) {
        if let Mark::Lost(count) | Mark::LostBefore(count) = mark {
            let known = count.unwrap_or(0);
            self.lost = self.lost.saturating_add(known);
            self.next_seq = self.next_seq.wrapping_add(known);
            self.unsized_losses += u64::from(count.is_none());
            match mark {
                Mark::Lost(_) => self.gaps += 1,
                _ => {
                    self.opens_with_loss = true;
                    self.lost_before = self.lost_before.saturating_add(known);
                }
            }
        }
        if self.events > 0 && !matches!(mark, Mark::Complete) {
            self.last = self.last.max(time);
        }
    }
}

/// Records of one track, in order. A [`crate::Cursor`] puts a chunk in `bytes` and then pushes
/// the place of each payload, so that no payload is copied. Aim for about 64 KiB a batch.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The bytes that payloads lie in, under 4 GiB. A cursor is given an earlier batch's, so that
    /// it can overwrite them without zeroing them first.
    pub bytes: Vec<u8>,
    records: Vec<Record>,
    tally: Tally,
}

impl Batch {
    /// Forgets the records, to go on after the batch that ended with `tally`.
    pub fn restart(&mut self, tally: Tally) {
        self.records.clear();
        self.tally = tally;
    }

    /// Adds an event whose payload is `bytes[payload]`. `id` is below [`EventType::ID_LIMIT`].
    #[inline]
    pub fn push(&mut self, time: Ticks, id: u32, payload: Range<usize>) {
        let (number, id) = (self.tally.count(time), id.min(EventType::ID_LIMIT - 1));
        let (start, end) = (payload.start as u32, payload.end as u32);
        self.records.push(Record { time, number, id, start, end });
    }

    /// Adds an event and a copy of its payload. Clear `bytes` before the batch's first.
    #[inline]
    pub fn push_copy(&mut self, time: Ticks, id: u32, payload: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(payload);
        self.push(time, id, start..self.bytes.len());
    }

    /// Adds a copy of an entry, with its sequence number. Clear `bytes` before the batch's first.
    #[inline]
    pub fn push_entry(&mut self, entry: &Entry<'_>) {
        match *entry {
            Entry::Mark(time, mark) => self.push_mark(time, mark),
            Entry::Event(event) => {
                self.set_seq(event.seq);
                self.push_copy(event.time, event.id, event.payload);
            }
        }
    }

    /// Sets the next event's sequence number. Otherwise events and losses are counted from 0.
    #[inline]
    pub fn set_seq(&mut self, seq: u64) {
        self.tally.next_seq = seq;
    }

    /// Adds a mark. For a loss, prefer [`Batch::push_loss`].
    pub fn push_mark(&mut self, time: Ticks, mark: Mark) {
        self.tally.count_mark(time, mark);
        let (id, number) = mark.encode();
        self.records.push(Record { time, number, id, start: 0, end: 0 });
    }

    /// Says that `count` events were lost from `since` (else from the last event) until `until`.
    /// Before the track's first event, they count as lost before the trace began.
    pub fn push_loss(&mut self, since: Option<Ticks>, until: Ticks, count: Option<u64>) {
        if self.tally.events == 0 {
            return self.push_mark(until, Mark::LostBefore(count));
        }
        self.push_gap(since.unwrap_or(0), until, count);
    }

    /// As [`Batch::push_loss`], for a loss that is known to lie within the recording. It is a gap
    /// even before the track's first event.
    pub fn push_gap(&mut self, since: Ticks, until: Ticks, count: Option<u64>) {
        let until = until.max(self.tally.last);
        self.push_mark(since.clamp(self.tally.last, until), Mark::Losing);
        self.push_mark(until, Mark::Lost(count));
    }

    /// The track's counts up to the end of this batch.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether there is no entry.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The entry at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Entry<'_>> {
        self.records.get(index).map(|record| Self::entry(&self.bytes, record))
    }

    /// Every entry, in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        self.iter_over(&self.bytes)
    }

    /// As [`Batch::iter`], for a cursor that has taken `bytes` out of the batch.
    #[inline]
    pub fn iter_over<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Entry<'a>> {
        self.records.iter().map(|record| Self::entry(bytes, record))
    }

    /// The time of the entry at `index`.
    #[inline]
    pub fn time(&self, index: usize) -> Option<Ticks> {
        self.records.get(index).map(|record| record.time)
    }

    #[inline]
    fn entry<'a>(bytes: &'a [u8], &Record { time, number, id, start, end }: &Record) -> Entry<'a> {
        if id >= EventType::ID_LIMIT {
            return Entry::Mark(time, Mark::decode(id, number).unwrap_or(Mark::Complete));
        }
        let payload = bytes.get(start as usize..end as usize).unwrap_or_default();
        Entry::Event(Event { time, seq: number, id, payload })
    }
}
