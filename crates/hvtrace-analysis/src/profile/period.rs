//! The time between samples, without which idle time cannot be counted.

use std::time::Duration;

use hvtrace_model::{Activities, Activity, Batch, Sample, Ticks, Trace};
use serde::Serialize;

/// The gaps of each track from which a period is inferred.
const GAPS_EXAMINED: usize = 1000;

/// A profiler's period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Period {
    /// Never 0.
    pub ticks: Ticks,
    /// Neither the user nor the trace stated it.
    pub inferred: bool,
}

impl Period {
    /// The one `given`, else the one that the trace states, else the one that its samples suggest.
    /// Those of a host's profiler suggest none: see [`hvtrace_model::Source::code`].
    pub fn of(trace: &Trace, given: Option<Ticks>) -> Option<Self> {
        let stated = trace.sources().iter().find_map(|source| {
            let micros = source.properties.get(Sample::PERIOD_US)?.parse().ok()?;
            trace.clock.ticks(Duration::from_micros(micros))
        });
        match given.or(stated).filter(|&ticks| ticks > 0) {
            Some(ticks) => Some(Self { ticks, inferred: false }),
            None if trace.sources().iter().any(|source| source.code.is_some()) => None,
            None => usual(first_gaps(trace)).map(|ticks| Self { ticks, inferred: true }),
        }
    }
}

/// The times between samples that follow one another, from the start of each track.
fn first_gaps(trace: &Trace) -> Vec<Ticks> {
    let (mut gaps, mut batch, mut meant) = (Vec::new(), Batch::default(), Activities::new());
    for (track, mut interpreter) in trace.tracks().iter().zip(trace.track_interpreters()) {
        let (mut reader, enough) = (track.reader(), gaps.len() + GAPS_EXAMINED);
        let mut last: Option<(Ticks, Option<u64>)> = None;
        while gaps.len() < enough && reader.read(&mut batch) {
            interpreter.interpret_batch(&batch, &mut meant);
            for (time, activity) in meant.drain(..) {
                if let Activity::Sample(sample) = activity
                    && !sample.continues
                    && let Some((before, number)) = last.replace((time, sample.number))
                    && number.map(|number| number.wrapping_add(1)) == sample.number
                    && time > before
                {
                    gaps.push(time - before);
                }
            }
        }
    }
    gaps
}

/// The middle of the shortest common gaps. Idle time makes some longer, and a late sample makes the
/// next one shorter.
fn usual(mut gaps: Vec<Ticks>) -> Option<Ticks> {
    gaps.sort_unstable();
    let short = *gaps.get(gaps.len() / 5)?;
    let near = gaps.partition_point(|&gap| gap <= short.saturating_add(short / 2));
    Some(gaps[near / 2])
}
