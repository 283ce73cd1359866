//! Runs a whole trace through a machine.

mod counting;
mod filtered;

use hvtrace_model::{Entry, Origin, Selector, Totals, Trace};

use crate::machine::Unordered;
use crate::merge::InTimeOrder;
use crate::{Machine, Observer};
use counting::Counter;
pub use counting::count_selected;
use filtered::Wanted;

/// Tells `observer` every fact of `trace`, and returns the finished machine and the trace's counts.
///
/// The machine sees every event whatever the selector says. Its filters on events only mark the
/// facts that they select; the others are the observer's to apply.
pub fn replay(
    trace: &Trace,
    selector: &Selector,
    observer: &mut impl Observer,
) -> (Machine, Totals) {
    let replayed = run(trace, selector, false, observer);
    (replayed.machine, replayed.all)
}

/// As [`replay`], and in the same pass counts the events and losses that `selector` takes.
pub fn replay_counting(
    trace: &Trace,
    selector: &Selector,
    observer: &mut impl Observer,
) -> Replayed {
    run(trace, selector, !selector.is_all(), observer)
}

/// As [`replay`], and in the same pass gives `each` the entries that `selector` takes. They are in
/// their tracks' order, and close to time order.
pub fn replay_with_entries<O: Observer>(
    trace: &Trace,
    selector: &Selector,
    observer: &mut O,
    each: impl FnMut(&mut O, &Origin, &Entry<'_>),
) -> Machine {
    let mut machine = Machine::new(trace);
    let all = filtered::replay(trace, selector, &mut machine, observer, Wanted::Everything, each);
    machine.finish(all.last().unwrap_or(0), observer);
    machine
}

/// The result of [`replay_counting`].
pub struct Replayed {
    /// It has finished.
    pub machine: Machine,
    /// The counts of the whole trace.
    pub all: Totals,
    /// The counts of what the selector takes.
    pub selected: Totals,
}

fn run(trace: &Trace, selector: &Selector, counts: bool, observer: &mut impl Observer) -> Replayed {
    let mut machine = Machine::new(trace);
    // Whether an event is a VM's can be told only in its turn, by the machine. Every other part of
    // a filter is tested as the track is decoded.
    let counts_by_vm = counts && !selector.vms.is_all();
    let counter = (counts && !counts_by_vm).then(|| Counter::new(trace, selector));
    let trace = counter.as_ref().map_or(trace, Counter::trace);

    let mut by_vm = counts_by_vm.then(|| Totals::zero(trace));
    let all = if counts_by_vm || !selector.events.is_all() {
        let wanted = if counts_by_vm { Wanted::Times } else { Wanted::Nothing };
        filtered::replay(trace, selector, &mut machine, observer, wanted, |_, origin, entry| {
            if let Some(selected) = &mut by_vm {
                selected.count(origin, entry);
            }
        })
    } else if observer.needs_time_order() || observer.wants_delays() {
        trace.activities(|origin, time, activity| machine.apply(origin, time, activity, observer))
    } else {
        trace.activities_in_runs(&mut Unordered { machine: &mut machine, out: observer })
    };
    machine.finish(all.last().unwrap_or(0), observer);

    let selected = by_vm.or_else(|| counter.as_ref().map(Counter::totals));
    Replayed { machine, selected: selected.unwrap_or_else(|| all.clone()), all }
}
