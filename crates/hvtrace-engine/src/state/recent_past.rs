//! The time that the latest spans of all tasks take up.
//!
//! An analysis that keeps a history forgets by it. The machine counts the spans, so that the same is
//! forgotten whether a pass began at the start of the trace or at a checkpoint.

use serde::{Deserialize, Serialize};

use crate::time::Moment;

const SPANS_PER_STEP: u32 = 1 << 16;
/// The recent past has this many whole steps, and the present one.
const WHOLE_STEPS: usize = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecentPast {
    /// When each step began, earliest first.
    steps: [Moment; WHOLE_STEPS + 1],
    spans_in_step: u32,
}

impl RecentPast {
    #[inline]
    pub fn start(&self) -> Moment {
        self.steps[0]
    }

    #[inline]
    pub fn add_span(&mut self, now: Moment) {
        self.spans_in_step += 1;
        if self.spans_in_step == SPANS_PER_STEP {
            self.spans_in_step = 0;
            self.steps.rotate_left(1);
            self.steps[WHOLE_STEPS] = now;
        }
    }
}
