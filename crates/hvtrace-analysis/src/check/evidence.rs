//! Gathers what each rule needs, in one pass. Tasks are chosen at the end, when all names are known.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use hvtrace_model::{Activity, Origin, RunState, Selector, Ticks, Trace};

use super::requirement::{Measure, Relation};
use crate::{Delay, DelayKind, Delays, Histogram, Machine, Observer};
use hvtrace_engine::{CodeId, Exit, StateSpan, Stretch, TaskId, Usage, Virq};

/// Offending moments that are kept for each rule.
pub(super) const MOMENTS: usize = 5;

/// The delays of one task and code, measured against one rule.
#[derive(Clone, Debug, Default)]
pub(super) struct Seen {
    pub all: Histogram,
    /// Counted exactly, since the histogram's percentiles are rounded.
    pub over: u64,
    pub worst: Vec<Delay>,
    /// Those still under the limit when the trace ended, and the longest that did end.
    pub open: Vec<Delay>,
    pub longest_ended: Ticks,
}

impl Seen {
    pub fn keep_worst(&mut self) {
        self.worst.sort_by_key(|delay| (Reverse(delay.duration), delay.start));
        self.worst.truncate(MOMENTS);
    }
}

#[derive(Clone, Debug)]
pub(super) struct Watch {
    pub kind: Option<DelayKind>,
    /// The limit on one delay, where the rule has one.
    pub limit: Option<(Relation, Ticks)>,
    pub lanes: Vec<bool>,
    pub seen: BTreeMap<(TaskId, Option<CodeId>), Seen>,
}

impl Measure {
    pub(super) fn is_of_no_task(self) -> bool {
        matches!(self, Self::Lost(_) | Self::CpuShare(Usage::Idle, _))
    }

    pub(super) fn delay_kind(self) -> Option<DelayKind> {
        match self {
            Self::Percentile(kind, ..)
            | Self::Mean(kind, _)
            | Self::Count(kind, _)
            | Self::Rate(kind, _) => Some(kind),
            Self::StateShare(..) | Self::CpuShare(..) | Self::Lost(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sort {
    pub kind: DelayKind,
    pub task: TaskId,
    pub lane: Option<usize>,
    pub code: Option<CodeId>,
}

pub(super) struct Evidence {
    pub window: Range<Ticks>,
    pub delays: Delays,
    pub watches: Vec<Watch>,
    /// Each sort of delay in the window, whether or not a rule is about it.
    pub sorts: HashSet<Sort>,
    /// For each lane and its holder by `Usage`, and for each task and its lane by `RunState`.
    pub usage: HashMap<(usize, Option<TaskId>), [Ticks; 5]>,
    pub states: HashMap<(TaskId, Option<usize>), [Ticks; RunState::ALL.len()]>,
    open_gaps: u32,
    /// Whether events were lost or masked inside the window.
    pub has_gap: bool,
}

impl Evidence {
    pub fn new(trace: &Trace, selector: &Selector, watches: Vec<Watch>) -> Self {
        Self {
            window: selector.window.clip(0..Ticks::MAX),
            delays: Delays::new(trace),
            watches,
            sorts: HashSet::default(),
            usage: HashMap::default(),
            states: HashMap::default(),
            open_gaps: 0,
            has_gap: false,
        }
    }

    fn overlap(&self, start: Ticks, end: Ticks) -> Ticks {
        end.min(self.window.end).saturating_sub(start.max(self.window.start))
    }

    /// Takes the delays that the end of the trace cut short.
    pub fn finish(&mut self, machine: &Machine) {
        self.delays.finish(machine);
        self.settle(machine.now(), true);
    }

    /// Takes the delays that have ended, whole if any part is in the window, and notes an open gap.
    fn settle(&mut self, now: Ticks, is_end: bool) {
        self.has_gap |= self.open_gaps > 0 && now >= self.window.start;
        while let Some(delay @ Delay { kind, task, lane, code, .. }) = self.delays.pop() {
            if !self.window.contains(&delay.start) && self.overlap(delay.start, delay.end) == 0 {
                continue;
            }
            self.sorts.insert(Sort { kind, task, lane, code });
            let is_open = is_end && !delay.finished;
            let applies = |watch: &&mut Watch| {
                watch.kind == Some(delay.kind) && delay.lane.is_none_or(|lane| watch.lanes[lane])
            };
            for watch in self.watches.iter_mut().filter(applies) {
                let seen = watch.seen.entry((delay.task, delay.code)).or_default();
                seen.all.record(delay.duration);
                if watch
                    .limit
                    .is_some_and(|(relation, limit)| !relation.holds(delay.duration, limit))
                {
                    seen.over += 1;
                    seen.worst.push(delay);
                    seen.keep_worst();
                } else if is_open {
                    seen.open.push(delay);
                }
                if !is_open {
                    seen.longest_ended = seen.longest_ended.max(delay.duration);
                }
            }
        }
    }
}

impl AsMut<Delays> for Evidence {
    fn as_mut(&mut self) -> &mut Delays {
        &mut self.delays
    }
}

impl Observer for Evidence {
    fn stretch(&mut self, stretch: &Stretch) {
        let ticks = self.overlap(stretch.start, stretch.end);
        self.usage.entry((stretch.lane, stretch.task)).or_default()[stretch.usage as usize] +=
            ticks;
    }

    fn state(&mut self, span: &StateSpan) {
        let ticks = self.overlap(span.start, span.end);
        self.states.entry((span.task, span.lane)).or_default()[span.state as usize] += ticks;
        self.delays.state(span);
    }

    fn exit(&mut self, task: TaskId, exit: &Exit) {
        self.delays.exit(task, exit);
    }

    fn virq(&mut self, virq: &Virq) {
        self.delays.virq(virq);
    }

    fn activity(&mut self, machine: &Machine, origin: &Origin, time: Ticks, activity: &Activity) {
        self.delays.activity(machine, origin, time, activity);
        self.open_gaps += u32::from(*activity == Activity::GapBegin && time < self.window.end);
        self.settle(time, false);
        if *activity == Activity::GapEnd {
            self.open_gaps = self.open_gaps.saturating_sub(1);
        }
    }
}
