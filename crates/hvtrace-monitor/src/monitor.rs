//! The totals and the host that they come from, shared between the monitor's threads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hvtrace_capture::Sources;
use rustix::time::{ClockId, clock_gettime};

use crate::error::{Error, Job};
use crate::host::Host;
use crate::metrics;
use crate::totals::{MOST_VMS, Totals};
use crate::warnings::Warnings;

/// Scrapes within this time get the same text, so that a flood of them cannot keep the host busy.
const FRESH: Duration = Duration::from_millis(250);

/// A host's metrics. Its clones are one monitor.
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    warnings: Mutex<Warnings>,
    on_warning: Box<dyn Fn(&str) + Send + Sync>,
}

struct State {
    host: Box<dyn Host>,
    totals: Totals,
    /// The last text, and when it was finished.
    text: Option<(String, Instant)>,
}

impl Monitor {
    /// Reads `host` for the first time. Later faults go to `on_warning`, each once in a while.
    pub fn new(
        host: impl Host + 'static,
        on_warning: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let state = State { host: Box::new(host), totals: Totals::default(), text: None };
        let monitor = Self(Arc::new(Shared {
            state: Mutex::new(state),
            warnings: Mutex::default(),
            on_warning: Box::new(on_warning),
        }));
        monitor.try_to_read(Instant::now())?;
        Ok(monitor)
    }

    /// Reads the host's counters, as of `now`.
    pub fn read_counters(&self, now: Instant) {
        if let Err(error) = self.try_to_read(now) {
            self.fail(Job::Counters, &error);
        }
    }

    /// The metrics as they are now, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        if let Some((text, finished)) = &self.state().text
            && finished.elapsed() < FRESH
        {
            return text.clone();
        }
        self.read_counters(Instant::now());
        let text = self.last_metrics();
        self.state().text = Some((text.clone(), Instant::now()));
        text
    }

    /// The metrics as of the last reading.
    pub fn last_metrics(&self) -> String {
        metrics::text(&self.state().totals, cpu_time(ClockId::ProcessCPUTime))
    }

    fn try_to_read(&self, now: Instant) -> Result<(), Error> {
        let mut state = self.state();
        let reading = state.host.read(now)?;
        let is_crowded = reading.vms.len() > MOST_VMS;
        state.totals.add_reading(reading.vms, now);
        drop(state);

        for warning in reading.warnings {
            self.warn(warning);
        }
        if is_crowded {
            self.warn(&format!("only {MOST_VMS} VMs get metrics of their own"));
        }
        Ok(())
    }

    pub(crate) fn with_totals<T>(&self, use_totals: impl FnOnce(&mut Totals) -> T) -> T {
        use_totals(&mut self.state().totals)
    }

    pub(crate) fn sources(&self) -> Sources {
        self.state().host.sources()
    }

    pub(crate) fn has_isolated_cpus(&self) -> bool {
        self.state().host.has_isolated_cpus()
    }

    pub(crate) fn warn(&self, text: &str) {
        let is_new = lock(&self.0.warnings).admit(text, Instant::now());
        if is_new {
            (self.0.on_warning)(text);
        }
    }

    /// Counts a failure, and tells of it.
    pub(crate) fn fail(&self, job: Job, error: &Error) {
        self.with_totals(|totals| *totals.errors.entry(job).or_default() += 1);
        let consequence = match job {
            Job::Counters => "the counters are out of date",
            Job::Trace => "a window was not traced",
            Job::Evidence => "evidence was not saved",
            Job::Textfile => "the text file is out of date",
        };
        self.warn(&format!("{consequence}: {error}"));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }
}

/// Totals are still of use after a panic on another thread.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The reading of a clock of CPU time.
pub(crate) fn cpu_time(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}
