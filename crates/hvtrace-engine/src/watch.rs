//! Follows the reading of a trace, and cancels it.
//!
//! Cancelling unwinds the stack, without a panic's message. If tracks merely ended early, every
//! question would go on to give a wrong answer, which every caller would have to know to discard.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use hvtrace_model::{Activities, Batch, Cursor, Interpreter, Saved, Trace};

/// The events between two reports of progress: some hundredths of a second.
const PROGRESS_STEP: u64 = 1 << 19;

/// Reports a question's progress, and cancels it from any thread. Its clones are one watch.
#[derive(Clone, Default)]
pub struct Watch {
    /// Relaxed everywhere, because it guards no other data.
    is_cancelled: Arc<AtomicBool>,
    on_progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

/// The answer was no longer wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

/// See [`Watch::cancel_on_drop`].
pub struct CancelOnDrop(Watch);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Watch {
    /// A watch that now and then tells `report` how many events a question has read. It does so on
    /// the threads that decode.
    pub fn with_progress(report: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..Self::default() }
    }

    /// Ends each question under this watch at its next batch of some thousand events.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// A guard for whoever waits for the answer to hold.
    #[must_use]
    pub fn cancel_on_drop(&self) -> CancelOnDrop {
        CancelOnDrop(self.clone())
    }

    /// Whether [`Watch::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    /// Gives `question` the trace. It must keep no part of it: reading that later could unwind.
    pub fn run<T>(
        &self,
        trace: &Trace,
        question: impl FnOnce(&Trace) -> T,
    ) -> Result<T, Cancelled> {
        let run = Arc::new(Run { watch: self.clone(), events: AtomicU64::new(0) });
        let mut watched = trace
            .through(move |_, track| Watched { cursor: track.cursor(), run: Arc::clone(&run) });
        watched.checkpoints = trace.checkpoints.clone();
        match panic::catch_unwind(AssertUnwindSafe(|| question(&watched))) {
            Ok(answer) => Ok(answer),
            // Watches nest, and an outer one's cancelling passes through the inner.
            Err(cause) if cause.is::<Cancelled>() && self.is_cancelled() => Err(Cancelled),
            Err(cause) => panic::resume_unwind(cause),
        }
    }
}

/// What the cursors of one question share.
struct Run {
    watch: Watch,
    events: AtomicU64,
}

impl Run {
    fn leave_if_cancelled(&self) {
        if self.watch.is_cancelled() {
            panic::resume_unwind(Box::new(Cancelled));
        }
    }

    fn count(&self, events: u64) {
        let Some(report) = &self.watch.on_progress else { return };
        // Relaxed, because the count guards no other data.
        let before = self.events.fetch_add(events, Ordering::Relaxed);
        let after = before.saturating_add(events);
        if before / PROGRESS_STEP < after / PROGRESS_STEP {
            report(after);
        }
    }
}

struct Watched {
    cursor: Box<dyn Cursor>,
    run: Arc<Run>,
}

impl Watched {
    fn step(
        &mut self,
        batch: &mut Batch,
        read: impl FnOnce(&mut dyn Cursor, &mut Batch) -> bool,
    ) -> bool {
        self.run.leave_if_cancelled();
        let before = batch.tally().events;
        let has_more = read(self.cursor.as_mut(), batch);
        self.run.count(batch.tally().events.saturating_sub(before));
        has_more
    }
}

impl Cursor for Watched {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        self.step(batch, |cursor, batch| cursor.next_batch(batch))
    }

    fn next_activities(
        &mut self,
        batch: &mut Batch,
        interpreter: &mut dyn Interpreter,
        out: &mut Activities,
    ) -> bool {
        self.step(batch, |cursor, batch| cursor.next_activities(batch, interpreter, out))
    }

    fn save(&self) -> Option<Saved> {
        self.cursor.save()
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        self.cursor.restore(saved)
    }
}
