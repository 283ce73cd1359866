//! Analyses of a recording that is still being made, whose sources and tracks may yet grow.

mod monitor;
mod trigger;

pub use monitor::{Frame, Latency, Monitor};
pub use trigger::{Firing, Trigger, Triggers};

use hvtrace_model::{Activities, Entry, Interpreter, Origin, Trace};

use crate::{Machine, Observer};

/// A machine remembers every task, and a host makes new threads for ever. Beyond this many it
/// starts afresh, and learns who runs from the next events.
const MOST_TASKS: usize = 100_000;

/// Keeps a machine in step with a growing trace.
struct Follower {
    machine: Machine,
    interpreters: Vec<Box<dyn Interpreter>>,
    meant: Activities,
}

impl Follower {
    fn new() -> Self {
        Self {
            machine: Machine::new(&Trace::growing("")),
            interpreters: Vec::new(),
            meant: Activities::new(),
        }
    }

    fn reshape(&mut self, trace: &Trace) {
        self.machine.grow(trace);
        self.interpreters = trace.track_interpreters();
    }

    #[inline]
    fn take(&mut self, origin: &Origin, entry: &Entry<'_>, observer: &mut impl Observer) {
        self.interpreters[origin.track].interpret_entry(entry, &mut self.meant);
        for (time, activity) in self.meant.drain(..) {
            self.machine.apply(origin, time, &activity, observer);
        }
    }

    /// Returns whether it started afresh, which makes every task id meaningless.
    fn shed(&mut self, trace: &Trace) -> bool {
        let is_full = self.machine.task_count() > MOST_TASKS;
        if is_full {
            *self = Self::new();
            self.reshape(trace);
        }
        is_full
    }
}
