//! Orders a CPU's events of equal time by `seqid`, and turns jumps in it into losses.

use std::collections::VecDeque;

use hvtrace_model::{Batch, Cursor, Diagnostics, Entry, Ticks, TrackReader};

/// How far ahead a missing number is sought. An event may be stamped before the one numbered next.
const LOOK_AHEAD: usize = 32;
/// Events of one time beyond this many stay in the file's order.
const MOST_AT_ONE_TIME: usize = 4096;

#[derive(PartialEq)]
struct Held {
    time: Ticks,
    seq: u64,
    id: u32,
    payload: Vec<u8>,
}

pub struct Sequenced {
    /// In time order.
    reader: TrackReader,
    batch: Batch,
    held: VecDeque<Held>,
    /// How many of `held` are in their final order.
    ordered: usize,
    highest: Option<u64>,
    spare: Vec<Vec<u8>>,
    log: Diagnostics,
}

impl Sequenced {
    pub fn new(reader: TrackReader, log: &Diagnostics) -> Self {
        let (batch, held, ordered, highest, spare) = Default::default();
        Self { reader, batch, held, ordered, highest, spare, log: log.clone() }
    }

    fn fill(&mut self) {
        while self.ordered <= LOOK_AHEAD && self.ordered_more() {}
    }

    /// Reads a batch, and says whether there was one.
    fn ordered_more(&mut self) -> bool {
        let has_more = self.reader.read(&mut self.batch);
        for entry in self.batch.iter() {
            if let Entry::Event(event) = entry {
                let mut payload = self.spare.pop().unwrap_or_default();
                event.payload.clone_into(&mut payload);
                self.held.push_back(Held {
                    time: event.time,
                    seq: event.seq,
                    id: event.id,
                    payload,
                });
            }
        }
        if self.ordered < self.held.len() {
            let fresh = &mut self.held.make_contiguous()[self.ordered..];
            fresh.sort_by_key(|event| (event.time, event.seq));
            // More of the last time may come.
            let last = fresh[fresh.len() - 1].time;
            let open = fresh.iter().rev().take_while(|event| event.time == last).count();
            self.ordered +=
                fresh.len() - if has_more && open < MOST_AT_ONE_TIME { open } else { 0 };
        }
        has_more
    }
}

impl Cursor for Sequenced {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        batch.bytes.clear();
        while batch.len() < 1024 {
            self.fill();
            let Some(event) = self.held.pop_front() else { return false };
            self.ordered -= 1;
            if self.held.front() == Some(&event) {
                self.log
                    .note("repeated_events", || "events that appear twice are counted once".into());
                continue;
            }
            match self.highest {
                Some(highest) if event.seq > highest => {
                    let between = |other: &&Held| (highest + 1..event.seq).contains(&other.seq);
                    let skipped = event.seq - highest - 1;
                    let ahead = self.held.iter().take(if skipped > 0 { LOOK_AHEAD } else { 0 });
                    if let lost @ 1.. = skipped.saturating_sub(ahead.filter(between).count() as u64)
                    {
                        batch.push_loss(None, event.time, Some(lost));
                    }
                    self.highest = Some(event.seq);
                }
                Some(highest) if highest - event.seq <= LOOK_AHEAD as u64 => {}
                // The numbering starts, or starts again.
                _ => self.highest = Some(event.seq),
            }
            batch.set_seq(event.seq);
            batch.push_copy(event.time, event.id, &event.payload);
            self.spare.push(event.payload);
        }
        true
    }
}
