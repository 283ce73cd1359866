//! The checkpoints of a boot, for the page's waterfall.

use hvtrace_analysis::boot;
use hvtrace_model::{Ticks, Window};
use serde::Serialize;

use crate::index::Layout;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Waterfall {
    /// From the trace's first step to its last.
    duration: Ticks,
    /// Checkpoints that the log or the report had no room for.
    missing: u64,
    steps: Vec<Step>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Step {
    stage: String,
    cpu: u32,
    name: String,
    time: Ticks,
    /// Since the first step.
    elapsed: Ticks,
    /// Since the step before.
    took: Ticks,
}

impl Waterfall {
    /// The steps of `report` that lie in `window`.
    pub fn new(report: boot::Waterfall, window: Window, layout: &Layout) -> Self {
        let inside = report.steps.into_iter().filter(|step| window.contains(step.time));
        let steps = inside.map(|step| Step {
            stage: step.stage,
            cpu: step.cpu,
            name: step.name,
            time: layout.offset(step.time),
            elapsed: step.elapsed,
            took: step.took,
        });
        Self {
            duration: report.duration,
            missing: report.dropped.saturating_add(report.beyond_limit),
            steps: steps.collect(),
        }
    }
}
