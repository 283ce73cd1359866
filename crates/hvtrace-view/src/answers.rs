//! Runs the analyses that the command line runs, and hands their reports to the page's own types.

use hvtrace_analysis::summary::{self, Sums, summarise};
use hvtrace_analysis::symbols::Symbols;
use hvtrace_analysis::why::{self, Question, Why};
use hvtrace_analysis::{DelayKind, boot, profile};
use hvtrace_engine::{Counts, Focus, Need, Replayed, replay_delays, replay_focused};
use hvtrace_model::{Selector, Trace, Window};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::findings::Findings;
use crate::flames::Flames;
use crate::index::Layout;
use crate::moments::{Finder, Moments};
use crate::statistics::Statistics;
use crate::waterfall::Waterfall;

/// The delays that one answer explains.
const EXPLAINED: usize = 20;

/// The reports that the first pane shows.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Overview {
    summary: Statistics,
    pub why: Findings,
    moments: Moments,
}

/// Asks about the part of a trace in `window`.
pub struct Asker<'a> {
    pub trace: &'a Trace,
    pub layout: &'a Layout,
    pub window: Window,
}

impl Asker<'_> {
    fn selector(&self) -> Selector {
        Selector { window: self.window, ..Selector::default() }
    }

    fn question(&self) -> Question {
        Question { selector: self.selector(), worst: EXPLAINED, ..Question::default() }
    }

    pub fn statistics(&self) -> Statistics {
        Statistics::new(&summarise(self.trace, &self.selector()), self.layout)
    }

    pub fn waterfall(&self) -> Waterfall {
        Waterfall::new(boot::waterfall(self.trace), self.window, self.layout)
    }

    pub fn flames(&self, symbols: &Symbols) -> Flames {
        let options = profile::Options::default();
        Flames::new(&profile::profile(self.trace, &self.selector(), options, symbols))
    }

    /// Its three analyses share one pass.
    pub fn overview(&self) -> Overview {
        let Self { trace, layout, window } = *self;
        let selector = self.selector();
        let question = Question { worst_cases: true, ..self.question() };
        let mut observers =
            (Sums::new(trace, &selector), (Why::new(trace, &question), Finder::new(trace, window)));
        let focus =
            Focus { period: window.into(), needs: &[Need::Delays], counts: Counts::Selected };
        let Replayed { machine, all, selected } = if window.is_all() {
            replay_delays(trace, &selector, focus.period, &mut observers)
        } else {
            replay_focused(trace, &selector, focus, &mut observers)
        };
        let (sums, (why, finder)) = observers;
        let summary = summary::Report::new(trace, &selector, &machine, &selected, &sums);
        Overview {
            summary: Statistics::new(&summary, layout),
            why: Findings::new(&why.report(trace, &machine, &all), layout),
            moments: finder.finish(trace, &machine),
        }
    }

    /// The findings about the task on `track`. With a `kind`, about its delay in the window's middle.
    pub fn findings_about(&self, track: usize, kind: Option<DelayKind>) -> Result<Findings> {
        let task = self.layout.tracks.get(track).and_then(|track| track.task.as_ref());
        let task = task.ok_or_else(|| Error::Invalid("that track is no task's".into()))?;

        let mut question = self.question();
        if let Some(kind) = kind {
            question.kinds.push(kind);
            // Only a question about a moment lists a delay of which nothing was avoidable.
            let Window { from, until } = self.window;
            question.at = from.zip(until).map(|(from, until)| from.midpoint(until));
        }
        question.vcpu = Some(task.tid.unwrap_or(task.vcpu));
        // A thread's id is enough, and its process may become known only after the delay.
        if let (Some(vm), None) = (task.vm, task.tid) {
            question.selector.vms = vm.to_string().parse()?;
        }
        let report = why::ask(self.trace, &question);
        let mut findings = Findings::new(&report, self.layout);
        let label = &self.layout.tracks[track].label;
        findings.delays.retain(|delay| delay.task.label == *label);
        Ok(findings)
    }
}
