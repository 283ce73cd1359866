//! Keeps a machine in step with entries, for a reader that needs both the entries and who runs.

use hvtrace_model::{Activities, Activity, Entry, Interpreter, Origin, Trace};

use crate::{Machine, Observer};

/// Interprets each entry that it is shown, and applies the activities to its machine.
///
/// An analysis that needs no entries is faster with [`crate::replay`].
pub struct Follower {
    machine: Machine,
    interpreters: Vec<Box<dyn Interpreter>>,
    activities: Activities,
}

impl Follower {
    /// Starts before the first entry of `trace`.
    pub fn new(trace: &Trace) -> Self {
        let machine = Machine::new(trace);
        Self { machine, interpreters: trace.track_interpreters(), activities: Activities::new() }
    }

    /// Takes in the sources and tracks that a growing trace has gained.
    pub fn grow(&mut self, trace: &Trace) {
        self.machine.grow(trace);
        self.interpreters = trace.track_interpreters();
    }

    /// The machine as the entries so far have left it.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// See [`Machine::retire`].
    pub fn retire(&mut self) {
        self.machine.retire();
    }

    /// Takes the next entry in time order, and tells `observer` the facts that it closes.
    #[inline]
    pub fn follow(&mut self, origin: &Origin, entry: &Entry<'_>, observer: &mut impl Observer) {
        self.follow_and(origin, entry, observer, |_, _| {});
    }

    /// As [`Follower::follow`], and calls `applied` after each of the entry's activities.
    #[inline]
    pub fn follow_and(
        &mut self,
        origin: &Origin,
        entry: &Entry<'_>,
        observer: &mut impl Observer,
        mut applied: impl FnMut(&Machine, &Activity),
    ) {
        self.interpreters[origin.track].interpret_entry(entry, &mut self.activities);
        for (time, activity) in self.activities.drain(..) {
            self.machine.apply(origin, time, &activity, observer);
            applied(&self.machine, &activity);
        }
    }
}
