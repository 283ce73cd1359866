//! Runs the monitor. Counters, windows, the text file and the server each have a thread, so that
//! one which is stuck stops no other.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use hvtrace_session::Watch;
use rustix::time::ClockId;

use crate::budget::{Budget, Trigger};
use crate::error::{Error, Job};
use crate::monitor::{Monitor, cpu_time};
use crate::server::Server;
use crate::textfile::Textfile;
use crate::tracer::Tracer;

/// The share of the time that is traced unless the user chooses.
const DEFAULT_SHARE: f64 = 0.01;

/// Between scrapes, the counters are read to look for trouble: as often as this share of one CPU
/// allows, within the bounds below.
const READING_SHARE: f64 = 0.002;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// How soon a request to stop is noticed.
const TICK: Duration = Duration::from_millis(250);

const ISOLATED: &str = "this host sets CPUs apart for real-time work, so it is traced only if a \
    budget is given; there will be no histograms, causes or evidence";

/// All that a running monitor consists of.
pub struct Service {
    /// The metrics.
    pub monitor: Monitor,
    /// Serves them.
    pub server: Option<Server>,
    /// Is kept up to date with them.
    pub textfile: Option<Textfile>,
    /// Adds windows to them.
    pub tracer: Tracer,
    /// The share of the time to trace, from 0 to 1. `None` is 1%, or 0 while CPUs are isolated.
    pub share: Option<f64>,
}

impl Service {
    /// Runs until `should_stop` says so. Faults on the way are counted and told, and end nothing.
    pub fn run(self, should_stop: impl Fn() -> bool) {
        let Self { monitor, server: _server, textfile, tracer, share } = self;
        let monitor = &monitor;
        tracer.declare_rules(monitor);
        let watch = &Watch::default();
        thread::scope(|scope| {
            // Dropping these three ends the threads, also after a panic.
            let _cancel = watch.cancel_on_drop();
            let (readings, new_readings) = mpsc::sync_channel(1);
            let (_running, stopped) = mpsc::channel();

            if share != Some(0.0) {
                scope.spawn(move || trace_windows(monitor, tracer, share, &new_readings, watch));
            }
            if let Some(textfile) = textfile {
                scope.spawn(move || write_textfile(monitor, &textfile, &stopped));
            }
            read_counters(monitor, &readings, should_stop);
        });
    }

    /// Gives the metrics one time: to the text file, and to the first scraper that asks.
    ///
    /// It traces a window only if a share was chosen, as it knows nothing of earlier runs' budget.
    pub fn run_once(mut self, should_stop: impl Fn() -> bool) -> Result<(), Error> {
        if let Some(share) = self.share.filter(|&share| share > 0.0) {
            self.monitor.with_totals(|totals| totals.budget = share);
            self.tracer.declare_rules(&self.monitor);
            self.tracer.trace(&self.monitor, &[], &Watch::default())?;
            self.monitor.read_counters(Instant::now());
        }
        if let Some(textfile) = &self.textfile {
            textfile.write(&self.monitor.last_metrics())?;
        }
        while self.server.as_ref().is_some_and(|server| !server.was_scraped()) && !should_stop() {
            thread::sleep(TICK);
        }
        Ok(())
    }
}

fn read_counters(monitor: &Monitor, readings: &SyncSender<()>, should_stop: impl Fn() -> bool) {
    let mut next_reading = Instant::now();
    while !should_stop() {
        let now = Instant::now();
        if now < next_reading {
            thread::sleep(TICK.min(next_reading - now));
            continue;
        }
        let before = cpu_time(ClockId::ThreadCPUTime);
        monitor.read_counters(now);
        let cost = cpu_time(ClockId::ThreadCPUTime) - before;
        next_reading = now + cost.div_f64(READING_SHARE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        // If the last one has not been taken, it stands for this one too.
        let _ = readings.try_send(());
    }
}

/// Decides after each reading of the counters whether to trace.
fn trace_windows(
    monitor: &Monitor,
    mut tracer: Tracer,
    chosen_share: Option<f64>,
    readings: &Receiver<()>,
    watch: &Watch,
) {
    let share = chosen_share.unwrap_or(DEFAULT_SHARE);
    let mut budget = Budget::new(share, Instant::now());
    while readings.recv().is_ok() && !watch.is_cancelled() {
        let started = Instant::now();
        if !budget.allows(Trigger::Trouble, started) {
            continue;
        }
        // CPUs can be isolated at any time, through a cpuset.
        if chosen_share.is_none() && monitor.has_isolated_cpus() {
            monitor.with_totals(|totals| totals.budget = 0.0);
            monitor.warn(ISOLATED);
            continue;
        }
        let (has_vms, troubled) = monitor.with_totals(|totals| {
            totals.budget = share;
            (!totals.vms.is_empty(), totals.take_troubled())
        });
        if !has_vms || (troubled.is_empty() && !budget.allows(Trigger::Routine, started)) {
            continue;
        }

        // The recorder and the analysis have threads of their own, hence the whole process's time.
        let before = cpu_time(ClockId::ProcessCPUTime);
        let traced =
            panic::catch_unwind(AssertUnwindSafe(|| tracer.trace(monitor, &troubled, watch)));
        let cost = cpu_time(ClockId::ProcessCPUTime) - before;
        let traced = match traced.unwrap_or(Err(Error::Panicked)) {
            Ok(traced) => traced,
            Err(Error::Cancelled(_)) => return,
            Err(error) => {
                monitor.fail(Job::Trace, &error);
                tracer.length()
            }
        };
        budget.charge(started, traced, cost);
    }
}

fn write_textfile(monitor: &Monitor, textfile: &Textfile, stopped: &Receiver<()>) {
    loop {
        if let Err(error) = textfile.write(&monitor.metrics()) {
            monitor.fail(Job::Textfile, &error);
        }
        if stopped.recv_timeout(textfile.interval()) != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}
