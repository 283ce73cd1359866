//! Where each task's program counter is, and the exit that it is in. An exit belongs to its task,
//! and follows it from CPU to CPU.

use hvtrace_model::{AddressSpace, CodeClass};
use serde::{Deserialize, Serialize};

use crate::facts::{Delay, DelayKind, Exit, Phase};
use crate::ids::{CodeId, PerTask, TaskId};
use crate::time::{Duration, Moment};
use crate::warming::warm_end;

/// Where a task's program counter is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    /// No entry or exit has said yet.
    #[default]
    Unknown,
    Guest,
    Hypervisor,
    /// In the VMM's user space.
    Vmm,
}

/// What later events have revealed of an exit.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Details {
    /// The guest asked to rest, whatever the exit's reason says.
    pub is_halt: bool,
    /// An event has said how much of the halt went on polling and sleeping.
    pub is_halt_timed: bool,
    /// It is for a page of memory, whatever the exit's reason says.
    pub is_fault: bool,
    /// A signal has sent the vCPU to its VMM, and it has not come back.
    pub is_signalled: bool,
    pub is_power_off: bool,
    pub error: Option<CodeId>,
    /// The offence for which the host makes the vCPU sleep.
    pub penalty: Option<CodeId>,
    /// The thread that it woke while in the hypervisor.
    pub woke: Option<TaskId>,
}

/// An exit that has not ended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OpenExit {
    pub exit: Exit,
    pub details: Details,
}

impl OpenExit {
    #[inline]
    pub fn touches_device_or_memory(&self) -> bool {
        self.exit.access.is_some_and(|(space, ..)| space != AddressSpace::Register)
    }

    pub fn touches_device(&self) -> bool {
        matches!(self.exit.access, Some((AddressSpace::Port | AddressSpace::Mmio, ..)))
    }

    /// The device register that it wrote to.
    #[inline]
    pub fn written_register(&self) -> Option<(AddressSpace, u64)> {
        match self.exit.access? {
            (space @ (AddressSpace::Port | AddressSpace::Mmio), address, Some(true)) => {
                Some((space, address))
            }
            _ => None,
        }
    }
}

/// What the trace shows of a task's entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Entries {
    /// It is not known to have a guest.
    #[default]
    None,
    /// It has a guest, and no entry has come yet.
    Expected,
    /// Its exits are recorded without the entries that end them.
    Missing,
    Seen,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct TaskExits {
    side: Side,
    entries: Entries,
    open: Option<OpenExit>,
    latest_start: Moment,
    /// Delays inside the open exit, which wait to be judged by how it ends.
    held: Vec<Delay>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exits {
    tasks: PerTask<TaskExits>,
}

impl Exits {
    pub fn add(&mut self, id: TaskId) {
        *self.tasks.entry(id) = TaskExits::default();
    }

    #[inline]
    pub fn warm(&self, id: TaskId) {
        self.tasks.warm(id);
    }

    #[inline]
    pub fn warm_held(&self, id: TaskId) {
        warm_end(&self.tasks[id].held, 1);
    }

    #[inline]
    pub fn side(&self, id: TaskId) -> Side {
        self.tasks[id].side
    }

    /// Whether entries and exits tell the task's own time from the hypervisor's.
    #[inline]
    pub fn has_entries(&self, id: TaskId) -> bool {
        self.entries(id) != Entries::None
    }

    #[inline]
    pub fn entries(&self, id: TaskId) -> Entries {
        self.tasks[id].entries
    }

    #[inline]
    pub fn open(&self, id: TaskId) -> Option<&OpenExit> {
        self.tasks[id].open.as_ref()
    }

    /// When its latest exit began.
    pub fn latest_start(&self, id: TaskId) -> Moment {
        self.tasks[id].latest_start
    }

    #[inline]
    pub fn note_latest_start(&mut self, id: TaskId, start: Moment) {
        self.tasks[id].latest_start = start;
    }

    /// Whether a logged entry has left it in its guest, with nothing open.
    #[inline]
    pub fn is_plainly_in_guest(&self, id: TaskId) -> bool {
        let task = &self.tasks[id];
        task.side == Side::Guest
            && task.entries == Entries::Seen
            && task.open.is_none()
            && task.held.is_empty()
    }

    #[inline]
    pub fn reason(&self, id: TaskId) -> Option<CodeId> {
        self.open(id)?.exit.reason
    }

    #[inline]
    pub fn set_side(&mut self, id: TaskId, side: Side) {
        self.tasks[id].side = side;
    }

    /// What is known of a task's entries only grows.
    pub fn note_entries(&mut self, id: TaskId, entries: Entries) {
        self.tasks[id].entries = self.entries(id).max(entries);
    }

    #[inline]
    pub fn begin(&mut self, id: TaskId, exit: Exit) {
        let task = &mut self.tasks[id];
        task.side = Side::Hypervisor;
        task.latest_start = exit.period.start;
        task.open = Some(OpenExit { exit, details: Details::default() });
    }

    /// Gives the open exit its end. It stays open until [`Exits::clear`], so it need not be copied.
    #[inline]
    pub fn stamp_end(&mut self, id: TaskId, end: Moment, finished: bool) -> Option<&OpenExit> {
        let open = self.tasks[id].open.as_mut()?;
        open.exit.period.end = end;
        open.exit.finished = finished;
        Some(open)
    }

    #[inline]
    pub fn clear(&mut self, id: TaskId) {
        self.tasks[id].open = None;
    }

    /// Adds time on a CPU to the open exit.
    #[inline]
    pub fn charge(&mut self, id: TaskId, phase: Phase, time: Duration) {
        let Some(OpenExit { exit, .. }) = &mut self.tasks[id].open else { return };
        match phase {
            Phase::Handling | Phase::Switching => exit.handling += time,
            Phase::UserSpace => exit.user_space += time,
            Phase::Polling => exit.polling += time,
            Phase::Own | Phase::Unknown => {}
        }
    }

    #[inline]
    pub fn note_descheduled(&mut self, id: TaskId, now: Moment) {
        let task = &mut self.tasks[id];
        // No task leaves a CPU from inside its guest, so the exit was not logged.
        if task.side == Side::Guest {
            task.side = Side::Unknown;
        }
        if let Some(open) = &mut task.open {
            open.exit.descheduled.get_or_insert(now);
        }
    }

    pub fn note_reason(&mut self, id: TaskId, reason: CodeId, selected: bool) {
        if let Some(open) = self.amend(id, selected) {
            open.exit.reason.get_or_insert(reason);
        }
    }

    #[inline]
    pub fn note_access(
        &mut self,
        id: TaskId,
        access: (AddressSpace, u64, Option<bool>),
        selected: bool,
    ) {
        let Some(open) = self.amend(id, selected) else { return };
        match (open.exit.access, access) {
            // A fault is often only the way in which a device access was trapped.
            (None, _) | (Some((AddressSpace::Memory, ..)), (AddressSpace::Mmio, ..)) => {
                open.exit.access = Some(access);
            }
            _ => {}
        }
    }

    pub fn note_detail(&mut self, id: TaskId, code: CodeId, class: CodeClass) {
        let Some(OpenExit { details, .. }) = &mut self.tasks[id].open else { return };
        match class {
            CodeClass::Halt => details.is_halt = true,
            CodeClass::MemoryFault => details.is_fault = true,
            CodeClass::Signalled => details.is_signalled = true,
            CodeClass::PowerOff => details.is_power_off = true,
            CodeClass::Fatal => details.error = Some(code),
            CodeClass::SplitLock => details.penalty = Some(code),
            _ => {}
        }
    }

    pub fn note_back_from_vmm(&mut self, id: TaskId) {
        if let Some(open) = &mut self.tasks[id].open {
            open.details.is_signalled = false;
            open.details.error = None;
        }
    }

    pub fn note_woke(&mut self, id: TaskId, thread: TaskId) {
        if let Some(open) = &mut self.tasks[id].open {
            open.details.woke = Some(thread);
        }
    }

    /// A halt that began at `began` has ended. Until the task left its CPU, it polled in vain.
    pub fn note_halt_end(&mut self, id: TaskId, began: Moment, selected: bool) {
        let Some(OpenExit { exit, details }) = self.amend(id, selected) else { return };
        details.is_halt = true;
        details.is_halt_timed = true;
        let Some(left) = exit.descheduled.take() else { return };
        let polled = (left - began.max(exit.period.start)).min(exit.handling);
        exit.handling -= polled;
        exit.polling += polled;
        exit.vain_polling += polled;
    }

    /// Keeps a delay until the exit ends, and returns how many are kept.
    pub fn hold(&mut self, delay: Delay) -> usize {
        let held = &mut self.tasks[delay.task].held;
        held.push(delay);
        held.len()
    }

    #[inline]
    pub fn held(&self, id: TaskId) -> &[Delay] {
        &self.tasks[id].held
    }

    pub fn discard_held(&mut self, id: TaskId, kind: DelayKind) {
        self.tasks[id].held.retain(|delay| delay.kind != kind);
    }

    /// Takes the held delays one by one, and keeps the room for the next ones.
    #[inline]
    pub fn pop_held(&mut self, id: TaskId) -> Option<Delay> {
        let held = &mut self.tasks[id].held;
        (!held.is_empty()).then(|| held.remove(0))
    }

    pub fn take_held(&mut self, id: TaskId) -> Vec<Delay> {
        std::mem::take(&mut self.tasks[id].held)
    }

    /// Gives what an anonymous task was doing to the task that it turned out to be.
    pub fn hand_over(&mut self, from: TaskId, to: TaskId) {
        let entries = self.entries(to);
        self.tasks[to] = std::mem::take(&mut self.tasks[from]);
        self.note_entries(to, entries);
    }

    /// An exit counts as selected if the filter takes any of its events.
    #[inline]
    fn amend(&mut self, id: TaskId, selected: bool) -> Option<&mut OpenExit> {
        let open = self.tasks[id].open.as_mut()?;
        open.exit.selected |= selected;
        Some(open)
    }
}
