//! A reading of the trace that can be watched and cut short.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hvtrace_model::{Activities, Batch, Cursor, Interpreter, Ticks, Trace};

/// Says whether anybody still waits for the result.
pub type Wanted = Arc<dyn Fn() -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub struct Pass {
    /// Counts the events read. Relaxed everywhere: it guards no other data.
    pub events: Option<Arc<AtomicU64>>,
    /// Tracks end once this says no.
    pub wanted: Option<Wanted>,
    /// Each track ends soon after this time.
    pub until: Option<Ticks>,
}

impl Pass {
    pub fn wanted(wanted: &Wanted) -> Self {
        Self { wanted: Some(Arc::clone(wanted)), ..Self::default() }
    }

    pub fn over(self, trace: &Trace) -> Trace {
        trace.through(move |_, track| Watched {
            own: track.cursor(),
            pass: self.clone(),
            counted: 0,
        })
    }
}

struct Watched {
    own: Box<dyn Cursor>,
    pass: Pass,
    counted: u64,
}

impl Watched {
    fn goes_on(&mut self, batch: &Batch) -> bool {
        let tally = batch.tally();
        let new = tally.events.saturating_sub(std::mem::replace(&mut self.counted, tally.events));
        if let Some(events) = &self.pass.events {
            events.fetch_add(new, Ordering::Relaxed);
        }
        self.pass.until.is_none_or(|until| tally.last <= until)
            && self.pass.wanted.as_ref().is_none_or(|wanted| wanted())
    }
}

impl Cursor for Watched {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        self.own.next_batch(batch) && self.goes_on(batch)
    }

    fn next_activities(
        &mut self,
        batch: &mut Batch,
        interpreter: &mut dyn Interpreter,
        out: &mut Activities,
    ) -> bool {
        self.own.next_activities(batch, interpreter, out) && self.goes_on(batch)
    }
}
