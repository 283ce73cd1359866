//! Analyses of a recording that is still being made, whose sources and tracks may yet grow.

mod monitor;
mod trigger;

pub use monitor::{Frame, Latency, Monitor};
pub use trigger::{Firing, Trigger, Triggers};

use hvtrace_engine::Follower;
use hvtrace_model::Trace;

/// A machine remembers every task, and a host makes new threads for ever. Beyond this many it
/// starts afresh, and learns who runs from the next events.
const MOST_TASKS: usize = 100_000;

/// A follower for a recording of which nothing is known yet.
fn new_follower() -> Follower {
    Follower::new(&Trace::growing(""))
}

/// Returns whether the follower started afresh, which makes every task id meaningless.
fn restart_if_full(follower: &mut Follower, trace: &Trace) -> bool {
    let is_full = follower.machine().task_count() > MOST_TASKS;
    if is_full {
        *follower = new_follower();
        follower.grow(trace);
    }
    is_full
}
