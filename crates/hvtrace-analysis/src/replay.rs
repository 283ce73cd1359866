//! Runs a whole trace through a machine.

use hvtrace_model::{Activities, Entry, Selector, Totals, Trace};

use crate::machine::Unordered;
use crate::{Machine, Observer};

/// Tells `observer` every fact of `trace`, and returns the finished machine.
///
/// The machine sees every event whatever the selector says. `--event` and `--where` only mark the
/// facts that they select; the other filters are the observer's to apply.
pub fn replay(
    trace: &Trace,
    selector: &Selector,
    observer: &mut impl Observer,
) -> (Machine, Totals) {
    let mut machine = Machine::new(trace);
    let totals = if selector.events.is_all() && !observer.needs_time_order() {
        trace.activities_in_runs(&mut Unordered(&mut machine, observer))
    } else if selector.events.is_all() {
        trace.activities(|origin, time, activity| machine.apply(origin, time, activity, observer))
    } else {
        replay_events(trace, selector, &mut machine, observer)
    };
    machine.finish(totals.last().unwrap_or(0), observer);
    (machine, totals)
}

/// The slower path, on which each activity still has its event beside it.
fn replay_events(
    trace: &Trace,
    selector: &Selector,
    machine: &mut Machine,
    observer: &mut impl Observer,
) -> Totals {
    let (mut entries, mut interpreters) = (trace.entries(), trace.track_interpreters());
    let (mut events, mut meant) = (selector.events.clone(), Activities::new());
    while let Some((origin, entry)) = entries.next() {
        interpreters[origin.track].interpret_entry(&entry, &mut meant);
        if let (Entry::Event(event), false) = (&entry, meant.is_empty()) {
            machine.select(events.accepts(trace.sources(), origin.source, event));
        }
        meant
            .drain(..)
            .for_each(|(time, activity)| machine.apply(origin, time, &activity, observer));
    }
    entries.totals()
}
