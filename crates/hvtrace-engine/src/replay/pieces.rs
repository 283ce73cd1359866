//! Replays the pieces between a trace's checkpoints side by side.
//!
//! ```text
//! checkpoints     0     1     2     3     4
//! a delay               . . . . . .
//! thread 1  |=================|
//! thread 2        |- lead-in -|=================|
//! ```

use std::ops::Range;
use std::panic;
use std::thread;

use hvtrace_model::{Saved, Selector, Trace};

use super::{Counts, Replayed, run_from};
use crate::checkpoints::{Checkpoints, Part};
use crate::observer::Observer;

/// An observer of which several can each take a share of a trace.
pub trait Piecewise: Observer + Send + Sized {
    /// Each thread has a machine and an observer of its own, so memory grows with their number.
    const MOST_THREADS: usize;

    /// One that wants delays is first told a lead-in: the earlier pieces in which the delays of its
    /// share began. Another observer counts those, so it must now forget what it has counted.
    /// It is told into how many shares the trace is divided.
    fn end_lead_in(&mut self, _shares: usize) {}

    /// Takes in the observer of the next share. `None` if the result might not be a whole pass's.
    fn append(&mut self, later: Self) -> Option<()>;
}

/// The [memo](Observer::memo) that the trace's checkpoints keep.
pub fn memo(trace: &Trace) -> Option<Saved> {
    Checkpoints::of(trace)?.memo()
}

/// Gives what a whole replay would, with a share of the trace on each core. `None` if there is only
/// one core, the trace has no checkpoints, or its pieces depend too much on one another.
pub fn replay_in_pieces<O: Piecewise>(
    trace: &Trace,
    new_observer: impl Fn() -> O + Sync,
) -> Option<(Replayed, O)> {
    let checkpoints = &Checkpoints::of(trace).filter(|_| trace.workers > 0)?;
    let threads = (trace.workers + 1).min(O::MOST_THREADS);
    let shares = share_out(checkpoints, threads, new_observer().wants_delays())?;
    let share_count = shares.len();
    let new_observer = &new_observer;
    let machine = checkpoints.finished_machine()?;

    let observer = thread::scope(|scope| {
        let mut workers = Vec::new();
        for share in shares {
            let work = move || replay_share(checkpoints, share, share_count, new_observer());
            workers.push(thread::Builder::new().spawn_scoped(scope, work).ok());
        }
        // Every thread is joined before any failure counts, so that none's panic is lost.
        let shares: Vec<Option<O>> = workers.into_iter().map(|worker| join(worker?)).collect();
        let mut shares = shares.into_iter();
        let mut all = shares.next()??;
        shares.try_for_each(|later| all.append(later?))?;
        Some(all)
    })?;
    let all = checkpoints.totals().clone();
    Some((Replayed { machine, selected: all.clone(), all }, observer))
}

/// The pieces that one thread reads.
struct Share {
    lead_in: Range<usize>,
    own: Range<usize>,
}

/// `None` if some thread would read so much that one pass, with others decoding, is as fast.
fn share_out(
    checkpoints: &Checkpoints<'_>,
    threads: usize,
    has_delays: bool,
) -> Option<Vec<Share>> {
    let pieces = checkpoints.piece_count();
    let count = threads.min(pieces);
    let mut shares = Vec::new();
    for index in 0..count {
        let own = index * pieces / count..(index + 1) * pieces / count;
        let lead_in = if has_delays { checkpoints.lead_in(own.clone())? } else { 0..0 };
        if lead_in.len() + own.len() > pieces * 3 / 4 {
            return None;
        }
        shares.push(Share { lead_in, own });
    }
    Some(shares)
}

/// Cancelling unwinds, and must go on doing so in the thread that asked.
fn join<T>(worker: thread::ScopedJoinHandle<'_, T>) -> T {
    worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
}

fn replay_share<O: Piecewise>(
    checkpoints: &Checkpoints<'_>,
    Share { lead_in, own }: Share,
    share_count: usize,
    mut observer: O,
) -> Option<O> {
    if !lead_in.is_empty() {
        replay_part(checkpoints, lead_in, &mut observer)?;
    }
    observer.end_lead_in(share_count);
    replay_part(checkpoints, own, &mut observer)?;
    Some(observer)
}

fn replay_part(
    checkpoints: &Checkpoints<'_>,
    pieces: Range<usize>,
    observer: &mut impl Observer,
) -> Option<()> {
    let Part { mut trace, mut machine, ending } = checkpoints.part(pieces)?;
    trace.workers = 0;
    run_from(&mut machine, &trace, &Selector::default(), Counts::All, observer);
    // What crosses the end of any other part is told in a later one.
    if ending.is_end_of_trace() {
        ending.tell(&mut machine, checkpoints.totals(), observer);
    }
    Some(())
}
