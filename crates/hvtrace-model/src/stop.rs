//! Abandons the reading of a trace, for a caller that no longer wants the result.
//!
//! It unwinds, without a panic's message. Tracks that merely ended early would break the analyses
//! that read a trace twice and expect the same.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Activities, Batch, Cursor, Interpreter, Trace};

/// A switch that its clones share. Relaxed, because it guards no other data.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

struct Stopped;

impl Stop {
    /// Ends each [`Stop::read`] at its next batch.
    pub fn now(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Gives `work` the trace, and returns `None` if it was stopped.
    pub fn read<T>(&self, trace: &Trace, work: impl FnOnce(&Trace) -> T) -> Option<T> {
        let stop = self.clone();
        let trace =
            trace.through(move |_, track| Stoppable { cursor: track.cursor(), stop: stop.clone() });
        match panic::catch_unwind(AssertUnwindSafe(|| work(&trace))) {
            Ok(result) => Some(result),
            Err(cause) if cause.is::<Stopped>() && self.is_on() => None,
            Err(cause) => panic::resume_unwind(cause),
        }
    }

    fn is_on(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn heed(&self) {
        if self.is_on() {
            panic::resume_unwind(Box::new(Stopped));
        }
    }
}

struct Stoppable {
    cursor: Box<dyn Cursor>,
    stop: Stop,
}

impl Cursor for Stoppable {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        self.stop.heed();
        self.cursor.next_batch(batch)
    }

    fn next_activities(
        &mut self,
        batch: &mut Batch,
        interpreter: &mut dyn Interpreter,
        out: &mut Activities,
    ) -> bool {
        self.stop.heed();
        self.cursor.next_activities(batch, interpreter, out)
    }

    fn fork(&self) -> Option<Box<dyn Cursor>> {
        Some(Box::new(Self { cursor: self.cursor.fork()?, stop: self.stop.clone() }))
    }
}

#[cfg(test)]
mod tests {
    use super::Stop;
    use crate::{DECLARED, Place, Source, Trace, Track};

    #[test]
    fn reading_ends_soon_after_the_stop() {
        let mut source = Source::new("demo", DECLARED);
        let (mut trace, interpreters) = (Trace::new("demo"), source.compile_meanings().unwrap());
        let source = trace.add_source(source, interpreters);
        trace.add_track(Track::in_memory(source, Place::Cpu(0), |batch| {
            (0..50_000).for_each(|time| batch.push_copy(time, 1, &[]));
        }));
        for workers in [0, 2] {
            trace.workers = workers;
            let (stop, mut seen) = (Stop::default(), 0);
            assert_eq!(stop.read(&trace, |it| it.activities(|_, _, _| {}).events()), Some(50_000));
            let outcome = stop.read(&trace, |trace| {
                let mut entries = trace.entries();
                while entries.next().is_some() {
                    seen += 1;
                    stop.now();
                }
            });
            assert!(outcome.is_none() && (1..5000).contains(&seen), "{seen}");
        }
    }
}
