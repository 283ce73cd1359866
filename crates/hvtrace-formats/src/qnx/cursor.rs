//! Turns slots into one CPU's events: dates them, and joins those that belong together.

use std::ops::Range;
use std::sync::Arc;

use hvtrace_model::{Batch, Cursor, Ticks};

use super::index::Extent;
use super::order::{Queue, Rank};
use super::slot::{BYTES, Framing, Part, Slot};
use super::{clock, id};
use crate::Input;

const PIECE: u64 = 64 << 10;
/// Combined events that may be open at once: one for each level of interrupt.
const OPEN_LIMIT: usize = 16;
/// After this many more slots, a combined event is taken to have lost its end.
const PATIENCE: u64 = 2048;

/// A combined event whose last slot has not come.
struct Open {
    id: u32,
    clock: u32,
    rank: Rank,
    payload: Vec<u8>,
}

pub(super) struct CpuCursor {
    input: Input,
    extents: Arc<[Extent]>,
    next_extent: usize,
    /// The rest of the present extent.
    unread: Range<u64>,
    piece: Vec<u8>,
    joiner: Joiner,
}

struct Joiner {
    framing: Framing,
    cpu: u32,
    /// The time of the latest slot.
    time: Ticks,
    /// This CPU's events and slots so far, which rank those of equal time.
    count: u64,
    open: Vec<Open>,
    queue: Queue,
}

impl CpuCursor {
    pub fn new(input: Input, framing: Framing, cpu: u32, extents: Arc<[Extent]>) -> Self {
        let time = extents.iter().find_map(|extent| extent.anchor).unwrap_or(0);
        let joiner = Joiner { framing, cpu, time, count: 0, open: vec![], queue: Queue::default() };
        Self { input, extents, next_extent: 0, unread: 0..0, piece: Vec::new(), joiner }
    }
}

impl Cursor for CpuCursor {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let joiner = &mut self.joiner;
        if self.unread.is_empty() {
            let Some(extent) = self.extents.get(self.next_extent) else {
                joiner.flush(batch);
                return false;
            };
            (self.unread, self.next_extent) = (extent.start..extent.end, self.next_extent + 1);
            if extent.after_gap {
                joiner.flush(batch);
                joiner.queue.after_gap = true;
                joiner.time = extent.anchor.unwrap_or(joiner.time);
                return true;
            }
        }
        let length = PIECE.min(self.unread.end - self.unread.start);
        self.input.read_into(self.unread.start, length as usize, &mut self.piece);
        self.unread.start += length;
        match joiner.framing.big_endian {
            true => joiner.take::<true>(self.piece.as_chunks().0),
            false => joiner.take::<false>(self.piece.as_chunks().0),
        }
        while joiner.open.first().is_some_and(|oldest| joiner.count - oldest.rank.1 > PATIENCE) {
            joiner.close(0);
        }
        let settled = joiner.queue.settled(joiner.open.iter().map(|open| open.rank).min());
        joiner.queue.release(settled, joiner.framing.big_endian, batch);
        true
    }
}

impl Joiner {
    fn take<const BIG_ENDIAN: bool>(&mut self, mut slots: &[[u8; BYTES]]) {
        // Where a buffer is one CPU's, the kernel gives some of its slots another's number.
        let (own, shared) = (self.cpu, !self.framing.buffer_per_cpu);
        let is_foreign = |slot: Slot| shared && slot.cpu() != own;
        while let [bytes, rest @ ..] = slots {
            slots = rest;
            let slot = Slot::new(bytes, BIG_ENDIAN);
            if slot.id() == id::TIME {
                self.set_time(slot.full_time(BIG_ENDIAN), is_foreign(slot));
            }
            if is_foreign(slot) {
                continue;
            }
            self.count += 1;
            if matches!(slot.part(), Part::Continue | Part::End) {
                self.resume(slot);
                continue;
            }
            self.time = clock::extend(self.time, slot.clock);
            let (rank, start) = ((self.time, self.count), self.queue.bytes.len());
            self.queue.bytes.extend_from_slice(&slot.payload);
            let mut whole = slot.part() == Part::Whole;
            // Nearly always, the rest of a combined event comes next.
            while !whole && let [bytes, rest @ ..] = slots {
                let next = Slot::new(bytes, BIG_ENDIAN);
                let follows = matches!(next.part(), Part::Continue | Part::End);
                if !follows
                    || (next.id(), next.clock) != (slot.id(), slot.clock)
                    || is_foreign(next)
                {
                    break;
                }
                self.queue.bytes.extend_from_slice(&next.payload);
                (slots, whole) = (rest, next.part() == Part::End);
            }
            match whole {
                true => self.queue.push(rank, slot.id(), start),
                false => self.suspend(slot, rank, start),
            }
        }
    }

    /// Another CPU's time counts only if this one has been quiet for too long to know its own.
    #[cold]
    fn set_time(&mut self, time: Ticks, foreign: bool) {
        if !foreign || time.saturating_sub(self.time) >= 1 << 31 {
            self.time = time;
        }
    }

    #[inline(never)]
    fn suspend(&mut self, begin: Slot, rank: Rank, start: usize) {
        let payload = self.queue.bytes.split_off(start);
        if self.open.len() == OPEN_LIMIT {
            self.close(0);
        }
        self.open.push(Open { id: begin.id(), clock: begin.clock, rank, payload });
    }

    /// A slot whose event began before the trace did, or in a gap, is dropped.
    #[inline(never)]
    fn resume(&mut self, slot: Slot) {
        let is_its = |open: &Open| (open.id, open.clock) == (slot.id(), slot.clock);
        if let Some(index) = self.open.iter().rposition(is_its) {
            self.open[index].payload.extend_from_slice(&slot.payload);
            if slot.part() == Part::End {
                self.close(index);
            }
        }
    }

    fn close(&mut self, index: usize) {
        let (open, start) = (self.open.remove(index), self.queue.bytes.len());
        self.queue.bytes.extend_from_slice(&open.payload);
        self.queue.push(open.rank, open.id, start);
    }

    /// Gives out all that is held. An event without its end counts, with the words that it has.
    fn flush(&mut self, batch: &mut Batch) {
        while !self.open.is_empty() {
            self.close(0);
        }
        self.queue.release(usize::MAX, self.framing.big_endian, batch);
    }
}
