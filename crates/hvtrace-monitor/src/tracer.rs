//! Takes a window from the recorder to the totals, and to the disk if it broke a rule.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use hvtrace_analysis::check::Rules;
use hvtrace_analysis::why::{self, Question};
use hvtrace_model::NoRate;
use hvtrace_session::Watch;

use crate::breaches::{Breach, Judge, Judgement, WORST_DELAYS};
use crate::budget::Trigger;
use crate::error::{Error, Job};
use crate::evidence::EvidenceFolder;
use crate::monitor::Monitor;
use crate::totals::WindowTotals;
use crate::window::Window;

/// Puts broken rules into words.
pub trait Reporter: Send {
    /// The text to save beside a window. `host` is the answer of `why` for all VMs.
    fn report(&self, breaches: &[Breach], host: &why::Report) -> String;

    /// Tells of a breach, and of its report if that could be saved.
    fn announce(&self, breach: &Breach, report: Option<&Path>);
}

/// Traces windows.
pub struct Tracer {
    length: Duration,
    auditor: Option<Auditor>,
}

/// What is needed to keep evidence.
struct Auditor {
    judge: Judge,
    folder: EvidenceFolder,
    reporter: Box<dyn Reporter>,
}

impl Tracer {
    /// Each window lasts `length`.
    pub fn new(length: Duration) -> Self {
        Self { length, auditor: None }
    }

    /// Also saves the windows that break one of `rules`.
    pub fn with_rules(
        self,
        rules: Rules,
        folder: EvidenceFolder,
        reporter: impl Reporter + 'static,
    ) -> Self {
        let auditor = Auditor { judge: Judge::new(rules), folder, reporter: Box::new(reporter) };
        Self { auditor: Some(auditor), ..self }
    }

    /// Starts each rule's count at 0, or Prometheus would miss its first increase.
    pub(crate) fn declare_rules(&self, monitor: &Monitor) {
        for name in self.auditor.iter().flat_map(|auditor| auditor.judge.rule_names()) {
            monitor.with_totals(|totals| totals.violations.insert(name.to_owned(), 0));
        }
    }

    pub(crate) fn length(&self) -> Duration {
        self.length
    }

    /// Records a window and takes it in. Returns for how long the host was traced.
    pub(crate) fn trace(
        &mut self,
        monitor: &Monitor,
        troubled: &[u32],
        watch: &Watch,
    ) -> Result<Duration, Error> {
        let window = Window::record(monitor.sources(), self.length, watch)?;
        self.take_in(&window, monitor, troubled, watch)
    }

    /// Explains a window, adds it to the metrics, and judges it. `troubled` are the ids of the VMs
    /// that it was recorded for. Returns its length.
    pub fn take_in(
        &mut self,
        window: &Window,
        monitor: &Monitor,
        troubled: &[u32],
        watch: &Watch,
    ) -> Result<Duration, Error> {
        let recording = window.report();
        for warning in &recording.warnings {
            monitor.warn(warning);
        }
        let session = window.open()?;
        let question = Question { worst: WORST_DELAYS, vm_totals: true, ..Question::default() };
        let mut host = session.ask(watch, |trace| why::ask(trace, &question))?;
        let hz = host.hz.ok_or(NoRate)?;
        let judgement = match &mut self.auditor {
            Some(Auditor { judge, .. }) => {
                session.ask(watch, |trace| judge.judge(trace, troubled, Instant::now()))??
            }
            None => Judgement::default(),
        };

        let totals = WindowTotals {
            // Tracing begins a little before the recorder's own clock does.
            traced: recording
                .elapsed
                .max(Duration::from_secs_f64(host.duration as f64 / hz as f64)),
            events: recording.events,
            lost_events: recording.lost,
            hz,
            vms: std::mem::take(&mut host.vms),
            broken_rules: judgement.broken_rules,
        };
        let trigger = if troubled.is_empty() { Trigger::Routine } else { Trigger::Trouble };
        monitor.with_totals(|all| all.add_window(&totals, trigger));

        if let Some(auditor) = &self.auditor
            && !judgement.breaches.is_empty()
        {
            let text = auditor.reporter.report(&judgement.breaches, &host);
            let report = auditor.save(window, &text, monitor);
            for breach in &judgement.breaches {
                auditor.reporter.announce(breach, report.as_deref());
            }
        }
        Ok(totals.traced)
    }
}

impl Auditor {
    /// The report goes first: it is small, and of use even without its window.
    fn save(&self, window: &Window, text: &str, monitor: &Monitor) -> Option<PathBuf> {
        let report = self.folder.add_report(text, SystemTime::now());
        let report = report.inspect_err(|error| monitor.fail(Job::Evidence, error)).ok()?;
        if let Err(error) = window.compress().and_then(|it| self.folder.add_trace(&report, it)) {
            monitor.fail(Job::Evidence, &error);
        }
        Some(report)
    }
}
