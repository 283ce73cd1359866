//! Calls, with the part of each that its task spent on a CPU. A call that blocks is slow, but cheap.

use foldhash::HashMap;
use hvtrace_model::{RunState, Ticks};

use crate::Histogram;
use hvtrace_engine::{Call, CodeId, Duration, Moment, StateSpan, TaskId};

#[derive(Clone, Debug, Default)]
pub(super) struct Cost {
    pub count: u64,
    pub latency: Histogram,
    pub on_cpu: Ticks,
}

impl Cost {
    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.latency.merge(&other.latency);
        self.on_cpu = self.on_cpu.saturating_add(other.on_cpu);
    }
}

#[derive(Default)]
struct Caller {
    /// Its time off any CPU so far.
    away: Duration,
    /// When each open call began, and `away` then. The machine bounds how many are open.
    open: Vec<(Moment, Duration)>,
}

#[derive(Default)]
pub(super) struct Calls {
    callers: HashMap<TaskId, Caller>,
    pub costs: HashMap<(TaskId, CodeId), Cost>,
}

impl Calls {
    pub fn begin(&mut self, task: TaskId, time: Moment) {
        let caller = self.callers.entry(task).or_default();
        caller.open.push((time, caller.away));
    }

    pub fn state(&mut self, span: &StateSpan) {
        if span.state != RunState::Running
            && let Some(caller) = self.callers.get_mut(&span.task)
        {
            caller.away += span.period.length();
        }
    }

    pub fn end(&mut self, call: &Call, wanted: bool) {
        let away = self.callers.get_mut(&call.task).and_then(|caller| {
            let index = caller.open.iter().rposition(|open| open.0 == call.start)?;
            Some(caller.away - caller.open.remove(index).1)
        });
        if !wanted {
            return;
        }
        let cost = self.costs.entry((call.task, call.code)).or_default();
        cost.count += 1;
        if let Some(latency) = call.duration() {
            cost.latency.record(latency.ticks());
            let on_cpu = latency - away.unwrap_or_default();
            cost.on_cpu = cost.on_cpu.saturating_add(on_cpu.ticks());
        }
    }
}
