//! The recent past of every CPU and task, in bounded memory.

use std::cell::Cell;
use std::collections::VecDeque;

use foldhash::HashMap;
use hvtrace_engine::warming::{Upcoming, WarmingStep, warm, warm_back};
use hvtrace_engine::{
    ConditionSpan, DeepIdle, Irq, Machine, Moment, PerTask, Period, RoundTrip, StateSpan, Stretch,
    TaskId,
};
use hvtrace_model::ConditionKind;

use super::cause::{Cause, Holds, MemoryWait, Renumbering};
use super::layer::Layer;

/// Segments kept in each layer, over all lanes; and old spans, over all tasks.
const KEPT: usize = 1 << 18;
const LEAST_PER_LANE: usize = 4096;
const LEAST_SPANS_PER_TASK: usize = 128;
const MOST_SPANS_PER_TASK: usize = 16_384;
/// A task with this many spans gets room for [`LEAST_SPANS_PER_TASK`] at once. Thousands of queues that double
/// together would leave the heap full of holes.
const SPANS_BEFORE_RESERVING: usize = 16;
const CONDITIONS_PER_TASK: usize = 1024;

/// Each task that waits for a CPU reads all that happened there meanwhile, so a queue of thousands
/// would take quadratic time. Each segment in the question's period pays for this many readings, of
/// itself or any other.
const READS_PER_SEGMENT: u64 = 256;
const FREE_READS: u64 = 1 << 22;

/// One lane, from the finest account to the coarsest. The coarse one reaches furthest back.
#[derive(Clone, Debug, Default)]
pub(super) struct LaneHistory {
    pub irqs: Layer,
    /// The work done for the holder: exits, the VMM, halt polling.
    pub services: Layer,
    pub holders: Layer,
    pub deep_idle: Layer,
}

/// What held one task back.
#[derive(Clone, Debug, Default)]
pub(super) struct Conditions {
    /// When it was throttled or paused.
    pub holds: Layer,
    pub reclaim: Layer,
    pub disk: Layer,
}

#[derive(Clone, Debug)]
pub(super) struct History {
    lanes: Vec<LaneHistory>,
    per_lane: usize,
    spans: PerTask<VecDeque<StateSpan>>,
    /// Few tasks have any.
    conditions: HashMap<TaskId, Conditions>,
    holds: Holds,
    has_timed_irqs: bool,
    start_of_recent_past: Moment,
    task_count: usize,
    /// A task with fewer spans than this keeps those from before the recent past too.
    old_spans_per_task: usize,
    asked_about: Period,
    reads_left: Cell<u64>,
    has_refused: Cell<bool>,
}

impl History {
    pub fn new(lanes: usize, asked_about: Period) -> Self {
        Self {
            lanes: vec![LaneHistory::default(); lanes],
            per_lane: (KEPT / lanes.max(1)).max(LEAST_PER_LANE),
            spans: PerTask::default(),
            conditions: HashMap::default(),
            holds: Holds::default(),
            has_timed_irqs: false,
            start_of_recent_past: Moment::default(),
            task_count: 0,
            old_spans_per_task: KEPT,
            asked_about,
            reads_left: Cell::new(FREE_READS),
            has_refused: Cell::new(false),
        }
    }

    #[inline]
    pub fn lane(&self, lane: usize) -> &LaneHistory {
        &self.lanes[lane]
    }

    #[inline]
    pub fn conditions(&self, task: TaskId) -> Option<&Conditions> {
        if self.conditions.is_empty() { None } else { self.conditions.get(&task) }
    }

    pub fn holds(&self) -> &Holds {
        &self.holds
    }

    pub fn has_timed_irqs(&self) -> bool {
        self.has_timed_irqs
    }

    /// The closed spans of a task that touch `period`, earliest first.
    pub fn spans(
        &self,
        task: TaskId,
        period: Period,
    ) -> impl DoubleEndedIterator<Item = &StateSpan> {
        self.spans.get(task).into_iter().flat_map(move |spans| {
            let first = spans.partition_point(|span| span.period.end <= period.start);
            let end = spans.partition_point(|span| span.period.start < period.end);
            spans.range(first..end.max(first))
        })
    }

    /// Takes one reading of a segment, if any is left.
    #[inline]
    pub fn may_read(&self) -> bool {
        let left = self.reads_left.get();
        if left == 0 {
            self.has_refused.set(true);
        }
        self.reads_left.set(left.saturating_sub(1));
        left > 0
    }

    /// Only the question's period pays, so that it makes no difference where a pass began.
    #[inline]
    fn pay_for_reads(&mut self, segment: Period) {
        if segment.end >= self.asked_about.start && segment.start < self.asked_about.end {
            *self.reads_left.get_mut() += READS_PER_SEGMENT;
        }
    }

    pub fn has_refused(&self) -> bool {
        self.has_refused.get()
    }

    #[inline]
    pub fn warm(&self, Upcoming { task, lane, step, .. }: Upcoming) {
        /// About as many exits as a vCPU makes before it leaves its CPU, and holders in a wait.
        const FEW: usize = 10;
        let lane = lane.map(|lane| &self.lanes[lane]);
        match step {
            WarmingStep::Entries => {
                self.spans.warm(task);
                lane.into_iter().for_each(warm);
            }
            WarmingStep::Lists => {
                self.spans.get(task).into_iter().for_each(|spans| warm_back(spans, 1, 2));
                if let Some(lane) = lane {
                    lane.services.warm(1, FEW);
                    lane.holders.warm(FEW, 1);
                }
            }
            WarmingStep::InnerLists => {}
        }
    }

    #[inline]
    pub fn add_stretch(&mut self, stretch: &Stretch) {
        self.pay_for_reads(stretch.period);
        let lane = &mut self.lanes[stretch.lane];
        lane.holders.push(stretch.period, Cause::holder(stretch), self.per_lane);
        if let Some(cause) = Cause::service(stretch) {
            lane.services.push(stretch.period, cause, self.per_lane);
        }
    }

    /// As [`History::add_stretch`], for both of its stretches.
    #[inline(always)]
    pub fn add_round_trip(&mut self, task: TaskId, &RoundTrip { entered, exit }: &RoundTrip) {
        self.pay_for_reads(entered.until(exit.period.start));
        self.pay_for_reads(exit.period);
        let lane = &mut self.lanes[exit.lane];
        lane.holders.push(entered.until(exit.period.end), Cause::Task(task), self.per_lane);
        lane.services.push(exit.period, Cause::Exit(task, exit.reason), self.per_lane);
    }

    /// A handler that lost its CPU on the way is left to the thread that ran it.
    pub fn add_irq(&mut self, irq: &Irq) {
        if irq.end.is_some() && !irq.was_preempted {
            self.has_timed_irqs |= !irq.period().is_empty();
            self.pay_for_reads(irq.period());
            self.lanes[irq.lane].irqs.push_beneath(
                irq.period(),
                Cause::Irq(irq.code),
                self.per_lane,
            );
        }
    }

    pub fn add_deep_idle(&mut self, idle: &DeepIdle) {
        /// Only the latest sleep of a CPU can have held up a wake-up.
        const KEPT_SLEEPS: usize = 16;
        self.lanes[idle.lane].deep_idle.push(idle.period, Cause::IdleExit(idle.state), KEPT_SLEEPS);
    }

    pub fn add_condition(&mut self, span: &ConditionSpan) {
        self.pay_for_reads(span.period);
        let ConditionSpan { task, kind, period, grounds } = *span;
        let conditions = self.conditions.entry(task).or_default();
        let (layer, cause) = match (kind, grounds.detail) {
            (ConditionKind::Throttled, _) => {
                (&mut conditions.holds, Cause::Throttled(task, self.holds.intern(task, grounds)))
            }
            (ConditionKind::Paused, _) => {
                (&mut conditions.holds, Cause::Paused(task, self.holds.intern(task, grounds)))
            }
            (ConditionKind::Reclaiming, how) => {
                (&mut conditions.reclaim, Cause::Memory(task, MemoryWait::Reclaim, how))
            }
            (ConditionKind::WaitingForDisk, Some(disk)) => {
                (&mut conditions.disk, Cause::Disk(disk))
            }
            // A task's span says that it slept for a page, and a CPU has a layer for its sleep.
            (
                ConditionKind::WaitingForDisk
                | ConditionKind::WaitingForPage
                | ConditionKind::DeepIdle,
                _,
            ) => return,
        };
        layer.push_beneath(period, cause, CONDITIONS_PER_TASK);
    }

    pub fn add_span(&mut self, span: &StateSpan) {
        if span.period.is_empty() {
            return;
        }
        let spans = self.spans.entry(span.task);
        let is_old = |span: &StateSpan| span.period.end < self.start_of_recent_past;
        while spans.len() >= MOST_SPANS_PER_TASK
            || (spans.len() >= self.old_spans_per_task && is_old(&spans[0]))
        {
            spans.pop_front();
        }
        if spans.len() == SPANS_BEFORE_RESERVING {
            spans.reserve_exact(LEAST_SPANS_PER_TASK - spans.len());
        }
        spans.push_back(*span);
    }

    /// Learns from the machine what may be forgotten, so that it makes no difference where a pass
    /// began.
    #[inline]
    pub fn follow(&mut self, machine: &Machine) {
        if machine.task_count() != self.task_count {
            self.task_count = machine.task_count();
            self.old_spans_per_task = (KEPT / self.task_count.max(1)).max(LEAST_SPANS_PER_TASK);
        }
        if machine.start_of_recent_past() != self.start_of_recent_past {
            self.start_of_recent_past = machine.start_of_recent_past();
            self.sweep();
        }
    }

    /// Forgets the tasks that have done nothing in the recent past: threads and VMs come and go.
    #[cold]
    fn sweep(&mut self) {
        let recent = self.start_of_recent_past.until(Period::ALWAYS.end);
        for spans in self.spans.values_mut() {
            if spans.back().is_some_and(|last| last.period.end < recent.start) {
                *spans = VecDeque::new();
            }
            // A task that was busy once must not keep that room for good.
            spans.shrink_to(LEAST_SPANS_PER_TASK.max(4 * spans.len()));
        }
        self.conditions.retain(|_, Conditions { holds, reclaim, disk }| {
            [holds, reclaim, disk].iter().any(|layer| layer.within(recent).next().is_some())
        });
    }

    /// Starts again with an equal share of the free readings. If no share runs out, neither would
    /// one pass over the whole trace.
    pub fn share_free_reads(&mut self, shares: usize) {
        self.reads_left.set(FREE_READS / shares as u64);
        self.has_refused.set(false);
    }

    /// Takes in what a report asks of the history of a later piece of the trace.
    pub fn append(&mut self, later: &Self) -> Renumbering {
        self.has_timed_irqs |= later.has_timed_irqs;
        *self.has_refused.get_mut() |= later.has_refused();
        self.holds.append(&later.holds)
    }
}
