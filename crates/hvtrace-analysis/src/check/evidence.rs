//! Gathers what each rule needs, in one pass. Tasks are chosen at the end, when all names are known.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use hvtrace_engine::{
    CodeId, Delay, DelayKind, Duration, Fact, Grounds, Machine, Moment, Observer, Period, Proviso,
    TaskId,
};
use hvtrace_model::{Activity, ConditionKind, Selector};

use super::requirement::Relation;
use crate::Histogram;

/// Offending moments that are kept for each rule.
pub(super) const MOMENTS: usize = 5;

/// Some delays, measured against one rule.
#[derive(Clone, Debug, Default)]
pub(super) struct Seen {
    pub all: Histogram,
    /// Counted exactly, since the histogram's percentiles are rounded.
    pub over: u64,
    pub worst: Vec<Delay>,
    /// Those still under the limit when the trace ended.
    pub open: Vec<Delay>,
    pub longest_ended: Duration,
}

impl Seen {
    fn add(&mut self, delay: &Delay, breaks_limit: bool, is_open: bool) {
        self.all.record(delay.duration.ticks());
        if breaks_limit {
            self.over += 1;
            self.worst.push(*delay);
            self.keep_worst();
        } else if is_open {
            self.open.push(*delay);
        }
        if !is_open {
            self.longest_ended = self.longest_ended.max(delay.duration);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.all.merge(&other.all);
        self.over += other.over;
        self.worst.extend(&other.worst);
        self.keep_worst();
        self.open.extend(&other.open);
        self.longest_ended = self.longest_ended.max(other.longest_ended);
    }

    fn keep_worst(&mut self) {
        self.worst.sort_by_key(|delay| (Reverse(delay.duration), delay.period.start));
        self.worst.truncate(MOMENTS);
    }
}

/// What one rule looks for, and what it has seen.
#[derive(Clone, Debug)]
pub(super) struct Watch {
    pub kind: Option<DelayKind>,
    /// The limit on one delay, where the rule has one.
    pub limit: Option<(Relation, Duration)>,
    pub lanes: Vec<bool>,
    pub seen: BTreeMap<(TaskId, Option<CodeId>, Option<Proviso>), Seen>,
}

/// A sort of delay that the trace has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sort {
    pub kind: DelayKind,
    pub task: TaskId,
    pub lane: Option<usize>,
    pub code: Option<CodeId>,
}

/// Indexed by `Usage` or by `RunState`. Both have unknown time last.
pub(super) type Times = [Duration; 5];

pub(super) struct Evidence {
    window: Period,
    pub watches: Vec<Watch>,
    /// Each sort of delay in the window, whether or not a rule is about it.
    pub sorts: HashSet<Sort>,
    /// By lane and its holder.
    pub usage: HashMap<(usize, Option<TaskId>), Times>,
    /// By task and its lane.
    pub states: HashMap<(TaskId, Option<usize>), Times>,
    pub conditions: HashMap<(TaskId, ConditionKind, Grounds), Duration>,
    open_gaps: u32,
    /// Whether events were lost or masked inside the window.
    pub has_gap: bool,
    /// The delays that the last activity left open may be cut short by the end of the trace.
    unfinished: Vec<Delay>,
}

impl Evidence {
    pub fn new(selector: &Selector, watches: Vec<Watch>) -> Self {
        Self {
            window: selector.window.into(),
            watches,
            sorts: HashSet::default(),
            usage: HashMap::default(),
            states: HashMap::default(),
            conditions: HashMap::default(),
            open_gaps: 0,
            has_gap: false,
            unfinished: Vec::new(),
        }
    }

    /// Takes the delays that the end of the trace cut short.
    pub fn finish(&mut self, machine: &Machine) {
        self.note_open_gap(machine.now());
        for delay in std::mem::take(&mut self.unfinished) {
            let is_open = delay.period.end == machine.now() && !machine.task(delay.task).ended;
            self.measure(&delay, is_open);
        }
    }

    fn time_in_window(&self, period: Period) -> Duration {
        period.within(self.window).length()
    }

    fn note_open_gap(&mut self, now: Moment) {
        self.has_gap |= self.open_gaps > 0 && now >= self.window.start;
    }

    fn take_activity(&mut self, now: Moment, activity: &Activity) {
        while let Some(delay) = self.unfinished.pop() {
            self.measure(&delay, false);
        }
        if matches!(activity, Activity::GapBegin) && now < self.window.end {
            self.open_gaps += 1;
        }
        self.note_open_gap(now);
        if matches!(activity, Activity::GapEnd) {
            self.open_gaps = self.open_gaps.saturating_sub(1);
        }
    }

    /// Takes a delay whole, if any part of it is in the window.
    fn measure(&mut self, delay: &Delay, is_open: bool) {
        let Delay { kind, task, lane, code, proviso, period, duration, .. } = *delay;
        if !period.touches(self.window) {
            return;
        }
        self.sorts.insert(Sort { kind, task, lane, code });
        for watch in &mut self.watches {
            let is_watched = watch.kind.is_some_and(|kind| kind.includes(delay));
            if is_watched && lane.is_none_or(|lane| watch.lanes[lane]) {
                let breaks_limit =
                    watch.limit.is_some_and(|(relation, limit)| !relation.holds(duration, limit));
                watch.seen.entry((task, code, proviso)).or_default().add(
                    delay,
                    breaks_limit,
                    is_open,
                );
            }
        }
    }
}

impl Observer for Evidence {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(stretch) => {
                let time = self.time_in_window(stretch.period);
                self.usage.entry((stretch.lane, stretch.task)).or_default()
                    [stretch.usage as usize] += time;
            }
            Fact::State(span) if span.period.touches(self.window) => {
                let time = self.time_in_window(span.period);
                self.states.entry((span.task, span.lane)).or_default()[span.state as usize] += time;
            }
            Fact::Condition(span) => {
                let time = self.time_in_window(span.period);
                *self.conditions.entry((span.task, span.kind, span.grounds)).or_default() += time;
            }
            Fact::Activity(machine, _, activity) => self.take_activity(machine.now(), activity),
            Fact::Delay(_, delay) if delay.finished => self.measure(delay, false),
            Fact::Delay(_, delay) => self.unfinished.push(*delay),
            _ => {}
        }
    }

    #[inline(always)]
    fn wants_delays(&self) -> bool {
        true
    }
}
