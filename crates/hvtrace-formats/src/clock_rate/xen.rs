//! Xen's event that tells a duration in nanoseconds.

use std::collections::HashMap;

use hvtrace_model::{Event, Source, Ticks};

use super::{Probe, Stopwatch, Timed};

const EVENT: &str = "sched_switch_infprev";
/// A series starts afresh after this many switches, so that one wrong field spoils only so many.
/// The field wraps after 4.3 s.
const SERIES: u32 = 32;

pub(super) fn stopwatches(source: &Source) -> Vec<Box<dyn Stopwatch>> {
    let ran_ns = Probe::new(source, EVENT, "ran_ns");
    ran_ns
        .into_iter()
        .map(|ran_ns| Box::new(Switches { ran_ns, cpus: HashMap::new() }) as _)
        .collect()
}

/// Each switch logs how long the outgoing vCPU ran, so a CPU's series adds up to the time passed.
struct Switches {
    ran_ns: Probe,
    cpus: HashMap<usize, Series>,
}

struct Series {
    start: Ticks,
    switches: u32,
    ns: u64,
}

impl Stopwatch for Switches {
    fn event(&self) -> &'static str {
        EVENT
    }

    fn see(&mut self, track: usize, event: &Event<'_>) -> Option<Timed> {
        let ran_ns = self.ran_ns.read(event)?;
        let Some(series) = self.cpus.get_mut(&track).filter(|series| series.switches < SERIES)
        else {
            self.cpus.insert(track, Series { start: event.time, switches: 0, ns: 0 });
            return None;
        };
        series.switches += 1;
        series.ns = series.ns.saturating_add(ran_ns);
        Some(Timed { ticks: event.time.checked_sub(series.start)?, ns: series.ns })
    }

    fn forget(&mut self) {
        self.cpus.clear();
    }
}
