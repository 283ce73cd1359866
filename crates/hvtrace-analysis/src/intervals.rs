//! The summary's main figures, for each interval of time.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use hvtrace_engine::{Exit, Fact, Moment, Observer, StateSpan, Stretch, TaskId, Usage};
use hvtrace_model::{RunState, Selector, TaskKind, Ticks, Trace};
use serde::{Serialize, Serializer};

use crate::summary::CpuTime;
use crate::who::lanes_of_hosts;

/// Each costs memory for every task that is active in it.
pub const MOST_INTERVALS: u64 = 100_000;

/// The most pairs of an interval and a task that is active in it.
const MOST_CELLS: usize = 3_000_000;

/// What tasks did in one interval. Things count in the interval where they begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Work {
    pub running: Ticks,
    pub runnable: Ticks,
    pub exits: u64,
    /// The hypervisor's time on those exits.
    pub exit_time: Ticks,
    pub calls: u64,
    pub wakeups: u64,
    pub worst_wake_latency: Ticks,
}

impl Work {
    fn add(&mut self, other: &Self) {
        for (sum, more) in [
            (&mut self.running, other.running),
            (&mut self.runnable, other.runnable),
            (&mut self.exits, other.exits),
            (&mut self.exit_time, other.exit_time),
            (&mut self.calls, other.calls),
            (&mut self.wakeups, other.wakeups),
        ] {
            *sum = sum.saturating_add(more);
        }
        self.worst_wake_latency = self.worst_wake_latency.max(other.worst_wake_latency);
    }
}

/// One interval. Only the last may be shorter than the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Interval {
    pub start: Ticks,
    pub duration: Ticks,
    /// Of all chosen CPUs together.
    #[serde(flatten)]
    pub time: CpuTime,
    pub interrupts: u64,
    /// Of all chosen tasks together.
    #[serde(flatten)]
    pub work: Work,
    /// By VM or process id.
    #[serde(serialize_with = "rows")]
    pub vms: BTreeMap<u32, Work>,
}

/// A list with a `vm` in each row, as `vms` is in every other report.
fn rows<S: Serializer>(vms: &BTreeMap<u32, Work>, output: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Row {
        vm: u32,
        #[serde(flatten)]
        work: Work,
    }
    output.collect_seq(vms.iter().map(|(&vm, &work)| Row { vm, work }))
}

/// See the [module](self).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Report {
    pub hz: Option<u64>,
    /// The time of the trace's first event.
    pub first: Ticks,
    pub intervals: Vec<Interval>,
}

/// The trace is too long for intervals this short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "that makes more than {MOST_INTERVALS} intervals, or too many for this many tasks: choose longer ones, or a part with --from and --until"
)]
pub struct TooManyIntervals;

struct Bins {
    span: Range<Ticks>,
    every: Ticks,
    lanes: Vec<bool>,
    host_lanes: Vec<bool>,
    intervals: Vec<Interval>,
    work: HashMap<(usize, TaskId), Work>,
}

impl Bins {
    /// The interval of a moment. The very last one belongs to the last interval.
    #[inline]
    fn at(&self, lane: Option<usize>, time: Moment) -> Option<usize> {
        let time = time.ticks();
        let wanted = self.span.contains(&time) && lane.is_none_or(|lane| self.lanes[lane]);
        (wanted && self.work.len() <= MOST_CELLS).then(|| {
            (((time - self.span.start) / self.every) as usize).min(self.intervals.len() - 1)
        })
    }

    /// Calls `add` with each interval that a span touches, and its ticks there.
    fn spread(
        &mut self,
        lane: Option<usize>,
        span: Range<Ticks>,
        add: impl Fn(&mut Self, usize, Ticks),
    ) {
        let mut start = span.start.max(self.span.start);
        while let Some(index) = self.at(lane, Moment::at(start)) {
            let end = span.end.min(self.intervals[index].start + self.intervals[index].duration);
            if end <= start {
                break;
            }
            add(self, index, end - start);
            start = end;
        }
    }

    fn work(&mut self, index: usize, task: TaskId) -> &mut Work {
        self.work.entry((index, task)).or_default()
    }

    fn add_stretch(&mut self, stretch: &Stretch) {
        self.spread(Some(stretch.lane), stretch.period.ticks(), |bins, index, ticks| {
            let time = &mut bins.intervals[index].time;
            let sum = match stretch.usage {
                Usage::Guest => &mut time.guest,
                Usage::Hypervisor => &mut time.hypervisor,
                Usage::Host => &mut time.host,
                Usage::Idle => &mut time.idle,
                Usage::Unknown => &mut time.unknown,
            };
            *sum = sum.saturating_add(ticks);
        });
    }

    fn add_span(&mut self, span: &StateSpan) {
        if matches!(span.state, RunState::Running | RunState::Runnable) {
            self.spread(span.lane, span.period.ticks(), |bins, index, ticks| {
                let work = bins.work(index, span.task);
                match span.state {
                    RunState::Running => work.running += ticks,
                    _ => work.runnable += ticks,
                }
            });
        }
        if let Some(index) =
            self.at(span.lane, span.period.start).filter(|_| span.is_wake_latency())
        {
            let worst_wake_latency = span.period.length().ticks();
            self.work(index, span.task).add(&Work {
                wakeups: 1,
                worst_wake_latency,
                ..Work::default()
            });
        }
    }

    fn add_exit(&mut self, task: TaskId, exit: &Exit) {
        if let Some(index) = self.at(Some(exit.lane), exit.period.start) {
            self.work(index, task).add(&Work {
                exits: 1,
                exit_time: exit.handling.ticks(),
                ..Work::default()
            });
        }
    }
}

impl Observer for Bins {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(stretch) if self.host_lanes[stretch.lane] => self.add_stretch(stretch),
            Fact::State(span) => self.add_span(span),
            Fact::Exit(task, exit) if exit.selected => self.add_exit(task, exit),
            Fact::Call(call) if call.selected => {
                if let Some(index) = self.at(Some(call.lane), call.start) {
                    self.work(index, call.task).calls += 1;
                }
            }
            Fact::Irq(irq) if irq.selected && self.host_lanes[irq.lane] => {
                if let Some(index) = self.at(Some(irq.lane), irq.start) {
                    self.intervals[index].interrupts += 1;
                }
            }
            _ => {}
        }
    }

    fn needs_time_order(&self) -> bool {
        false
    }
}

/// Without `every`, there are 20 intervals. They need the trace's length, so one that has no
/// checkpoints is read twice.
pub fn intervals(
    trace: &Trace,
    selector: &Selector,
    every: Option<Ticks>,
) -> Result<Report, TooManyIntervals> {
    let first = trace.first_time().unwrap_or(0);
    let last = hvtrace_engine::totals(trace).last().unwrap_or(first);
    let span = selector.window.clip(first..last);
    let every = every.unwrap_or((span.end - span.start).div_ceil(20)).max(1);
    let count = (span.end - span.start).div_ceil(every).max(1);
    if count > MOST_INTERVALS {
        return Err(TooManyIntervals);
    }
    let interval = |start: Ticks| Interval {
        start,
        duration: every.min(span.end - start),
        ..Interval::default()
    };
    let mut bins = Bins {
        span: span.start..span.end.saturating_add(u64::from(selector.window.contains(span.end))),
        every,
        lanes: selector.lanes(trace),
        host_lanes: lanes_of_hosts(trace, selector),
        intervals: (0..count).map(|index| interval(span.start + index * every)).collect(),
        work: HashMap::default(),
    };
    let machine = hvtrace_engine::replay_window(trace, selector, &mut bins);
    if bins.work.len() > MOST_CELLS {
        return Err(TooManyIntervals);
    }
    hvtrace_engine::note_unmatched_vms(trace, &selector.vms, &machine);
    for (&(index, task), work) in &bins.work {
        let task = machine.resolve(task);
        if machine.task(task).kind != TaskKind::Idle && machine.is_in(task, &selector.vms) {
            let interval = &mut bins.intervals[index];
            interval.work.add(work);
            // A process in a guest may have the id of one on the host.
            let is_on_host = machine.system_of(task).host().is_none();
            if let Some(group) = machine.group(task).filter(|_| is_on_host) {
                interval.vms.entry(group.id).or_default().add(work);
            }
        }
    }
    Ok(Report { hz: trace.clock.hz, first, intervals: bins.intervals })
}
