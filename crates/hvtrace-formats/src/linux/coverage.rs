//! Notices that some CPUs were left out of a trace, as by `trace-cmd record -M` or a `grep`.

use std::collections::BTreeSet;

use foldhash::HashMap;
use hvtrace_model::Topic;

/// One wake-up is logged twice, and its thread may then be moved. Woken on the same CPU yet again,
/// it has run there.
const PROOF: u8 = 3;
/// A CPU that was left out shows long before this many threads are woken on it.
const MOST_PAIRS: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Coverage {
    /// How often each thread was woken on each CPU, by CPU and thread.
    wakes: HashMap<(u32, u32), u8>,
}

impl Coverage {
    /// The events that have a `pid` and a `target_cpu`.
    pub const WAKES: [&str; 2] = ["sched_waking", "sched_wakeup"];

    pub fn see_wake(&mut self, cpu: u32, tid: u32) {
        if self.wakes.len() < MOST_PAIRS {
            let count = self.wakes.entry((cpu, tid)).or_default();
            *count = count.saturating_add(1);
        }
    }

    /// Whether a thread ran on a CPU that has no event, although switches were recorded.
    pub fn lacks_cpus(&self, recorded: &BTreeSet<Topic>, has_events: impl Fn(u32) -> bool) -> bool {
        recorded.contains(&Topic::Scheduling)
            && self.wakes.iter().any(|(&(cpu, _), &count)| count >= PROOF && !has_events(cpu))
    }
}
