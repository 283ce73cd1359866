//! Bounds the decoded records that a reader holds, which are a batch of every track.
//!
//! A record can take a hundredth of a byte on the disk and takes 32 in memory, and only decoding
//! tells how many a chunk has. So this part of a file's budget is checked while it is read.

use std::sync::{Arc, Mutex, PoisonError};

use hvtrace_model::{Activities, Batch, Cursor, Interpreter, Mark, Saved, Tally, Trace};

use crate::Input;
use crate::input::Cost;

/// The size of a decoded entry, and of an activity.
const ROW_BYTES: usize = 32;

/// The same trace, with each track ending at a batch that `input`'s budget has no room for.
pub(crate) fn limit_batches(trace: &Trace, input: &Input) -> Trace {
    let room = Room {
        free_bytes: input.budget().bytes(Cost::Decoded),
        largest_batches: vec![0; trace.tracks().len()],
    };
    let room = Arc::new(Mutex::new(room));
    let input = input.clone();
    trace.through(move |index, track| LimitedCursor {
        cursor: track.cursor(),
        limit: TrackLimit { room: Arc::clone(&room), input: input.clone(), track: index },
    })
}

/// The memory that all tracks share. None is given back, so that every pass over the trace gets
/// the same answers.
struct Room {
    free_bytes: u64,
    /// The size of each track's largest batch so far.
    largest_batches: Vec<u64>,
}

struct TrackLimit {
    room: Arc<Mutex<Room>>,
    input: Input,
    track: usize,
}

impl TrackLimit {
    /// Makes room for a batch of this size, and says whether that was possible.
    fn reserve(&self, bytes: usize) -> bool {
        let mut room = self.room.lock().unwrap_or_else(PoisonError::into_inner);
        let growth = (bytes as u64).saturating_sub(room.largest_batches[self.track]);
        if growth > room.free_bytes {
            return false;
        }
        room.free_bytes -= growth;
        room.largest_batches[self.track] += growth;
        true
    }

    /// The last batch of a track that got no room: what it did after `read` is unknown.
    #[cold]
    fn closing_batch(&self, read: Tally) -> Batch {
        self.input.diagnostics().damage("over_limit", self.track as u64, || {
            format!("a CPU is not read to its end: {}", self.input.budget())
        });
        let mut batch = Batch::default();
        batch.restart(read);
        batch.push_mark(read.last, Mark::Losing);
        batch
    }
}

struct LimitedCursor {
    cursor: Box<dyn Cursor>,
    limit: TrackLimit,
}

impl Cursor for LimitedCursor {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let read = *batch.tally();
        let has_more = self.cursor.next_batch(batch);
        if self.limit.reserve(batch.len() * ROW_BYTES + batch.bytes.len()) {
            return has_more;
        }
        *batch = self.limit.closing_batch(read);
        false
    }

    fn next_activities(
        &mut self,
        batch: &mut Batch,
        interpreter: &mut dyn Interpreter,
        out: &mut Activities,
    ) -> bool {
        let read = *batch.tally();
        let earlier = out.len();
        let has_more = self.cursor.next_activities(batch, interpreter, out);
        if self.limit.reserve((out.len() - earlier) * ROW_BYTES) {
            return has_more;
        }
        out.truncate(earlier);
        out.shrink_to_fit();
        *batch = self.limit.closing_batch(read);
        interpreter.interpret_batch(batch, out);
        false
    }

    fn save(&self) -> Option<Saved> {
        self.cursor.save()
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        self.cursor.restore(saved)
    }
}
