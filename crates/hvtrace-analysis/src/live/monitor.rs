//! Cuts a live recording into frames, each the summary of the time since the one before.

use std::collections::BTreeMap;

use hvtrace_model::{
    Activity, Entry, Origin, Selector, Tally, TaskKind, Ticks, Totals, Trace, Window,
};
use serde::Serialize;

use super::{Follower, new_follower, restart_if_full};
use crate::summary::{Report, Sums};
use crate::why::Who;
use crate::{DelayKind, Delays, Distribution, Histogram, Machine, Observer};
use hvtrace_engine::{Call, Exit, Irq, StateSpan, Stretch, SwitchStep, TaskId, Virq};

/// One stretch of a recording.
#[derive(Clone, Debug, Serialize)]
pub struct Frame {
    /// An exit that is open at the frame's end counts in it, with its time so far.
    #[serde(flatten)]
    pub summary: Report,
    /// The delays that ended in it, however long before they began; longest first.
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

struct Counters {
    sums: Sums,
    delays: Delays,
    latencies: BTreeMap<(TaskId, DelayKind), Histogram>,
}

/// Takes entries in time order, and gives a [`Frame`] whenever asked.
pub struct Monitor {
    follower: Follower,
    counters: Counters,
    totals: Totals,
    /// The frame's first and latest moments.
    span: Option<(Ticks, Ticks)>,
}

fn from(start: Option<Ticks>) -> Selector {
    Selector { window: Window { from: start, until: None }, ..Selector::default() }
}

impl Default for Monitor {
    fn default() -> Self {
        let nothing = Trace::growing("");
        let (sums, delays) = (Sums::new(&nothing, &from(None)), Delays::new(&nothing));
        let counters = Counters { sums, delays, latencies: BTreeMap::new() };
        Self { follower: new_follower(), counters, totals: Totals::default(), span: None }
    }
}

impl Monitor {
    /// Takes in new sources and tracks.
    pub fn reshape(&mut self, trace: &Trace) {
        self.follower.grow(trace);
        self.counters.delays.reshape(trace);
        let mut wider = Sums::new(trace, &from(self.span.map(|span| span.0)));
        wider.merge(&self.counters.sums);
        self.counters.sums = wider;
        self.totals.tracks.resize(trace.tracks().len(), Tally::default());
    }

    /// Takes the next entry.
    #[inline]
    pub fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>) {
        self.totals.count(origin, entry);
        match &mut self.span {
            Some((_, latest)) => *latest = entry.time().max(*latest),
            None => {
                self.span = Some((entry.time(), entry.time()));
                self.counters.sums = Sums::new(trace, &from(Some(entry.time())));
            }
        }
        self.follower.follow(origin, entry, &mut self.counters);
    }

    /// Ends the frame; `None` before the first entry.
    pub fn frame(&mut self, trace: &Trace) -> Option<Frame> {
        // The frame takes in its last tick, so that what begins then is not counted again.
        let (start, latest) = self.span?;
        let end = latest.saturating_add(1);
        self.span = Some((end, latest));
        let mut sums =
            std::mem::replace(&mut self.counters.sums, Sums::new(trace, &from(Some(end))));
        let mut machine = self.follower.machine().clone();
        machine.finish(end, &mut sums);
        let fresh = Totals::zero(trace);
        let summary = Report::new(
            trace,
            &from(Some(start)),
            &machine,
            &std::mem::replace(&mut self.totals, fresh),
            &sums,
        );

        let all = std::mem::take(&mut self.counters.latencies).into_iter();
        let shown = all
            .filter(|((task, _), _)| machine.task(machine.resolve(*task)).kind != TaskKind::Idle);
        let mut latencies: Vec<_> = shown
            .map(|((task, kind), all)| Latency {
                kind,
                who: Who::of(&machine, Some(task)),
                time: all.distribution(),
            })
            .collect();
        latencies.sort_by_key(|latency| std::cmp::Reverse(latency.time.max));
        if restart_if_full(&mut self.follower, trace) {
            self.counters.delays = Delays::new(trace);
        }
        Some(Frame { summary, latencies })
    }
}

impl Observer for Counters {
    fn stretch(&mut self, stretch: &Stretch) {
        self.sums.stretch(stretch);
    }

    fn state(&mut self, span: &StateSpan) {
        self.sums.state(span);
        self.delays.state(span);
    }

    fn exit(&mut self, task: TaskId, exit: &Exit) {
        self.sums.exit(task, exit);
        self.delays.exit(task, exit);
    }

    fn call(&mut self, call: &Call) {
        self.sums.call(call);
    }

    fn irq(&mut self, irq: &Irq) {
        self.sums.irq(irq);
    }

    fn virq(&mut self, virq: &Virq) {
        self.sums.virq(virq);
        self.delays.virq(virq);
    }

    fn switch(&mut self, lane: usize, time: Ticks, step: SwitchStep) {
        self.sums.switch(lane, time, step);
    }

    fn activity(&mut self, machine: &Machine, origin: &Origin, time: Ticks, activity: &Activity) {
        self.delays.activity(machine, origin, time, activity);
        for delay in self.delays.drain() {
            self.latencies.entry((delay.task, delay.kind)).or_default().record(delay.duration);
        }
    }
}
