//! Which device's handler a task was in. A VMM logs that apart from the exits that led there.

use foldhash::HashMap;
use hvtrace_engine::{Duration, Machine, TaskId};
use hvtrace_model::{DeviceAction, DeviceActivity, DeviceId, Devices, Origin, TaskKey, Trace};

use super::cause::Cause;
use super::layer::Layer;

/// Few delays span more than one.
const HANDLERS_PER_TASK: usize = 128;

#[derive(Clone, Debug)]
pub(super) struct Handlers {
    devices: Devices,
    by_task: HashMap<TaskId, Layer>,
}

impl Handlers {
    pub fn new(trace: &Trace) -> Self {
        Self { devices: Devices::new(trace.sources()), by_task: HashMap::default() }
    }

    pub fn name(&self, device: u32) -> &str {
        self.devices.name(DeviceId(device as usize))
    }

    #[inline]
    pub fn of(&self, task: TaskId) -> Option<&Layer> {
        if self.by_task.is_empty() { None } else { self.by_task.get(&task) }
    }

    /// A handler is logged when it returns.
    pub fn add(&mut self, machine: &Machine, origin: &Origin, activity: &DeviceActivity) {
        let device = self.devices.apply(origin.source, activity);
        let (DeviceAction::Access(_), Some(ticks)) = (&activity.action, activity.ticks) else {
            return;
        };
        let Some(writer) = machine.current(origin.lane) else { return };
        // A process's pool knows a thread by its process too, and the host's kernel by its id alone.
        let key = machine.task(writer).key.filter(|_| machine.last_lane(writer).is_none());
        let in_kernel = key.and_then(|key| machine.find_on(origin.lane, TaskKey::thread(key.id())));
        let task = machine.resolve(in_kernel.unwrap_or(writer));

        let period = (machine.now() - Duration::of(ticks)).until(machine.now());
        let layer = self.by_task.entry(task).or_default();
        layer.push_beneath(period, Cause::Device(task, device.0 as u32), HANDLERS_PER_TASK);
    }
}
