//! All that has been counted. It holds only the VMs that run now, so its size follows theirs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use hvtrace_analysis::{DelayKind, Histogram, why};

use crate::budget::Trigger;
use crate::error::Job;
use crate::host::{Counter, Gains, VmReading};
use crate::trouble::Detector;

/// Further VMs are only counted, so that a runaway host cannot flood Prometheus.
pub(crate) const MOST_VMS: usize = 4096;
const MOST_NAME_CHARS: usize = 128;

/// The upper bounds of the buckets of delays, in seconds. 5 ms is where `why` gives an alarm.
pub(crate) const DELAY_BOUNDS: [f64; 8] = [1e-5, 1e-4, 1e-3, 5e-3, 0.01, 0.05, 0.1, 0.5];

#[derive(Default)]
pub(crate) struct Totals {
    pub vms: BTreeMap<u32, Vm>,
    /// With those beyond [`MOST_VMS`].
    pub running_vms: usize,
    pub read_at: Option<SystemTime>,
    /// The share of the time that may be traced now.
    pub budget: f64,
    pub windows: BTreeMap<Trigger, u64>,
    pub traced: Duration,
    pub events: u64,
    pub lost_events: u64,
    /// By the name of each rule, the windows that broke it.
    pub violations: BTreeMap<String, u64>,
    pub errors: BTreeMap<Job, u64>,
}

pub(crate) struct Vm {
    generation: u64,
    pub name: String,
    pub vcpus: u32,
    pub counters: BTreeMap<Counter, Gains>,
    /// The length of the windows that it was there for.
    pub traced: Duration,
    pub lost_seconds: BTreeMap<why::CauseKind, f64>,
    pub delays: BTreeMap<DelayKind, Delays>,
    detector: Detector,
    /// Trouble has begun since the last window did.
    awaits_window: bool,
}

/// A histogram as Prometheus has it: each bucket includes those before it.
#[derive(Default)]
pub(crate) struct Delays {
    pub buckets: [u64; DELAY_BOUNDS.len()],
    pub count: u64,
    pub seconds: f64,
}

/// What one window showed.
pub(crate) struct WindowTotals {
    pub traced: Duration,
    pub events: u64,
    pub lost_events: u64,
    pub hz: u64,
    pub vms: BTreeMap<u32, why::VmTotals>,
    pub broken_rules: Vec<String>,
}

impl Totals {
    pub fn add_reading(&mut self, readings: Vec<VmReading>, now: Instant) {
        self.running_vms = readings.len();
        self.read_at = Some(SystemTime::now());
        let generations: BTreeMap<_, _> =
            readings.iter().map(|vm| (vm.id, vm.generation)).collect();
        self.vms.retain(|id, vm| generations.get(id) == Some(&vm.generation));
        for reading in readings {
            if self.vms.len() < MOST_VMS || self.vms.contains_key(&reading.id) {
                let vm = self.vms.entry(reading.id).or_insert_with(|| Vm::new(&reading));
                vm.add_reading(&reading, now);
            }
        }
    }

    /// The ids of the VMs whose trouble has begun since the last call.
    pub fn take_troubled(&mut self) -> Vec<u32> {
        let mut troubled = Vec::new();
        for (&id, vm) in &mut self.vms {
            if std::mem::take(&mut vm.awaits_window) {
                troubled.push(id);
            }
        }
        troubled
    }

    pub fn add_window(&mut self, window: &WindowTotals, trigger: Trigger) {
        *self.windows.entry(trigger).or_default() += 1;
        self.traced += window.traced;
        self.events += window.events;
        self.lost_events += window.lost_events;
        for rule in &window.broken_rules {
            *self.violations.entry(rule.clone()).or_default() += 1;
        }
        for (id, vm) in &mut self.vms {
            // A VM that slept through the window is not in it, and lost nothing.
            vm.traced += window.traced;
            if let Some(totals) = window.vms.get(id) {
                vm.add_window(totals, window.hz as f64);
            }
        }
    }
}

impl Vm {
    fn new(reading: &VmReading) -> Self {
        Self {
            generation: reading.generation,
            name: label_of(&reading.name),
            vcpus: 0,
            counters: BTreeMap::new(),
            traced: Duration::ZERO,
            lost_seconds: BTreeMap::new(),
            delays: BTreeMap::new(),
            detector: Detector::new(),
            awaits_window: false,
        }
    }

    fn add_reading(&mut self, reading: &VmReading, now: Instant) {
        // Xen names a domain a moment after it has made it.
        self.name = label_of(&reading.name);
        self.vcpus = reading.vcpus;
        for (&counter, &value) in &reading.counters {
            self.counters.entry(counter).or_default().observe(value);
        }
        self.awaits_window |= self.detector.sees_onset(&self.counters, now);
    }

    fn add_window(&mut self, totals: &why::VmTotals, hz: f64) {
        for (&cause, &ticks) in &totals.lost {
            *self.lost_seconds.entry(cause).or_default() += ticks as f64 / hz;
        }
        for (&kind, histogram) in &totals.delays {
            self.delays.entry(kind).or_default().add(histogram, hz);
        }
    }
}

impl Delays {
    fn add(&mut self, histogram: &Histogram, hz: f64) {
        self.count += histogram.count();
        self.seconds += histogram.total() as f64 / hz;
        // The analysis's buckets are at most 3% wide, so each goes whole to one of ours.
        for (least, greatest, count) in histogram.buckets() {
            let seconds = least.midpoint(greatest) as f64 / hz;
            let first = DELAY_BOUNDS.partition_point(|&bound| bound < seconds);
            for bucket in &mut self.buckets[first..] {
                *bucket += count;
            }
        }
    }
}

/// Whoever starts a VM chooses its name, which must not disturb the tools that show it.
fn label_of(name: &str) -> String {
    let visible =
        name.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c });
    visible.take(MOST_NAME_CHARS).collect()
}
