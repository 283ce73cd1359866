//! The filters that every reading command shares.
//!
//! A [`Filter`] is what the user wrote. Resolved against a trace it is a [`Selector`], whose parts
//! stand alone: an analysis builds its state from every event and uses them to pick its results.

mod condition;
mod cpus;
mod events;
mod glob;
mod time;
mod vms;

#[cfg(test)]
mod tests;

pub use condition::Condition;
pub use cpus::CpuSet;
pub use events::{EventPattern, EventSelector, EventTest};
pub use glob::{Glob, glob_matches};
pub use time::{Moment, Window};
pub use vms::VmSelector;

use crate::{Entry, Mark, Origin, Trace};

/// Why a filter cannot be read, or cannot apply to a trace. It says what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FilterError(String);

/// Filters as written. Every part has a `FromStr`; the default selects everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// The first moment selected.
    pub from: Option<Moment>,
    /// The first moment no longer selected.
    pub until: Option<Moment>,
    /// The CPUs selected.
    pub cpus: CpuSet,
    /// The VMs or processes selected.
    pub vms: VmSelector,
    /// The event types selected; all, if there is no pattern.
    pub events: Vec<EventPattern>,
    /// What an event's fields must satisfy.
    pub conditions: Vec<Condition>,
}

impl Filter {
    /// Turns times into ticks and checks names. What is valid but selects nothing, such as a CPU
    /// that the trace lacks, is noted in the trace's diagnostics.
    pub fn resolve(&self, trace: &Trace) -> Result<Selector, FilterError> {
        let lanes = trace.lanes();
        if !self.cpus.is_all() && !lanes.iter().any(|lane| self.cpus.contains(lane.cpu)) {
            trace.diagnostics.note("no_such_cpu", || {
                let present: CpuSet = lanes.iter().map(|lane| lane.cpu).collect();
                format!("--cpu {} selects nothing; the trace's CPUs are: {present}", self.cpus)
            });
        }
        Ok(Selector {
            events: EventSelector::new(trace, &self.events, &self.conditions)?,
            window: Window::new(trace, self.from, self.until)?,
            cpus: self.cpus.clone(),
            vms: self.vms.clone(),
        })
    }
}

/// A [`Filter`] for one trace. The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// `--from` and `--until`.
    pub window: Window,
    /// `--cpu`.
    pub cpus: CpuSet,
    /// `--vm`. Testing an event against it takes an analysis that knows who runs.
    pub vms: VmSelector,
    /// `--event` and `--where`.
    pub events: EventSelector,
}

impl Selector {
    /// Whether nothing is filtered out.
    pub fn is_all(&self) -> bool {
        self.window.is_all() && self.cpus.is_all() && self.vms.is_all() && self.events.is_all()
    }

    /// For each of [`Trace::lanes`], whether `--cpu` takes it.
    pub fn lanes(&self, trace: &Trace) -> Vec<bool> {
        trace.lanes().iter().map(|lane| self.cpus.contains(lane.cpu)).collect()
    }

    /// Applies every part but [`Selector::vms`]. A mark passes on its time and CPU alone, since
    /// what was lost might have been selected.
    #[inline]
    pub fn accepts(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>) -> bool {
        self.cpus.contains(origin.cpu)
            && match entry {
                Entry::Event(event) => {
                    self.window.contains(event.time)
                        && self.events.accepts(trace.sources(), origin.source, event)
                }
                // It says who logs the events that follow, which may be inside the window.
                Entry::Mark(_, Mark::Writer(_)) => true,
                Entry::Mark(time, _) => self.window.contains(*time),
            }
    }
}

/// `"; did you mean `a` or `b`?"` for the `known` names most like `wrong`; empty if none is.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let floor = if wrong.len() > 2 && name.contains(&wrong) { 0.85 } else { 0.0 };
        strsim::jaro_winkler(&wrong, &name).max(floor)
    };
    let mut close: Vec<_> = known.into_iter().map(|name| (likeness(name), name)).collect();
    close.retain(|&(score, _)| score >= 0.8);
    close.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    close.dedup();
    let names: Vec<_> = close.iter().take(3).map(|(_, name)| format!("`{name}`")).collect();
    if names.is_empty() { String::new() } else { format!("; did you mean {}?", names.join(" or ")) }
}
