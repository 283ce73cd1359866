//! Bounds the decoded records that a reader holds, which is a batch of every track.
//!
//! A record can take a hundredth of a byte on the disk and takes 32 in memory, and only decoding
//! tells how many a chunk has.

use std::sync::{Arc, Mutex, PoisonError};

use hvtrace_model::{Activities, Batch, Cursor, Interpreter, Mark, Tally, Trace};

use crate::Input;

/// The size of a decoded entry, and of an activity.
const ROW_BYTES: usize = 32;

/// The same trace, with each track ending at a batch that `input`'s allowance has no room for.
pub(crate) fn rationed(trace: &Trace, input: &Input) -> Trace {
    let granted = vec![0; trace.tracks().len()];
    let ledger = Arc::new(Mutex::new(Ledger { left: input.allowance().decoded(), granted }));
    let input = input.clone();
    trace.through(move |index, track| Rationed {
        cursor: track.cursor(),
        account: Account { ledger: Arc::clone(&ledger), input: input.clone(), track: index },
    })
}

/// Nothing is given back, so every pass over the trace gets the same answers.
struct Ledger {
    left: u64,
    /// Each track's largest batch so far.
    granted: Vec<u64>,
}

#[derive(Clone)]
struct Account {
    ledger: Arc<Mutex<Ledger>>,
    input: Input,
    track: usize,
}

impl Account {
    fn admits(&self, bytes: usize) -> bool {
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let more = (bytes as u64).saturating_sub(ledger.granted[self.track]);
        let Some(left) = ledger.left.checked_sub(more) else { return false };
        ledger.left = left;
        ledger.granted[self.track] += more;
        true
    }

    /// The last batch of the track: what it did after `read` is unknown.
    #[cold]
    fn refuse(&self, read: Tally) -> Batch {
        self.input.diagnostics().damage("over_limit", self.track as u64, || {
            format!("a CPU is not read to its end: {}", self.input.allowance().refusal())
        });
        let mut batch = Batch::default();
        batch.restart(read);
        batch.push_mark(read.last, Mark::Losing);
        batch
    }
}

struct Rationed {
    cursor: Box<dyn Cursor>,
    account: Account,
}

impl Cursor for Rationed {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let read = *batch.tally();
        let more = self.cursor.next_batch(batch);
        if self.account.admits(batch.len() * ROW_BYTES + batch.bytes.len()) {
            return more;
        }
        *batch = self.account.refuse(read);
        false
    }

    fn next_activities(
        &mut self,
        batch: &mut Batch,
        interpreter: &mut dyn Interpreter,
        out: &mut Activities,
    ) -> bool {
        let (read, before) = (*batch.tally(), out.len());
        let more = self.cursor.next_activities(batch, interpreter, out);
        if self.account.admits((out.len() - before) * ROW_BYTES) {
            return more;
        }
        out.truncate(before);
        out.shrink_to_fit();
        *batch = self.account.refuse(read);
        interpreter.interpret_batch(batch, out);
        false
    }

    fn fork(&self) -> Option<Box<dyn Cursor>> {
        Some(Box::new(Self { cursor: self.cursor.fork()?, account: self.account.clone() }))
    }
}
