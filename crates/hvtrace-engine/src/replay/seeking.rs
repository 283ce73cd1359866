//! Replays that use a trace's checkpoints, and leave some where there are none.

use hvtrace_model::{Selector, Totals, Trace};

use super::{Counts, Replayed, run, run_from};
use crate::checkpoints::{Checkpoints, Need, Part, Recording};
use crate::machine::Machine;
use crate::merge::InTimeOrder;
use crate::observer::Observer;
use crate::time::{Moment, Period};

/// A question about a part of a trace's time.
#[derive(Clone, Copy, Debug)]
pub struct Focus {
    /// The selector's window, or a part of it.
    pub period: Period,
    /// What the observer must be told, besides that period's activities and the facts that touch it.
    /// It must ignore all else that it is told.
    pub needs: &'static [Need],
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
    let needs = Need::under_filter(focus.needs, selector);
    let Some((part, finished, all)) = find_part(trace, focus.period, &needs) else {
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
    let focus = Focus { period: selector.window.into(), needs: &[], counts: Counts::All };
    replay_focused(trace, selector, focus, observer).machine
}

/// As [`replay_focused`], for an observer of the delays in `period`. Finding those is most of the
/// work of leaving checkpoints, so its first pass leaves them too, whatever its period. It also
/// replaces those that lack its [memo](Observer::memo).
pub fn replay_delays(
    trace: &Trace,
    selector: &Selector,
    period: Period,
    observer: &mut impl Observer,
) -> Replayed {
    let has_all_it_needs =
        |found: Checkpoints<'_>| observer.memo().is_none() || found.memo().is_some();
    if selector.events.is_all()
        && !Checkpoints::of(trace).is_some_and(has_all_it_needs)
        && let Some(recording) = Recording::new(trace)
    {
        let (machine, all) = recording.replay(trace, observer);
        return Replayed { machine, selected: all.clone(), all };
    }
    let focus = Focus { period, needs: &[Need::Delays], counts: Counts::All };
    replay_focused(trace, selector, focus, observer)
}

/// The part to read, the finished machine and the whole trace's counts. `None` if `period` is all
/// time, or the trace can have no checkpoints.
fn find_part(trace: &Trace, period: Period, needs: &[Need]) -> Option<(Part, Machine, Totals)> {
    if period == Period::ALWAYS {
        return None;
    }
    let load = || {
        let checkpoints = Checkpoints::of(trace)?;
        let part = checkpoints.part_around(period, needs)?;
        Some((part, checkpoints.finished_machine()?, checkpoints.totals().clone()))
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
    Checkpoints::of(trace).map_or_else(|| trace.totals(), |found| found.totals().clone())
}

/// The same trace, with the [times](Trace::known_times) that its checkpoints know.
pub fn with_known_times(trace: &Trace) -> Trace {
    let known_times = Checkpoints::of(trace).and_then(|checkpoints| {
        let totals = checkpoints.totals();
        Some(totals.first()?..=totals.last()?)
    });
    let mut trace = trace.clone();
    trace.known_times = known_times;
    trace
}

/// A trace with every entry that `selector` takes, and as few others as the checkpoints allow.
pub fn narrowed(trace: &Trace, selector: &Selector) -> Trace {
    // Which VM an entry belongs to follows from all before it.
    let can_skip = selector.vms.is_all() && !selector.window.is_all();
    let checkpoints = can_skip.then(|| Checkpoints::of(trace)).flatten();
    let part = checkpoints.and_then(|it| it.part_around(selector.window.into(), &[Need::Entries]));
    part.map_or_else(|| trace.clone(), |part| part.trace)
}

/// What a copy of one window needs to know of a trace.
pub struct Cutting {
    /// It has the entries that [`Need::COPY`] says.
    pub trace: Trace,
    /// The machine as the window begins.
    pub opening: Machine,
    /// How many tasks there have been when the window ends.
    pub tasks_by_end: usize,
    /// The machine at the end of the whole trace, which knows every name.
    pub last: Machine,
}

/// Reads as little as the trace's checkpoints allow.
pub fn cut_out(trace: &Trace, window: Period) -> Cutting {
    let stored = Checkpoints::of(trace).and_then(|checkpoints| {
        Some((checkpoints.part_around(window, Need::COPY)?, checkpoints.finished_machine()?))
    });
    let (part, finished) = stored.unzip();
    let Part { trace, mut machine, .. } = part.unwrap_or_else(|| Part::whole(trace));
    let mut opening = None;
    let mut tasks_by_end = None;
    trace.activities(|origin, time, activity| {
        if Moment::at(time) >= window.start {
            opening.get_or_insert_with(|| machine.clone());
        }
        if Moment::at(time) >= window.end {
            tasks_by_end.get_or_insert(machine.task_count());
        }
        machine.apply(origin, time, activity, &mut ());
    });
    Cutting {
        trace,
        opening: opening.unwrap_or_else(|| machine.clone()),
        tasks_by_end: tasks_by_end.unwrap_or(machine.task_count()),
        last: finished.unwrap_or(machine),
    }
}
