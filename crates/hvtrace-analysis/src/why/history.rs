//! The recent past of every CPU and task, in bounded memory.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;

use hvtrace_model::Ticks;

use crate::Delay;
use hvtrace_engine::{CodeId, Irq, Phase, StateSpan, Stretch, TaskId, Usage};

/// Segments kept in each of the three layers, over all lanes; and spans, over all tasks.
const KEPT: usize = 1 << 18;
const LEAST_PER_LANE: usize = 4096;
const SPANS_PER_TASK: Range<usize> = 128..16_384;

/// Each task that waits for a CPU reads all that happened there meanwhile, so a queue of thousands
/// would take quadratic time. Each segment pays for this many readings, of itself or any other.
const READS_PER_SEGMENT: u64 = 256;
const FREE_READS: u64 = 1 << 22;

/// Where a piece of a delay went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Cause {
    /// This task ran.
    Task(TaskId),
    /// The hypervisor handled an exit of this task, for this reason.
    Exit(TaskId, Option<CodeId>),
    /// The VMM did.
    UserSpace(TaskId, Option<CodeId>),
    /// The handler of the device with this index did.
    Device(TaskId, u32),
    Polling(TaskId),
    Irq(CodeId),
    Switch,
    /// The CPU did nothing.
    Idle,
    /// This task slept, in this state or until this interrupt, and no task is known to have woken it.
    Asleep(TaskId, Option<CodeId>),
    Offline(TaskId),
    Unknown,
}

impl Cause {
    /// Who held the CPU in a stretch.
    #[inline]
    pub fn holder(stretch: &Stretch) -> Self {
        match (stretch.phase, stretch.task) {
            (Phase::Switching, _) => Self::Switch,
            (Phase::Unknown, _) | (_, None) => Self::Unknown,
            _ if stretch.usage == Usage::Idle => Self::Idle,
            (_, Some(task)) => Self::Task(task),
        }
    }

    /// What was done for the holder in a stretch, if it did not run its own code.
    #[inline]
    pub fn service(stretch: &Stretch) -> Option<Self> {
        match stretch.phase {
            Phase::Handling => Some(Self::Exit(stretch.task?, stretch.reason)),
            Phase::UserSpace => Some(Self::UserSpace(stretch.task?, stretch.reason)),
            Phase::Polling => Some(Self::Polling(stretch.task?)),
            _ => None,
        }
    }

    /// The task that it is about.
    pub fn task(self) -> Option<TaskId> {
        match self {
            Self::Task(task)
            | Self::Exit(task, _)
            | Self::UserSpace(task, _)
            | Self::Device(task, _)
            | Self::Polling(task)
            | Self::Asleep(task, _)
            | Self::Offline(task) => Some(task),
            Self::Irq(_) | Self::Switch | Self::Idle | Self::Unknown => None,
        }
    }

    /// The same cause, about another id of its task.
    pub fn with_task(mut self, change: impl FnOnce(TaskId) -> TaskId) -> Self {
        if let Self::Task(task)
        | Self::Exit(task, _)
        | Self::UserSpace(task, _)
        | Self::Device(task, _)
        | Self::Polling(task)
        | Self::Asleep(task, _)
        | Self::Offline(task) = &mut self
        {
            *task = change(*task);
        }
        self
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub start: Ticks,
    pub end: Ticks,
    pub cause: Cause,
}

/// Segments in time order that do not overlap, but may leave holes.
#[derive(Clone, Debug, Default)]
pub(super) struct Layer(VecDeque<Segment>);

impl Layer {
    #[inline]
    pub fn push(&mut self, segment: Segment, limit: usize) {
        match self.0.back_mut() {
            Some(last) if last.end == segment.start && last.cause == segment.cause => {
                last.end = segment.end
            }
            _ if segment.start >= segment.end => {}
            _ => {
                if self.0.len() >= limit {
                    self.0.pop_front();
                }
                self.0.push_back(segment);
            }
        }
    }

    /// The parts of segments that lie in `range`, latest first: ranges are recent, so searching
    /// from the end costs no more than visiting them.
    #[inline]
    pub fn within(&self, range: Range<Ticks>) -> impl Iterator<Item = Segment> {
        let later = self.0.back().is_some_and(|last| last.start >= range.end);
        let end =
            if later { self.0.partition_point(|it| it.start < range.end) } else { self.0.len() };
        let touching = self.0.range(..end).rev().take_while(move |it| it.end > range.start);
        touching.map(move |it| Segment {
            start: it.start.max(range.start),
            end: it.end.min(range.end),
            ..*it
        })
    }
}

/// One lane, from the finest account to the coarsest. The coarse one reaches furthest back.
#[derive(Clone, Debug, Default)]
pub(super) struct LaneHistory {
    pub irqs: Layer,
    pub services: Layer,
    pub holders: Layer,
}

#[derive(Clone, Debug)]
pub(super) struct History {
    pub lanes: Vec<LaneHistory>,
    spans: Vec<VecDeque<StateSpan>>,
    per_lane: usize,
    /// How many tasks have spans.
    tasks: usize,
    /// When the last sweep was, and how many spans have come since.
    swept: (Ticks, usize),
    /// The readings that have been paid for, and whether one was ever refused.
    reads: Cell<(u64, bool)>,
}

impl History {
    pub fn new(lanes: usize) -> Self {
        let per_lane = (KEPT / lanes.max(1)).max(LEAST_PER_LANE);
        Self {
            lanes: vec![LaneHistory::default(); lanes],
            spans: Vec::new(),
            per_lane,
            tasks: 0,
            swept: (0, 0),
            reads: Cell::new((FREE_READS, false)),
        }
    }

    /// Takes one reading of a segment, if any is left.
    #[inline]
    pub fn may_read(&self) -> bool {
        let (left, was_refused) = self.reads.get();
        self.reads.set((left.saturating_sub(1), was_refused || left == 0));
        left > 0
    }

    pub fn has_refused(&self) -> bool {
        self.reads.get().1
    }

    #[inline]
    pub fn add_stretch(&mut self, stretch: &Stretch) {
        let (lane, start, end) = (&mut self.lanes[stretch.lane], stretch.start, stretch.end);
        self.reads.get_mut().0 += READS_PER_SEGMENT;
        lane.holders.push(Segment { start, end, cause: Cause::holder(stretch) }, self.per_lane);
        if let Some(cause) = Cause::service(stretch) {
            lane.services.push(Segment { start, end, cause }, self.per_lane);
        }
    }

    /// Nested interrupts have ended first, so the outer one fills the holes between them.
    pub fn add_irq(&mut self, irq: &Irq) {
        let Some(end) = irq.end else { return };
        self.reads.get_mut().0 += READS_PER_SEGMENT;
        let (layer, cause) = (&mut self.lanes[irq.lane].irqs, Cause::Irq(irq.code));
        let inner = layer
            .0
            .iter()
            .rev()
            .take_while(|segment| segment.start >= irq.start)
            .take(1024)
            .count();
        let inner: Vec<_> = layer.0.drain(layer.0.len() - inner..).collect();
        let mut start = layer.0.back().map_or(irq.start, |last| last.end.max(irq.start));
        for nested in inner {
            layer.push(Segment { start, end: nested.start, cause }, self.per_lane);
            layer.push(nested, self.per_lane);
            start = nested.end;
        }
        layer.push(Segment { start, end, cause }, self.per_lane);
    }

    pub fn add_span(&mut self, span: &StateSpan) {
        if span.start == span.end {
            return;
        }
        if span.task.index() >= self.spans.len() {
            self.spans.resize_with(span.task.index() + 1, VecDeque::new);
        }
        self.swept.1 += 1;
        if self.swept.1 == KEPT / 2 {
            self.sweep(span.end);
        }
        let spans = &mut self.spans[span.task.index()];
        self.tasks += usize::from(spans.is_empty());
        let limit = (KEPT / self.tasks).clamp(SPANS_PER_TASK.start, SPANS_PER_TASK.end);
        spans.drain(..(spans.len() + 1).saturating_sub(limit));
        spans.push_back(*span);
    }

    /// Forgets the tasks that have done nothing since the last sweep: threads and VMs come and go.
    #[cold]
    fn sweep(&mut self, now: Ticks) {
        for spans in &mut self.spans {
            if spans.back().is_some_and(|last| last.end < self.swept.0) {
                *spans = VecDeque::new();
                self.tasks -= 1;
            }
        }
        self.swept = (now, 0);
    }

    /// The closed spans of a task that touch `range`, earliest first.
    pub fn spans(&self, task: TaskId, range: Range<Ticks>) -> impl Iterator<Item = &StateSpan> {
        let touching = self.spans.get(task.index()).map(|spans| {
            let first = spans.partition_point(|span| span.end <= range.start);
            spans.range(first..).take_while(move |span| span.start < range.end)
        });
        touching.into_iter().flatten()
    }

    /// The interrupt time within an exit that never left its CPU, or else within its last part.
    #[inline]
    pub fn interrupted(&self, lane: usize, exit: &Delay) -> Ticks {
        let irqs = self.lanes[lane].irqs.within(exit.end - exit.duration..exit.end);
        irqs.map(|segment| segment.end - segment.start).sum()
    }
}
