//! Which VM an event belongs to: those of the tasks that it names, or else the one that its fields
//! name, or else the one that runs on its CPU.

use std::collections::BTreeSet;

use hvtrace_model::{
    Activity, Description, Event, Field, Origin, Source, TaskKey, TaskKind, Trace, TypeCache,
    VirqTarget, VmSelector, listed,
};

use crate::Machine;

/// What one event's activities have shown of whose it is.
#[derive(Clone, Copy, Default)]
pub(crate) enum Ownership {
    #[default]
    NoTaskNamed,
    OtherVms,
    SelectedVm,
}

impl Ownership {
    /// Takes one of the event's activities, which `machine` has just applied.
    #[inline]
    pub fn note(&mut self, machine: &Machine, vms: &VmSelector, lane: usize, activity: &Activity) {
        let Some(task) = named_task(activity).and_then(|key| machine.find_on(lane, key)) else {
            return;
        };
        if machine.is_in(task, vms) {
            *self = Self::SelectedVm;
        } else if let Self::NoTaskNamed = self {
            *self = Self::OtherVms;
        }
    }

    /// Whether the event is of one of `vms`. `vm_field` gives the VM that its fields name.
    pub fn is_in(
        self,
        machine: &Machine,
        vms: &VmSelector,
        origin: &Origin,
        vm_field: impl FnOnce() -> Option<u32>,
    ) -> bool {
        match self {
            Self::SelectedVm => true,
            Self::OtherVms => false,
            Self::NoTaskNamed => match vm_field().filter(|_| !vms.names_threads()) {
                Some(id) => vms.matches(
                    id,
                    machine.find_group_on(origin.lane, id).and_then(|vm| vm.name.as_deref()),
                ),
                None => machine.current(origin.lane).is_some_and(|task| machine.is_in(task, vms)),
            },
        }
    }
}

fn named_task(activity: &Activity) -> Option<TaskKey> {
    match *activity {
        Activity::Running(task)
        | Activity::State { task, .. }
        | Activity::Wake(task)
        | Activity::WakeByInterrupt(task)
        | Activity::TaskEnded(task)
        | Activity::VirqInjected { target: VirqTarget::Task(task), .. } => Some(task),
        Activity::Describe(ref description) => match **description {
            Description::Task(ref info) => Some(info.key),
            _ => None,
        },
        _ => None,
    }
}

/// An event that means nothing for a task may still be about a VM, as a scheduler's are.
#[derive(Default)]
pub(crate) struct VmFields(TypeCache<Option<Field>>);

impl VmFields {
    /// The event's field `vm` or `domain`.
    pub fn read(&mut self, sources: &[Source], source: usize, event: &Event<'_>) -> Option<u32> {
        let field = self.0.get(sources, source, event, |_, event_type| {
            event_type.fields.iter().find(|field| matches!(&*field.name, "vm" | "domain")).cloned()
        });
        let big_endian = sources[source].schema.big_endian;
        field.as_ref()?.integer(event.payload, big_endian)?.try_into().ok()
    }
}

/// Tells the user which VMs there are, if `vms` names none of them.
pub fn note_unmatched_vms(trace: &Trace, vms: &VmSelector, machine: &Machine) {
    if vms.is_all() || machine.tasks().any(|(id, _)| machine.is_in(id, vms)) {
        return;
    }
    trace.diagnostics.note("no_such_vm", || match &group_labels(machine)[..] {
        _ if vms.names_threads() => {
            "--thread selects nothing; `summary --all` lists the threads".into()
        }
        [] => "--vm selects nothing: the trace names no VM".into(),
        labels => format!("--vm selects nothing; the trace has {}", listed(labels)),
    });
}

/// Each VM and then each other process, as `3 (web)`.
fn group_labels(machine: &Machine) -> Vec<String> {
    let mut by_kind = BTreeSet::new();
    for (id, task) in machine.tasks().filter(|(_, task)| task.kind != TaskKind::Idle) {
        by_kind.extend(machine.group(id).map(|group| (task.kind, group.id, &group.name)));
    }
    // A VMM's other threads must not list its VM again.
    let mut seen = BTreeSet::new();
    let groups = by_kind.into_iter().filter(|&(_, id, name)| seen.insert((id, name)));
    groups
        .map(|(_, id, name)| match name {
            Some(name) => format!("{id} ({name})"),
            None => id.to_string(),
        })
        .collect()
}
