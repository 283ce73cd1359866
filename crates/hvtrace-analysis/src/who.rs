//! A task as reports name it.

use hvtrace_engine::{CodeId, Machine, System, TaskId};
use hvtrace_model::{Selector, Trace};
use serde::Serialize;

/// A task, or nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Who {
    /// Its id in the machine that made the report.
    #[serde(skip)]
    pub task: Option<TaskId>,
    /// Its VM or process.
    pub vm: Option<u32>,
    /// Its vCPU number, or else its thread's.
    pub vcpu: Option<u32>,
    /// Its thread id, if it is known by one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// The VM whose kernel it belongs to; `None` on the host.
    pub guest: Option<String>,
    /// What to call it in a sentence.
    pub label: Option<String>,
}

impl Who {
    /// The ids and the name of `task`.
    pub fn of(machine: &Machine, task: Option<TaskId>) -> Self {
        let Some(id) = task.map(|task| machine.resolve(task)) else { return Self::default() };
        Self {
            task: Some(id),
            vm: machine.group(id).map(|group| group.id),
            vcpu: machine.task(id).number(),
            tid: machine.task(id).tid(),
            guest: guest_of(machine, id),
            label: Some(machine.label(id)),
        }
    }

    /// Its label, or `nobody`.
    pub fn name(&self) -> &str {
        self.label.as_deref().unwrap_or("nobody")
    }
}

/// The VM whose kernel a task belongs to.
pub(crate) fn guest_of(machine: &Machine, task: TaskId) -> Option<String> {
    guest_name(machine.system_of(task))
}

/// `None` for a system that is no guest.
pub(crate) fn guest_name(system: &System) -> Option<String> {
    system.host().map(|_| system.name().unwrap_or("guest").into())
}

/// The VM whose kernel logged a code; `None` on the host.
pub fn guest_of_code(trace: &Trace, code: CodeId) -> Option<String> {
    let system = &trace.sources().get(code.source())?.system;
    system.host.as_ref().map(|_| system.name.as_deref().unwrap_or("guest").into())
}

/// `local_timer in web`, or on the host just the name.
pub fn name_in_guest(name: &str, guest: Option<&str>) -> String {
    match guest {
        Some(guest) => format!("{name} in {guest}"),
        None => name.into(),
    }
}

/// For each lane, whether `selector` takes it and it is no guest's. A guest's CPUs are time of its
/// host's, which must not count twice in a machine's totals.
pub(crate) fn lanes_of_hosts(trace: &Trace, selector: &Selector) -> Vec<bool> {
    let is_guest = |id| {
        let mut systems = trace.sources().iter().map(|source| &source.system);
        systems.any(|system| system.id == id && system.host.is_some())
    };
    let lanes = trace.lanes().into_iter();
    lanes.map(|lane| selector.cpus.contains(lane.cpu) && !is_guest(lane.system)).collect()
}
