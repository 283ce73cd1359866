//! A waterfall of a boot: each checkpoint, and how long it took to get there.
//!
//! A checkpoint is any marker, and its stage is the source that logged it.

use std::collections::HashMap;

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Activity, EventType, Source, Ticks, Trace};
use serde::Serialize;

/// Later checkpoints are only counted.
pub const MOST_STEPS: usize = 100_000;

/// The checkpoints of a trace, in order of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Waterfall {
    /// The clock's rate.
    pub hz: Option<u64>,
    /// From the first step to the last.
    pub duration: Ticks,
    /// Checkpoints that the log had no room for.
    pub dropped: u64,
    /// Events lost by sources that log more than checkpoints. Some may have been checkpoints.
    pub lost: u64,
    /// Checkpoints after the first [`MOST_STEPS`].
    pub beyond_limit: u64,
    /// The rest.
    pub steps: Vec<Step>,
}

/// One checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    /// The boot stage or VM that logged it.
    pub stage: String,
    /// Where.
    pub cpu: u32,
    /// What had happened.
    pub name: String,
    /// On the trace's clock, which for a boot log starts at reset.
    pub time: Ticks,
    /// Since the first step.
    pub elapsed: Ticks,
    /// Since this CPU's previous step or, for its first, since the latest step of any CPU.
    pub took: Ticks,
}

/// Reads a whole trace.
pub fn waterfall(trace: &Trace) -> Waterfall {
    let mut report = Waterfall { hz: trace.clock.hz, ..Waterfall::default() };
    let mut latest = HashMap::new();
    let totals = trace.activities(|origin, time, activity| {
        let Activity::Marker(name) = activity else { return };
        if report.steps.len() == MOST_STEPS {
            report.beyond_limit += 1;
            return;
        }
        let time_of = |step: Option<&Step>| step.map_or(time, |step| step.time);
        let previous = latest.insert(origin.cpu, time).unwrap_or(time_of(report.steps.last()));
        let elapsed = time.saturating_sub(time_of(report.steps.first()));
        report.duration = report.duration.max(elapsed);
        report.steps.push(Step {
            stage: trace.sources()[origin.source].name.clone(),
            cpu: origin.cpu,
            name: name.to_string(),
            time,
            elapsed,
            took: time.saturating_sub(previous),
        });
    });
    for (track, tally) in trace.tracks().iter().zip(&totals.tracks) {
        let is_boot_log = logs_only_markers(&trace.sources()[track.source]);
        let count = if is_boot_log { &mut report.dropped } else { &mut report.lost };
        *count = count.saturating_add(tally.lost);
    }
    report
}

fn logs_only_markers(source: &Source) -> bool {
    let is_marker = |event: &EventType| event.meanings.iter().any(|it| it.starts_with("marker("));
    source.schema.iter().next().is_some() && source.schema.iter().all(is_marker)
}
