//! How each task has behaved since the trace began. A question about a window judges by it too.

use hvtrace_model::RunState;
use serde::{Deserialize, Serialize};

use crate::facts::StateSpan;
use crate::ids::CodeId;
use crate::time::Duration;

/// The habits of one task.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Habits {
    asleep: Duration,
    /// The time in which it had or wanted a CPU.
    awake: Duration,
    sleeps: u64,
    /// What wakes it most, by a majority vote: `lead` is its wake-ups less all others.
    waking_irq: Option<CodeId>,
    lead: u64,
    has_run_unwoken: bool,
}

impl Habits {
    /// The share of its known time that it slept; not a number if none is known.
    pub fn share_asleep(&self) -> f64 {
        self.asleep.ticks() as f64 / (self.asleep + self.awake).ticks() as f64
    }

    /// The interrupt that ends nearly all of its sleeps, and how many it ends at least.
    pub fn usual_waking_irq(&self) -> Option<(CodeId, u64)> {
        self.waking_irq.filter(|_| self.lead >= self.sleeps / 2).map(|irq| (irq, self.lead))
    }

    /// Whether it has gone from a sleep to a CPU with no wake-up between.
    pub fn has_run_unwoken(&self) -> bool {
        self.has_run_unwoken
    }

    #[inline]
    pub(crate) fn add_span(&mut self, span: &StateSpan) {
        match span.state {
            RunState::Blocked => self.add_sleep(span),
            RunState::Running | RunState::Runnable => self.awake += span.period.length(),
            RunState::Offline | RunState::Unknown => {}
        }
    }

    fn add_sleep(&mut self, span: &StateSpan) {
        self.asleep += span.period.length();
        self.sleeps += 1;
        self.has_run_unwoken |= span.after == RunState::Running;
        if self.lead == 0 {
            self.waking_irq = span.waking_irq;
        }
        self.lead = if self.waking_irq == span.waking_irq { self.lead + 1 } else { self.lead - 1 };
    }
}
