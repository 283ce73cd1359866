//! Helps a test to enter a small trace through checkpoints, and to see how much of it was read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hvtrace_engine::{CheckpointsInMemory, leave_checkpoints};
use hvtrace_model::{Batch, CheckpointStore, Cursor, Saved, Trace};

/// A store whose checkpoints lie close together.
struct Dense {
    bytes: CheckpointsInMemory,
    spacing: u64,
}

impl CheckpointStore for Dense {
    fn write(&self, bytes: Vec<u8>) {
        self.bytes.write(bytes);
    }

    fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        self.bytes.read(offset, length)
    }

    fn spacing(&self) -> u64 {
        self.spacing
    }
}

/// The same trace, after a pass that has left a checkpoint every `spacing` activities.
pub fn with_checkpoints(trace: &Trace, spacing: u64) -> Trace {
    let trace = with_empty_store(trace, spacing);
    leave_checkpoints(&trace);
    trace
}

/// The same trace, before such a pass.
pub fn with_empty_store(trace: &Trace, spacing: u64) -> Trace {
    let mut trace = trace.clone();
    trace.checkpoints = Some(Arc::new(Dense { bytes: CheckpointsInMemory::default(), spacing }));
    trace
}

/// Whether any were left. A short or damaged trace gets none.
pub fn has_checkpoints(trace: &Trace) -> bool {
    trace.checkpoints.as_ref().is_some_and(|store| store.read(0, 1).is_some())
}

/// The same trace, and a count of the events that have been read from it.
pub fn counting_reads(trace: &Trace) -> (Trace, Arc<AtomicU64>) {
    let read = Arc::new(AtomicU64::new(0));
    let shared = Arc::clone(&read);
    (trace.through(move |_, track| Counted(track.cursor(), Arc::clone(&shared))), read)
}

/// Counts the events that are read from a track.
struct Counted(Box<dyn Cursor>, Arc<AtomicU64>);

impl Cursor for Counted {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let has_more = self.0.next_batch(batch);
        self.1.fetch_add(batch.len() as u64, Ordering::Relaxed);
        has_more
    }

    fn save(&self) -> Option<Saved> {
        self.0.save()
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        self.0.restore(saved)
    }
}
