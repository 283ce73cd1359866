//! Counts the entries that a filter takes while a trace is read for something else.

use std::sync::{Arc, Mutex, PoisonError};

use hvtrace_model::{Batch, Cursor, Origin, Selector, Tally, Totals, Trace};

/// Reads `trace` only to count the events and losses that `selector` takes, of whichever VM.
pub fn count_selected(trace: &Trace, selector: &Selector) -> Totals {
    let counter = Counter::new(trace, selector);
    counter.trace().totals();
    counter.totals()
}

/// Applies all of a selector but its VMs.
pub(super) struct Counter {
    trace: Trace,
    totals: Arc<Mutex<Totals>>,
}

impl Counter {
    pub fn new(trace: &Trace, selector: &Selector) -> Self {
        let totals = Arc::new(Mutex::new(Totals::zero(trace)));
        let original = Arc::new(trace.clone());
        let origins = trace.origins();
        let selector = selector.clone();
        let shared_totals = Arc::clone(&totals);
        let trace = trace.through(move |index, track| Counting {
            cursor: track.cursor(),
            trace: Arc::clone(&original),
            origin: origins[index],
            selector: selector.clone(),
            tally: Tally::default(),
            totals: Arc::clone(&shared_totals),
        });
        Self { trace, totals }
    }

    /// The trace to read.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// The counts of each track that has been read to its end.
    pub fn totals(&self) -> Totals {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

struct Counting {
    cursor: Box<dyn Cursor>,
    trace: Arc<Trace>,
    origin: Origin,
    selector: Selector,
    tally: Tally,
    totals: Arc<Mutex<Totals>>,
}

impl Cursor for Counting {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let has_more = self.cursor.next_batch(batch);
        for entry in batch.iter() {
            if self.selector.accepts(&self.trace, &self.origin, &entry) {
                self.tally.count_entry(&entry);
            }
        }
        if !has_more {
            let mut totals = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
            totals.tracks[self.origin.track] = self.tally;
        }
        has_more
    }
}
