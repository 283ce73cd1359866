//! Turns slots into one CPU's events: dates them, and joins those that belong together.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use hvtrace_model::{Activities, Batch, Cursor, Event, Interpreter, Saved, Ticks};
use serde::{Deserialize, Serialize};

use super::index::Extent;
use super::interpret::Qnx;
use super::order::{Queue, Rank, Record};
use super::slot::{BYTES, Framing, Part, Slot};
use super::{clock, id};
use crate::Input;

const PIECE: usize = 64 << 10;
/// Combined events that may be open at once: one for each level of interrupt.
const OPEN_LIMIT: usize = 16;
/// After this many more slots, a combined event is taken to have lost its end.
const PATIENCE: u64 = 2048;

/// A combined event whose last slot has not come.
#[derive(Serialize, Deserialize)]
struct Open {
    id: u32,
    clock: u32,
    rank: Rank,
    payload: Vec<u8>,
}

/// The payloads of events whose slots lay apart. They go after the slots, from `start` on.
struct Joined {
    start: usize,
    bytes: Vec<u8>,
}

pub(super) struct CpuCursor {
    input: Input,
    framing: Framing,
    cpu: u32,
    extents: Arc<[Extent]>,
    progress: Progress,
}

/// All that changes as a track is read.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    next_extent: usize,
    /// The rest of the present extent.
    unread: Range<u64>,
    /// The payloads of the queue's events, and then the slots last read.
    bytes: Vec<u8>,
    /// The time of the latest slot.
    time: Ticks,
    /// This CPU's events and loose slots so far, which rank those of equal time.
    count: u64,
    open: Vec<Open>,
    queue: Queue,
}

impl Cursor for CpuCursor {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        self.next_piece(batch, |run, _, batch| {
            run.iter().for_each(|record| batch.push(record.time(), record.id, record.payload()));
        })
    }

    /// Events are interpreted straight from the queue. Only losses pass through the batch.
    fn next_activities(
        &mut self,
        batch: &mut Batch,
        interpreter: &mut dyn Interpreter,
        out: &mut Activities,
    ) -> bool {
        let Some(qnx) = (interpreter as &mut dyn Any).downcast_mut::<Qnx>() else {
            let has_more = self.next_batch(batch);
            interpreter.interpret_batch(batch, out);
            return has_more;
        };
        self.next_piece(batch, |run, bytes, batch| {
            qnx.interpret_batch(batch, out);
            let mut tally = *batch.tally();
            for record in run {
                let (time, payload) = (record.time(), &bytes[record.payload()]);
                let event = Event { time, seq: tally.count(time), id: record.id, payload };
                qnx.interpret(&event, out);
            }
            batch.restart(tally);
        })
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&self.progress)
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        self.progress = saved.load()?;
        Some(())
    }
}

impl CpuCursor {
    pub fn new(input: Input, framing: Framing, cpu: u32, extents: Arc<[Extent]>) -> Self {
        let time = extents.iter().find_map(|extent| extent.anchor).unwrap_or(0);
        Self { input, framing, cpu, extents, progress: Progress { time, ..Progress::default() } }
    }

    #[inline]
    fn next_piece(
        &mut self,
        batch: &mut Batch,
        take: impl FnMut(&[Record], &[u8], &mut Batch),
    ) -> bool {
        let start = self.progress.bytes.len();
        let goes_on = self.read(start + PIECE);
        let mut joined = Joined { start: self.progress.bytes.len(), bytes: Vec::new() };
        match self.framing.big_endian {
            true => self.join::<true>(start, &mut joined),
            false => self.join::<false>(start, &mut joined),
        }
        // An event without its end counts, with the words that it has.
        while self
            .progress
            .open
            .first()
            .is_some_and(|oldest| !goes_on || self.progress.count - oldest.rank.1 > PATIENCE)
        {
            self.close(0, &mut joined);
        }
        self.progress.bytes.append(&mut joined.bytes);
        let awaited = self.progress.open.iter().map(|open| open.rank).min();
        let count = if goes_on { self.progress.queue.settled(awaited) } else { usize::MAX };
        self.progress.queue.release(
            count,
            &mut self.progress.bytes,
            self.framing.big_endian,
            batch,
            take,
        );
        if !goes_on {
            let Some(&extent) = self.extents.get(self.progress.next_extent) else { return false };
            self.enter(extent);
            self.progress.queue.after_gap = true;
            self.progress.time = extent.anchor.unwrap_or(self.progress.time);
        }
        true
    }

    fn enter(&mut self, extent: Extent) {
        self.progress.unread = extent.start..extent.end;
        self.progress.next_extent += 1;
    }

    /// Appends slots until `bytes` is `limit` long; `false` if a gap or the end comes first.
    fn read(&mut self, limit: usize) -> bool {
        while self.progress.bytes.len() < limit {
            if self.progress.unread.is_empty() {
                match self.extents.get(self.progress.next_extent) {
                    Some(&extent) if !extent.after_gap => self.enter(extent),
                    _ => return false,
                }
            }
            let Progress { bytes, unread, .. } = &mut self.progress;
            let start = bytes.len();
            let length = (unread.end - unread.start).min((limit - start) as u64);
            bytes.resize(start + length as usize, 0);
            let read = self.input.read_at(unread.start, &mut bytes[start..]);
            bytes.truncate(start + read - read % BYTES);
            unread.start += length;
        }
        true
    }

    /// Queues the events of the slots from `at` on. Their payloads stay where they are.
    fn join<const BIG_ENDIAN: bool>(&mut self, mut at: usize, joined: &mut Joined) {
        // Where a buffer is one CPU's, the kernel gives some of its slots another's number.
        let (own, shared) = (self.cpu, !self.framing.buffer_per_cpu);
        let is_foreign = |slot: Slot| shared && slot.cpu() != own;
        let mut bytes = std::mem::take(&mut self.progress.bytes);
        let slots = &mut bytes[..];
        let slot_at =
            |slots: &[u8], at: usize| Some(Slot::new(slots.get(at..)?.first_chunk()?, BIG_ENDIAN));
        while let Some(slot) = slot_at(slots, at) {
            at += BYTES;
            if slot.id() == id::TIME {
                self.set_time(slot.full_time(BIG_ENDIAN), is_foreign(slot));
            }
            if is_foreign(slot) {
                continue;
            }
            self.progress.count += 1;
            if matches!(slot.part(), Part::Continue | Part::End) {
                self.resume(slot, joined);
                continue;
            }
            self.progress.time = clock::extend(self.progress.time, slot.clock);
            let (rank, mut payload) = ((self.progress.time, self.progress.count), at - 8..at);
            let mut whole = slot.part() == Part::Whole;
            // Nearly always the rest of a combined event comes next, and moves up over its headers.
            while !whole && let Some(next) = slot_at(slots, at) {
                let follows = matches!(next.part(), Part::Continue | Part::End);
                if !follows
                    || (next.id(), next.clock) != (slot.id(), slot.clock)
                    || is_foreign(next)
                {
                    break;
                }
                slots[payload.end..][..8].copy_from_slice(&next.payload);
                (at, payload.end, whole) = (at + BYTES, payload.end + 8, next.part() == Part::End);
            }
            match whole {
                true => self.progress.queue.push(rank, slot.id(), payload),
                false => self.suspend(slot, rank, &slots[payload], joined),
            }
        }
        self.progress.bytes = bytes;
    }

    /// Another CPU's time counts only if this one has been quiet for too long to know its own.
    #[cold]
    fn set_time(&mut self, time: Ticks, foreign: bool) {
        if !foreign || time.saturating_sub(self.progress.time) >= 1 << 31 {
            self.progress.time = time;
        }
    }

    #[inline(never)]
    fn suspend(&mut self, begin: Slot, rank: Rank, payload: &[u8], joined: &mut Joined) {
        if self.progress.open.len() == OPEN_LIMIT {
            self.close(0, joined);
        }
        self.progress.open.push(Open {
            id: begin.id(),
            clock: begin.clock,
            rank,
            payload: payload.into(),
        });
    }

    /// A slot whose event began before the trace did, or in a gap, is dropped.
    #[inline(never)]
    fn resume(&mut self, slot: Slot, joined: &mut Joined) {
        let is_its = |open: &Open| (open.id, open.clock) == (slot.id(), slot.clock);
        if let Some(index) = self.progress.open.iter().rposition(is_its) {
            self.progress.open[index].payload.extend_from_slice(&slot.payload);
            if slot.part() == Part::End {
                self.close(index, joined);
            }
        }
    }

    fn close(&mut self, index: usize, joined: &mut Joined) {
        let event = self.progress.open.remove(index);
        let start = joined.start + joined.bytes.len();
        joined.bytes.extend_from_slice(&event.payload);
        self.progress.queue.push(event.rank, event.id, start..start + event.payload.len());
    }
}
