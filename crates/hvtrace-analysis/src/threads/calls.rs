//! Calls, with the part of each that its task spent on a CPU. A call that blocks is slow, but cheap.

use hvtrace_engine::Call;
use hvtrace_model::Ticks;

use crate::Histogram;

#[derive(Clone, Debug, Default)]
pub(super) struct Cost {
    pub count: u64,
    pub latency: Histogram,
    pub on_cpu: Ticks,
}

impl Cost {
    pub fn add_call(&mut self, call: &Call) {
        self.count += 1;
        if let Some(latency) = call.duration() {
            self.latency.record(latency.ticks());
            self.on_cpu = self.on_cpu.saturating_add((latency - call.off_cpu).ticks());
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.latency.merge(&other.latency);
        self.on_cpu = self.on_cpu.saturating_add(other.on_cpu);
    }
}
