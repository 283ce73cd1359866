//! Runs a trace through a machine.

mod counting;
mod filtered;
mod pieces;
mod scout;
mod seeking;
mod unordered;

use hvtrace_model::{Entry, Origin, Selector, Totals, Trace};

use crate::checkpoints::{Checkpoints, Need, Part};
use crate::merge::InTimeOrder;
use crate::{Machine, Observer};
use counting::Counter;
pub use counting::count_selected;
use filtered::Wanted;
pub use pieces::{Piecewise, memo, replay_in_pieces};
pub use seeking::{
    Cutting, Focus, cut_out, leave_checkpoints, narrowed, replay_delays, replay_focused,
    replay_window, totals, with_known_times,
};
pub(crate) use unordered::Unordered;

/// Tells `observer` every fact of `trace`, and returns the finished machine and the trace's counts.
///
/// The machine sees every event whatever the selector says. Its filters on events only mark the
/// facts that they select; the others are the observer's to apply.
pub fn replay(
    trace: &Trace,
    selector: &Selector,
    observer: &mut impl Observer,
) -> (Machine, Totals) {
    let replayed = run(trace, selector, Counts::All, observer);
    (replayed.machine, replayed.all)
}

/// As [`replay_window`], and in the same pass gives `each` the entries that `selector` takes. They
/// are in their tracks' order, and close to time order. The observer gets all of [`Need::COPY`].
pub fn replay_with_entries<O: Observer>(
    trace: &Trace,
    selector: &Selector,
    observer: &mut O,
    each: impl FnMut(&mut O, &Origin, &Entry<'_>),
) {
    let needs = Need::under_filter(Need::COPY, selector);
    let part = Checkpoints::of(trace).and_then(|it| it.part_around(selector.window.into(), &needs));
    let Part { trace, mut machine, ending } = part.unwrap_or_else(|| Part::whole(trace));
    let read = filtered::replay(&trace, selector, &mut machine, observer, Wanted::Everything, each);
    ending.tell(&mut machine, &read, observer);
}

/// Which events and losses a replay counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counts {
    /// Those of the whole trace.
    All,
    /// Also those that the selector takes.
    Selected,
}

impl Counts {
    fn for_selector(self, selector: &Selector) -> Self {
        if selector.is_all() { Self::All } else { self }
    }
}

/// What a replay ends with.
pub struct Replayed {
    /// It has finished.
    pub machine: Machine,
    /// The counts of the whole trace.
    pub all: Totals,
    /// The counts of what the selector takes, if they were asked for. Otherwise `all` again.
    pub selected: Totals,
}

fn run(trace: &Trace, selector: &Selector, counts: Counts, out: &mut impl Observer) -> Replayed {
    let mut machine = Machine::new(trace);
    let (all, selected) = run_from(&mut machine, trace, selector, counts, out);
    machine.finish(all.last().unwrap_or(0), out);
    Replayed { machine, selected: selected.unwrap_or_else(|| all.clone()), all }
}

/// Applies every activity of `trace`. Returns its counts, and the selector's if they are wanted.
fn run_from(
    machine: &mut Machine,
    trace: &Trace,
    selector: &Selector,
    counts: Counts,
    out: &mut impl Observer,
) -> (Totals, Option<Totals>) {
    // Whether an event is a VM's can be told only in its turn, by the machine. Every other part of
    // a filter is tested as the track is decoded.
    let counts = counts == Counts::Selected;
    let counts_by_vm = counts && !selector.vms.is_all();
    let counter = (counts && !counts_by_vm).then(|| Counter::new(trace, selector));
    let trace = counter.as_ref().map_or(trace, Counter::trace);

    let mut by_vm = counts_by_vm.then(|| Totals::zero(trace));
    let all = if counts_by_vm || !selector.events.is_all() {
        let wanted = if counts_by_vm { Wanted::Times } else { Wanted::Nothing };
        filtered::replay(trace, selector, machine, out, wanted, |_, origin, entry| {
            if let Some(selected) = &mut by_vm {
                selected.count(origin, entry);
            }
        })
    } else if out.needs_time_order() {
        trace.activities(|origin, time, activity| machine.apply(origin, time, activity, out))
    } else {
        unordered::replay(trace, machine, out)
    };
    (all, by_vm.or_else(|| counter.as_ref().map(Counter::totals)))
}
