//! The virtual interrupts that are pending for each vCPU.

use serde::{Deserialize, Serialize};

use super::MOST_OPEN;
use crate::ids::{CodeId, PerTask, TaskId};
use crate::time::Moment;

/// An interrupt that has not reached its guest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pending {
    pub code: CodeId,
    pub injected: Moment,
    pub selected: bool,
    pub progress: Progress,
}

/// How far a pending interrupt has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// Its vCPU is in the guest, and must be made to exit.
    AwaitsExit,
    /// Its vCPU is outside the guest.
    AwaitsEntry,
    /// The hardware will deliver it at the next entry.
    Posted,
    /// Its vCPU has entered without it, so the guest must have interrupts masked.
    Masked,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct TaskVirqs {
    pending: Vec<Pending>,
    /// The source says when this vCPU takes one, so an entry alone delivers nothing.
    logs_taking: bool,
    /// The injection that a posting may yet turn out to be the second half of.
    last_injected: Option<CodeId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Virqs {
    tasks: PerTask<TaskVirqs>,
}

impl Virqs {
    pub fn add(&mut self, id: TaskId) {
        *self.tasks.entry(id) = TaskVirqs::default();
    }

    #[inline]
    pub fn warm(&self, id: TaskId) {
        self.tasks.warm(id);
    }

    #[inline]
    pub fn pending(&self, id: TaskId) -> &[Pending] {
        &self.tasks[id].pending
    }

    pub fn logs_taking(&self, id: TaskId) -> bool {
        self.tasks[id].logs_taking
    }

    pub fn inject(&mut self, id: TaskId, new: Pending) {
        let task = &mut self.tasks[id];
        task.last_injected = Some(new.code);
        match task.pending.iter_mut().find(|old| old.code == new.code) {
            // The guest has run since, and may have taken the first in a way that logs nothing.
            Some(old) if old.progress == Progress::Masked => *old = new,
            // It is still pending, and its wait began with the first.
            Some(_) => {}
            None => {
                if task.pending.len() == MOST_OPEN {
                    task.pending.remove(0);
                }
                task.pending.push(new);
            }
        }
    }

    /// Whether the last injection was of `code`, and no posting has followed it yet.
    pub fn was_just_injected(&self, id: TaskId, code: CodeId) -> bool {
        self.tasks[id].last_injected == Some(code)
    }

    pub fn post(&mut self, id: TaskId, code: CodeId) {
        let task = &mut self.tasks[id];
        task.last_injected = None;
        if let Some(pending) = task.pending.iter_mut().find(|pending| pending.code == code) {
            pending.progress = Progress::Posted;
        }
    }

    pub fn note_logs_taking(&mut self, id: TaskId) {
        self.tasks[id].logs_taking = true;
    }

    pub fn remove(&mut self, id: TaskId, code: CodeId) -> Option<Pending> {
        let pending = &mut self.tasks[id].pending;
        let index = pending.iter().position(|pending| pending.code.has_value_of(code))?;
        Some(pending.remove(index))
    }

    /// The vCPU exits. A hypervisor makes it do so at once for an interrupt that needs it to, so
    /// one from before `recently` came by a way that the trace does not show.
    pub fn exit(&mut self, id: TaskId, recently: Moment) {
        self.tasks[id].pending.retain_mut(|pending| {
            if pending.progress != Progress::AwaitsExit {
                return true;
            }
            pending.progress = Progress::AwaitsEntry;
            pending.injected >= recently
        });
    }

    /// The vCPU enters its guest. Takes the next interrupt that this delivers.
    pub fn take_at_entry(&mut self, id: TaskId) -> Option<Pending> {
        let task = &mut self.tasks[id];
        let is_delivered = |it: &Pending| !task.logs_taking || it.progress == Progress::Posted;
        if let Some(index) = task.pending.iter().position(is_delivered) {
            return Some(task.pending.remove(index));
        }
        task.pending.iter_mut().for_each(|pending| pending.progress = Progress::Masked);
        None
    }

    /// Forgets those injected before `moment`.
    #[inline]
    pub fn forget_before(&mut self, id: TaskId, moment: Moment) {
        self.tasks[id].pending.retain(|pending| pending.injected >= moment);
    }

    pub fn forget(&mut self, id: TaskId) {
        self.tasks[id].pending.clear();
    }
}
