//! The analyses' own reports, made ready for the page: their moments count from the first event.

use hvtrace_analysis::boot;
use hvtrace_analysis::profile::{self, Options};
use hvtrace_analysis::summary::summarise;
use hvtrace_analysis::symbols::Symbols;
use hvtrace_analysis::why::{self, CauseRow, DelayRow, Pattern, Question, Who};
use hvtrace_model::{Selector, Ticks, Trace, Window};
use serde::Serialize;
use serde_json::{Value, json};

use crate::moments;

/// The delays that the overview explains.
pub const FINDINGS: usize = 20;
const RANKED: usize = 50;
/// Frames with less than one part in this many of a profile are left out.
const FINEST_FRAME: u64 = 20_000;

/// Puts the findings of `why` into sentences, so that the page says what the command line does.
pub trait Words: Send + Sync {
    /// What happened.
    fn delay(&self, report: &why::Report, delay: &DelayRow) -> String;
    /// Its causes as lines: the time and the words of each, and the first cause that it stands for.
    fn causes(&self, delay: &DelayRow) -> Vec<(Ticks, String, usize)>;
    /// A cause, as seen by `victim`.
    fn cause(&self, cause: &CauseRow, victim: &Who) -> String;
    /// What was found, and what to do.
    fn pattern(&self, report: &why::Report, pattern: &Pattern) -> String;
}

/// Asks about the part of a trace in `window`.
pub struct Asker<'a> {
    pub trace: &'a Trace,
    pub first: Ticks,
    pub window: Window,
    pub words: Option<&'a dyn Words>,
}

impl Asker<'_> {
    pub fn selector(&self) -> Selector {
        Selector { window: self.window, ..Selector::default() }
    }

    fn relative(&self, report: &impl Serialize) -> Value {
        fn shift(value: &mut Value, first: Ticks) {
            match value {
                Value::Array(items) => items.iter_mut().for_each(|item| shift(item, first)),
                Value::Object(members) => {
                    for (key, member) in members {
                        match (key.as_str(), member.as_u64()) {
                            ("start" | "end", Some(time)) => {
                                *member = time.saturating_sub(first).into()
                            }
                            _ => shift(member, first),
                        }
                    }
                }
                _ => {}
            }
        }
        let mut value = json!(report);
        shift(&mut value, self.first);
        value
    }

    pub fn summary(&self) -> Value {
        let mut report = summarise(self.trace, &self.selector());
        // The page shows these for all tasks together, and a large host has megabytes of them.
        for task in &mut report.vcpus {
            (task.exits, task.calls, task.virtual_interrupts) = Default::default();
        }
        report.vms.clear();
        self.relative(&report)
    }

    pub fn moments(&self) -> Value {
        self.relative(&moments::find(self.trace, self.window))
    }

    pub fn boot(&self) -> Value {
        let mut waterfall = boot::waterfall(self.trace);
        waterfall.steps.retain(|step| self.window.contains(step.time));
        waterfall
            .steps
            .iter_mut()
            .for_each(|step| step.time = step.time.saturating_sub(self.first));
        json!(waterfall)
    }

    pub fn findings(&self) -> Value {
        self.why(&Question { selector: self.selector(), worst: FINDINGS, ..Question::default() })
    }

    pub fn why(&self, question: &Question) -> Value {
        let mut report = why::ask(self.trace, question);
        report.ranking.truncate(RANKED);
        let mut value = self.relative(&report);
        let Some(words) = self.words else { return value };
        for (index, delay) in report.delays.iter().enumerate() {
            let row = &mut value["delays"][index];
            row["text"] = words.delay(&report, delay).into();
            let line = |(ticks, text, first): (Ticks, String, usize)| {
                let mut cause = json!(delay.causes.get(first));
                (cause["ticks"], cause["text"]) = (ticks.into(), text.into());
                cause
            };
            row["causes"] = words.causes(delay).into_iter().map(line).collect();
        }
        for (index, row) in report.ranking.iter().enumerate() {
            value["ranking"][index]["cause"]["text"] = words.cause(&row.cause, &row.who).into();
        }
        if let Some(row) = &report.main_cause {
            value["main_cause"]["cause"]["text"] = words.cause(&row.cause, &row.who).into();
        }
        for (index, pattern) in report.patterns.iter().enumerate() {
            value["patterns"][index]["text"] = words.pattern(&report, pattern).into();
        }
        value
    }

    /// The profile's totals, and its frames in the order of [`profile::Tree::nodes`].
    pub fn profile(&self, symbols: &Symbols) -> Value {
        let profile = profile::profile(self.trace, &self.selector(), Options::default(), symbols);
        let (tree, least) = (profile.tree(), profile.total / FINEST_FRAME);
        let frame = |node: &profile::Node| {
            let function = tree.function(node);
            json!({
                "name": function.name, "kind": function.kind,
                "depth": node.depth, "own": node.own, "total": node.total,
            })
        };
        let mut value = json!(profile);
        value["frames"] = tree.nodes.iter().filter(|node| node.total >= least).map(frame).collect();
        value
    }
}
