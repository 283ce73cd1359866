//! Which device's handler a task was in. A VMM logs that apart from the exits that led there.

use std::ops::Range;

use foldhash::HashMap;
use hvtrace_model::{
    DeviceAction, DeviceActivity, DeviceId, Devices, Origin, TaskKey, Ticks, Topic, Trace,
};

use super::history::{Cause, Layer, Segment};
use crate::{Delay, DelayKind, Machine};
use hvtrace_engine::TaskId;

/// Few delays span more than one.
const HANDLERS_PER_TASK: usize = 128;
const MOST_HELD: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct Handlers {
    devices: Devices,
    are_logged: bool,
    by_task: HashMap<TaskId, Layer>,
    /// Sleeps in exits that are still open. A handler is logged only when it returns.
    held: Vec<Delay>,
}

impl Handlers {
    pub fn new(trace: &Trace) -> Self {
        Self {
            devices: Devices::new(trace.sources()),
            are_logged: trace.how_to_enable(Topic::Devices).is_some(),
            by_task: HashMap::default(),
            held: Vec::new(),
        }
    }

    pub fn name(&self, device: u32) -> &str {
        self.devices.name(DeviceId(device as usize))
    }

    pub fn add(&mut self, machine: &Machine, origin: &Origin, end: Ticks, what: &DeviceActivity) {
        let device = self.devices.apply(origin.source, what);
        let (DeviceAction::Access(_), Some(ticks), Some(writer)) =
            (&what.action, what.ticks, machine.current(origin.lane))
        else {
            return;
        };
        // A process's pool knows a thread by its process too, and the host's kernel by its id alone.
        let key = machine.task(writer).key.filter(|_| machine.task(writer).last_lane.is_none());
        let task = key.and_then(|key| machine.find(TaskKey::thread(key.id()))).unwrap_or(writer);
        let task = machine.resolve(task);
        let layer = self.by_task.entry(task).or_default();
        let range = end.saturating_sub(ticks)..end;
        let start = layer.within(range.clone()).next().map_or(range.start, |last| last.end);
        let cause = Cause::Device(task, device.0 as u32);
        layer.push(Segment { start, end, cause }, HANDLERS_PER_TASK);
    }

    /// Whether the task was in one during its delay.
    #[inline]
    pub fn touch(&self, delay: &Delay) -> bool {
        let touches = |layer: &Layer| layer.within(delay.start..delay.end).next().is_some();
        self.are_logged && self.by_task.get(&delay.task).is_some_and(touches)
    }

    /// Divides `range` into the parts in which `task` was in a handler, and those between, in order.
    pub fn divide(
        &self,
        task: TaskId,
        range: Range<Ticks>,
        mut each: impl FnMut(Range<Ticks>, Option<Cause>),
    ) {
        let layer = self.by_task.get(&task);
        let latest_first =
            Vec::from_iter(layer.into_iter().flat_map(|it| it.within(range.clone())));
        let mut start = range.start;
        for handler in latest_first.into_iter().rev() {
            if start < handler.start {
                each(start..handler.start, None);
            }
            each(handler.start..handler.end, Some(handler.cause));
            start = handler.end;
        }
        if start < range.end {
            each(start..range.end, None);
        }
    }

    /// Keeps a sleep in an exit until [`Handlers::release`], if a handler may yet explain it.
    #[inline]
    pub fn hold(&mut self, delay: &Delay) -> bool {
        let holds = self.are_logged
            && delay.kind == DelayKind::BlockedInHost
            && self.held.len() < MOST_HELD;
        self.held.extend(holds.then_some(*delay));
        holds
    }

    /// A delay that was held for `task`, whose exit has ended; or for any task.
    #[inline]
    pub fn release(&mut self, task: Option<TaskId>) -> Option<Delay> {
        let index =
            self.held.iter().position(|delay| task.is_none_or(|task| task == delay.task))?;
        Some(self.held.remove(index))
    }
}
