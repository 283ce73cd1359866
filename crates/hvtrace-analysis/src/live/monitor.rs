//! Cuts a live recording into frames, each the summary of the time since the one before.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hvtrace_engine::{Delay, DelayKind, Follower, Machine, TaskId};
use hvtrace_model::{Entry, Origin, Selector, Tally, Ticks, Totals, Trace, Window};
use serde::Serialize;

use super::{Delays, new_follower};
use crate::summary::{Report, Sums};
use crate::{Distribution, Histogram, Who};

/// One stretch of a recording.
#[derive(Clone, Debug, Serialize)]
pub struct Frame {
    /// An exit that is open at the frame's end counts in it, with its time so far.
    #[serde(flatten)]
    pub summary: Report,
    /// The delays that ended in it, however long before they began, and the sleeps that still hold
    /// a task back; longest first.
    pub latencies: Vec<Latency>,
}

/// One task's delays of one kind.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Latency {
    pub kind: DelayKind,
    #[serde(flatten)]
    pub who: Who,
    #[serde(flatten)]
    pub time: Distribution,
}

#[derive(Default)]
struct Latencies(BTreeMap<(TaskId, DelayKind), Histogram>);

impl Latencies {
    fn add(&mut self, machine: &Machine, delay: &Delay) {
        let is_hosts_io =
            delay.kind == DelayKind::IoLatency && !machine.always_counts(delay.task, delay.kind);
        if !machine.may_be_rest(delay) && !is_hosts_io {
            self.0.entry((delay.task, delay.kind)).or_default().record(delay.duration.ticks());
        }
    }

    fn rows(self, machine: &Machine) -> Vec<Latency> {
        let shown = self.0.into_iter().filter(|&((task, _), _)| !machine.is_idle(task));
        let rows = shown.map(|((task, kind), all)| Latency {
            kind,
            who: Who::of(machine, Some(task)),
            time: all.distribution(),
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|latency| Reverse(latency.time.max));
        rows
    }
}

/// Takes entries in time order, and gives a [`Frame`] whenever asked.
pub struct Monitor {
    follower: Follower,
    observers: (Sums, Delays),
    latencies: Latencies,
    totals: Totals,
    /// The frame's first moment; `None` before the first entry.
    start: Option<Ticks>,
    latest: Ticks,
}

fn from(start: Option<Ticks>) -> Selector {
    Selector { window: Window { from: start, until: None }, ..Selector::default() }
}

impl Default for Monitor {
    fn default() -> Self {
        Self {
            follower: new_follower(),
            observers: (Sums::new(&Trace::growing(""), &from(None)), Delays::default()),
            latencies: Latencies::default(),
            totals: Totals::default(),
            start: None,
            latest: 0,
        }
    }
}

impl Monitor {
    /// Takes in new sources and tracks.
    pub fn reshape(&mut self, trace: &Trace) {
        self.follower.grow(trace);
        let narrower = self.restart_sums(trace);
        self.observers.0.merge(&narrower);
        self.totals.tracks.resize(trace.tracks().len(), Tally::default());
    }

    /// Takes the next entry.
    #[inline]
    pub fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>) {
        self.totals.count(origin, entry);
        self.latest = self.latest.max(entry.time());
        if self.start.is_none() {
            self.start = Some(entry.time());
            self.restart_sums(trace);
        }
        self.follower.follow(origin, entry, &mut self.observers);
        let (_, Delays(ended)) = &mut self.observers;
        for delay in ended.drain(..) {
            self.latencies.add(self.follower.machine(), &delay);
        }
    }

    /// Ends the frame; `None` before the first entry.
    pub fn frame(&mut self, trace: &Trace) -> Option<Frame> {
        let selector = from(Some(self.start?));
        // The frame takes in its last tick, so that what begins then is not counted again.
        let end = self.latest.saturating_add(1);
        self.start = Some(end);
        let mut machine = self.follower.machine().clone();
        let mut observers = (self.restart_sums(trace), Delays::default());
        machine.finish(end, &mut observers);
        let (sums, Delays(open)) = observers;

        let mut latencies = std::mem::take(&mut self.latencies);
        for delay in open.iter().filter(|delay| is_still_asleep(delay)) {
            latencies.add(&machine, delay);
        }
        let totals = std::mem::replace(&mut self.totals, Totals::zero(trace));
        let summary = Report::new(trace, &selector, &machine, &totals, &sums);
        // Nothing is kept under a task's id from one frame to the next.
        self.follower.retire();
        Some(Frame { summary, latencies: latencies.rows(&machine) })
    }

    /// Returns the sums so far.
    fn restart_sums(&mut self, trace: &Trace) -> Sums {
        std::mem::replace(&mut self.observers.0, Sums::new(trace, &from(self.start)))
    }
}

/// A paused or stuck VM logs nothing, and must not vanish from the frames for that.
fn is_still_asleep(delay: &Delay) -> bool {
    !delay.finished
        && matches!(
            delay.kind,
            DelayKind::Paused
                | DelayKind::BlockedInHost
                | DelayKind::PageWait
                | DelayKind::IoLatency
        )
}
