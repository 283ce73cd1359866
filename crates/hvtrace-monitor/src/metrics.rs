//! The totals in Prometheus's text format. `docs/reference/monitor.md` lists the metrics.

use std::time::{Duration, UNIX_EPOCH};

use hvtrace_analysis::why::CauseKind;
use prometheus::TextEncoder;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use crate::budget::Trigger;
use crate::error::Job;
use crate::host::Counter;
use crate::totals::{DELAY_BOUNDS, Delays, Totals, Vm};

const NANOSECONDS: f64 = 1e9;

/// The counters that each make one metric: its name, its help, and what to divide by.
const VM_COUNTERS: [(Counter, &str, &str, f64); 5] = [
    (
        Counter::CpuTime,
        "hvtrace_vm_cpu_seconds_total",
        "CPU time of the VM's vCPUs and other threads.",
        NANOSECONDS,
    ),
    (
        Counter::Steal,
        "hvtrace_vm_steal_seconds_total",
        "Time that the VM's vCPUs were runnable but had no CPU.",
        NANOSECONDS,
    ),
    (
        Counter::Throttled,
        "hvtrace_vm_throttled_seconds_total",
        "Time that the VM's cgroups were out of CPU quota, summed over CPUs.",
        NANOSECONDS,
    ),
    (
        Counter::MajorFaults,
        "hvtrace_vm_major_faults_total",
        "Page faults of the VM's process that waited for a disk.",
        1.0,
    ),
    (Counter::Exits, "hvtrace_vm_exits_total", "Exits from the guest.", 1.0),
];

const HALT_POLLS: [(Counter, &str); 2] =
    [(Counter::HaltPollSuccess, "success"), (Counter::HaltPollFailure, "failure")];

/// `own_cpu_time` is the monitor's.
pub(crate) fn text(totals: &Totals, own_cpu_time: Duration) -> String {
    let mut page = Page::default();
    add_counters(&mut page, totals);
    if totals.budget > 0.0 || !totals.windows.is_empty() {
        add_windows(&mut page, totals);
    }
    add_tracing(&mut page, totals);
    add_health(&mut page, totals, own_cpu_time);
    page.finish()
}

fn add_counters(page: &mut Page, totals: &Totals) {
    page.gauge("hvtrace_vms", "VMs that are running.").add(&[], totals.running_vms as f64);

    let vcpus = page.gauge("hvtrace_vm_vcpus", "The VM's vCPUs.");
    for (&id, vm) in &totals.vms {
        vcpus.add(&labels(id, vm, None), vm.vcpus.into());
    }
    for (counter, name, help, divisor) in VM_COUNTERS {
        let family = page.counter(name, help);
        for (&id, vm) in &totals.vms {
            if let Some(gains) = vm.counters.get(&counter) {
                family.add(&labels(id, vm, None), gains.total() as f64 / divisor);
            }
        }
    }
    let polls = page.counter(
        "hvtrace_vm_halt_poll_seconds_total",
        "Time that halted vCPUs polled, by whether a wake-up came meanwhile.",
    );
    for (&id, vm) in &totals.vms {
        for (counter, result) in HALT_POLLS {
            if let Some(gains) = vm.counters.get(&counter) {
                let seconds = gains.total() as f64 / NANOSECONDS;
                polls.add(&labels(id, vm, Some(("result", result))), seconds);
            }
        }
    }
}

fn add_windows(page: &mut Page, totals: &Totals) {
    let traced = page.counter("hvtrace_vm_traced_seconds_total", "Time that the VM was traced.");
    for (&id, vm) in &totals.vms {
        traced.add(&labels(id, vm, None), vm.traced.as_secs_f64());
    }
    let lost = page
        .counter("hvtrace_vm_lost_seconds_total", "Time that the VM lost while traced, by cause.");
    for (&id, vm) in &totals.vms {
        // Each cause starts at 0, or Prometheus would miss the window in which it first shows.
        for cause in CauseKind::ALL {
            let seconds = vm.lost_seconds.get(&cause).copied().unwrap_or(0.0);
            lost.add(&labels(id, vm, Some(("cause", cause.name()))), seconds);
        }
    }
    let delays = page.family(
        "hvtrace_vm_delay_seconds",
        "The VM's delays while traced, by kind.",
        MetricType::HISTOGRAM,
    );
    for (&id, vm) in &totals.vms {
        for (kind, histogram) in &vm.delays {
            delays.add_histogram(&labels(id, vm, Some(("kind", kind.name()))), histogram);
        }
    }
}

fn add_tracing(page: &mut Page, totals: &Totals) {
    page.gauge("hvtrace_trace_budget_ratio", "The share of the time that may be traced.")
        .add(&[], totals.budget);
    page.counter("hvtrace_traced_seconds_total", "Time that the host was traced.")
        .add(&[], totals.traced.as_secs_f64());
    let windows = page.counter("hvtrace_trace_windows_total", "Windows traced, by their reason.");
    for trigger in Trigger::ALL {
        let count = totals.windows.get(&trigger).copied().unwrap_or(0);
        windows.add(&[label("trigger", trigger.name())], count as f64);
    }
    page.counter("hvtrace_trace_events_total", "Events recorded in windows.")
        .add(&[], totals.events as f64);
    page.counter("hvtrace_trace_lost_events_total", "Events lost in windows.")
        .add(&[], totals.lost_events as f64);
    let violations = page.counter("hvtrace_rule_violations_total", "Windows that broke a rule.");
    for (rule, &count) in &totals.violations {
        violations.add(&[label("rule", rule)], count as f64);
    }
}

fn add_health(page: &mut Page, totals: &Totals, own_cpu_time: Duration) {
    page.gauge("hvtrace_build_info", "The version of hvtrace.")
        .add(&[label("version", env!("CARGO_PKG_VERSION"))], 1.0);
    if let Some(since_epoch) = totals.read_at.and_then(|time| time.duration_since(UNIX_EPOCH).ok())
    {
        page.gauge("hvtrace_last_reading_timestamp_seconds", "When the counters were last read.")
            .add(&[], since_epoch.as_secs_f64());
    }
    // Not `process_cpu_seconds_total`, which in a text file would clash with node_exporter's own.
    page.counter("hvtrace_monitor_cpu_seconds_total", "CPU time of the monitor.")
        .add(&[], own_cpu_time.as_secs_f64());
    let errors = page.counter("hvtrace_monitor_errors_total", "Failures of the monitor's tasks.");
    for job in Job::ALL {
        let count = totals.errors.get(&job).copied().unwrap_or(0);
        // Prometheus keeps the label `job` for itself.
        errors.add(&[label("task", job.name())], count as f64);
    }
}

/// The id keeps apart VMs of one name, and the lives of a VM that is restarted.
fn labels(id: u32, vm: &Vm, further: Option<(&str, &str)>) -> Vec<LabelPair> {
    let mut labels = vec![label("vm", &vm.name), label("id", &id.to_string())];
    labels.extend(further.map(|(name, value)| label(name, value)));
    labels
}

fn label(name: &str, value: &str) -> LabelPair {
    let mut label = LabelPair::default();
    label.set_name(name.to_owned());
    label.set_value(value.to_owned());
    label
}

#[derive(Default)]
struct Page(Vec<Family>);

struct Family(MetricFamily);

impl Page {
    fn gauge(&mut self, name: &str, help: &str) -> &mut Family {
        self.family(name, help, MetricType::GAUGE)
    }

    fn counter(&mut self, name: &str, help: &str) -> &mut Family {
        self.family(name, help, MetricType::COUNTER)
    }

    fn family(&mut self, name: &str, help: &str, kind: MetricType) -> &mut Family {
        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(help.to_owned());
        family.set_field_type(kind);
        self.0.push_mut(Family(family))
    }

    fn finish(self) -> String {
        let families = self.0.into_iter().map(|family| family.0);
        let filled: Vec<_> = families.filter(|family| !family.get_metric().is_empty()).collect();
        TextEncoder.encode_to_string(&filled).expect("each family has a name and a metric")
    }
}

impl Family {
    fn add(&mut self, labels: &[LabelPair], value: f64) {
        let mut metric = Metric::from_label(labels.to_vec());
        if self.0.get_field_type() == MetricType::GAUGE {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        } else {
            let mut counter = proto::Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        }
        self.0.mut_metric().push(metric);
    }

    fn add_histogram(&mut self, labels: &[LabelPair], delays: &Delays) {
        let buckets = DELAY_BOUNDS.into_iter().zip(delays.buckets).map(|(bound, count)| {
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(count);
            bucket
        });
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(delays.count);
        histogram.set_sample_sum(delays.seconds);
        let mut metric = Metric::from_label(labels.to_vec());
        metric.set_histogram(histogram);
        self.0.mut_metric().push(metric);
    }
}
