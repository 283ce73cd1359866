//! Replays that use a trace's checkpoints, and leave some where there are none.

use std::panic;
use std::thread;

use hvtrace_model::{Selector, Totals, Trace};

use super::{Counts, Replayed, run, run_from};
use crate::checkpoints::{Checkpoints, Needs, Part, Recording};
use crate::follower::Follower;
use crate::machine::Machine;
use crate::observer::Observer;
use crate::time::Period;

/// Each thread has a machine and an observer of its own, so memory grows with their number.
const MOST_THREADS: usize = 32;

/// A question about a part of a trace's time.
#[derive(Clone, Copy, Debug)]
pub struct Focus {
    /// The selector's window, or a part of it.
    pub period: Period,
    /// What the observer must be told of that period. It must ignore all else that it is told.
    pub needs: Needs,
    /// Whether [`Replayed::selected`] is wanted.
    pub counts: Counts,
}

/// Gives what a whole replay would, and reads as little as the trace's checkpoints allow. A question
/// about a window is seldom the last, so it first leaves checkpoints where there are none.
pub fn replay_focused(
    trace: &Trace,
    selector: &Selector,
    focus: Focus,
    observer: &mut impl Observer,
) -> Replayed {
    let counts = focus.counts.for_selector(selector);
    // A saved machine has not marked what a filter on events selects.
    let can_seek = focus.period != Period::ALWAYS && selector.events.is_all();
    let Some((part, finished, all)) = can_seek.then(|| find_part(trace, focus)).flatten() else {
        return run(trace, selector, counts, observer);
    };
    let Part { trace, mut machine, ending } = part;
    let (_, selected) = run_from(&mut machine, &trace, selector, counts, observer);
    ending.tell(&mut machine, &all, observer);
    Replayed { machine: finished, selected: selected.unwrap_or_else(|| all.clone()), all }
}

/// As [`replay_focused`], for an observer that takes only the facts that touch the selector's
/// window. Returns the finished machine.
pub fn replay_window(trace: &Trace, selector: &Selector, observer: &mut impl Observer) -> Machine {
    let focus = Focus { period: selector.window.into(), needs: Needs::Facts, counts: Counts::All };
    replay_focused(trace, selector, focus, observer).machine
}

/// As [`replay_focused`], for an observer of the delays in `period`. Finding those is most of the
/// work of leaving checkpoints, so its first pass leaves them too, whatever its period.
pub fn replay_delays(
    trace: &Trace,
    selector: &Selector,
    period: Period,
    observer: &mut impl Observer,
) -> Replayed {
    if selector.events.is_all()
        && Checkpoints::of(trace).is_none()
        && let Some(recording) = Recording::new(trace)
    {
        let (machine, all) = recording.replay(trace, observer);
        return Replayed { machine, selected: all.clone(), all };
    }
    let focus = Focus { period, needs: Needs::Delays, counts: Counts::All };
    replay_focused(trace, selector, focus, observer)
}

/// The part to read, the finished machine and the whole trace's counts. `None` if the trace can have
/// no checkpoints.
fn find_part(trace: &Trace, focus: Focus) -> Option<(Part, Machine, Totals)> {
    let load = || {
        let checkpoints = Checkpoints::of(trace)?;
        let (finished, all) = checkpoints.finish()?;
        Some((checkpoints.part_around(focus.period, focus.needs)?, finished, all))
    };
    // Checkpoints that cannot be loaded are made anew.
    load().or_else(|| {
        record(trace)?;
        load()
    })
}

/// Leaves checkpoints in the trace's store, if it has none and the trace can have any.
pub fn leave_checkpoints(trace: &Trace) {
    if Checkpoints::of(trace).is_none() {
        record(trace);
    }
}

fn record(trace: &Trace) -> Option<()> {
    Recording::new(trace)?.replay(trace, &mut ());
    Some(())
}

/// The counts of each track, which take a reading of the trace unless it has checkpoints.
pub fn totals(trace: &Trace) -> Totals {
    let finish = Checkpoints::of(trace).and_then(|checkpoints| checkpoints.finish());
    finish.map_or_else(|| trace.totals(), |(_, totals)| totals)
}

/// A trace with every entry that `selector` takes, and as few others as the checkpoints allow.
pub fn narrowed(trace: &Trace, selector: &Selector) -> Trace {
    // Which VM an entry belongs to follows from all before it.
    let can_skip = selector.vms.is_all() && !selector.window.is_all();
    let checkpoints = can_skip.then(|| Checkpoints::of(trace)).flatten();
    let part = checkpoints.and_then(|it| it.part_around(selector.window.into(), Needs::Entries));
    part.map_or_else(|| trace.clone(), |part| part.trace)
}

/// As much of a trace as a copy of one window needs.
pub struct Cutting {
    /// It has the entries that [`Needs::Pairs`] says.
    pub trace: Trace,
    /// It is at the start of that trace.
    pub follower: Follower,
    /// The machine at the end of the whole trace, which knows every name.
    pub finished: Machine,
}

/// `None` if the trace has no checkpoints.
pub fn cut_out(trace: &Trace, window: Period) -> Option<Cutting> {
    let checkpoints = Checkpoints::of(trace)?;
    let Part { trace, machine, .. } = checkpoints.part_around(window, Needs::Pairs)?;
    let (finished, _) = checkpoints.finish()?;
    Some(Cutting { follower: Follower::resume(&trace, machine), trace, finished })
}

/// Replays a whole trace in pieces, one on each core, and returns their observers in time order.
/// Between them they are told every fact once. `None` if the trace has no checkpoints.
pub fn replay_in_pieces<O: Observer + Send>(
    trace: &Trace,
    new_observer: impl Fn() -> O + Sync,
) -> Option<(Replayed, Vec<O>)> {
    let checkpoints = Checkpoints::of(trace)?;
    let (machine, all) = checkpoints.finish()?;
    let pieces = checkpoints.piece_count();
    let threads = (trace.workers + 1).min(MOST_THREADS).min(pieces);

    let replay_share = |share: usize| {
        let own_pieces = share * pieces / threads..(share + 1) * pieces / threads;
        let Part { mut trace, mut machine, ending } = checkpoints.part(own_pieces)?;
        trace.workers = 0;
        let mut observer = new_observer();
        run_from(&mut machine, &trace, &Selector::default(), Counts::All, &mut observer);
        // What crosses the end of any other share is told in a later one.
        if ending.is_end_of_trace() {
            ending.tell(&mut machine, &all, &mut observer);
        }
        Some(observer)
    };
    let observers = thread::scope(|scope| {
        let spawn = |share| thread::Builder::new().spawn_scoped(scope, move || replay_share(share));
        let workers: Vec<_> = (0..threads).map(spawn).collect();
        let observers = workers.into_iter().map(|worker| {
            // Cancelling unwinds, and must go on doing so in the thread that asked.
            worker.ok()?.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        });
        observers.collect::<Option<Vec<O>>>()
    })?;
    Some((Replayed { machine, selected: all.clone(), all }, observers))
}
