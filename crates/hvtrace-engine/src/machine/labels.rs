//! What to call a task in a sentence.

use hvtrace_model::TaskKind;

use super::Machine;
use crate::ids::{GroupId, TaskId};

impl Machine {
    /// `web (VM 3) vCPU 0`, `sshd (thread 812)`, or `app (thread 90) in web`.
    pub fn label(&self, id: TaskId) -> String {
        let id = self.resolve(id);
        let label = self.label_in_its_system(id);
        match self.system_of(id).name() {
            Some(system) => format!("{label} in {system}"),
            None => label,
        }
    }

    /// `web (VM 3)`, or `VM 3`.
    pub fn vm_label(&self, id: GroupId) -> String {
        let group = self.identities.group(id);
        match &group.name {
            Some(name) if !name.is_empty() => format!("{name} (VM {})", group.id),
            _ => format!("VM {}", group.id),
        }
    }

    fn label_in_its_system(&self, id: TaskId) -> String {
        let task = self.task(id);
        let Some(number) = task.number() else { return "an unidentified task".into() };
        match (task.kind, task.group(), task.tid()) {
            (TaskKind::Idle, ..) => "idle".into(),
            (TaskKind::Vcpu, Some(vm), _) => format!("{} vCPU {number}", self.vm_label(vm)),
            (TaskKind::Vcpu, None, Some(tid)) if task.vcpu_number().is_some() => {
                format!("vCPU {number} (thread {tid})")
            }
            (TaskKind::Vcpu, None, _) => format!("vCPU {number}"),
            (TaskKind::Thread, ..) => self.thread_label(id, "thread", number),
            (TaskKind::Hypervisor, ..) => self.thread_label(id, "task", number),
        }
    }

    fn thread_label(&self, id: TaskId, noun: &str, number: u32) -> String {
        let task = self.task(id);
        let group = self.group(id);
        let ids = match (task.tid(), group) {
            (Some(tid), _) => format!("{noun} {tid}"),
            (None, Some(group)) => format!("{noun} {}/{number}", group.id),
            (None, None) => format!("{noun} {number}"),
        };
        match task.name.as_deref().or_else(|| group?.name.as_deref()) {
            Some(name) => format!("{name} ({ids})"),
            None => ids,
        }
    }
}
