//! Analyses of a recording that is still being made, whose sources and tracks may yet grow.

mod monitor;
mod systems;
mod trigger;

pub use monitor::{Frame, Latency, Monitor};
pub use systems::TriggersBySystem;
pub use trigger::{Firing, Trigger, Triggers};

use hvtrace_engine::{Delay, Fact, Follower, Observer};
use hvtrace_model::Trace;

/// A follower for a recording of which nothing is known yet.
fn new_follower() -> Follower {
    Follower::new(&Trace::growing(""))
}

/// Collects delays, for its owner to take.
#[derive(Default)]
struct Delays(Vec<Delay>);

impl Observer for Delays {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        if let Fact::Delay(_, delay) = fact {
            self.0.push(*delay);
        }
    }

    #[inline(always)]
    fn wants_delays(&self) -> bool {
        true
    }
}
