//! The little that an interpreter remembers of its CPU from one event to the next.

use hvtrace_model::{Code, Description, Subject, TaskKey, Ticks};
use serde::{Deserialize, Serialize};

use super::recent::Recent;
use super::record::Record;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cpu {
    pub occupant: Occupant,
    pub handlers: Handlers,
    pub fast_path: FastPath,
    /// The run queue of the last throttle, which the kernel may yet call off.
    pub last_throttled: Option<Subject>,
    pub thread_names: Recent<[u8; 16]>,
    pub vcpu_ids: Recent<u32>,
    named_codes: Recent<u16>,
}

impl Cpu {
    /// Forgets what lost events may have made untrue.
    pub fn reset(&mut self) {
        self.occupant.running = None;
        self.occupant.leaving = None;
        self.handlers.clear();
        self.fast_path.rule_out();
        self.last_throttled = None;
    }

    /// Gives `code` a name, unless this CPU has lately done so.
    #[inline]
    pub fn name_code(
        &mut self,
        record: &mut Record<'_>,
        code: Code,
        name: impl FnOnce(&Record<'_>) -> Option<String>,
    ) {
        if self.named_codes.insert(code.value, code.set, record.time)
            && let Some(name) = name(record)
        {
            record.describe(Description::Code(code, name));
        }
    }

    /// Whether a handler logged `record`, and so not the thread that it interrupted.
    pub fn is_in_interrupt(&self, record: &Record<'_>) -> bool {
        self.handlers.open > 0 || record.is_marked_as_interrupt()
    }
}

#[inline]
pub(super) fn task_key(tid: u32) -> TaskKey {
    if tid == 0 { TaskKey::Idle } else { TaskKey::thread(tid) }
}

/// Which thread holds the CPU.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Occupant {
    running: Option<u32>,
    /// The thread that was just switched out. It still logs while it puts its state away.
    leaving: Option<u32>,
    /// The thread that the last switch brought in. `None` until there has been one.
    switched_in: Option<u32>,
}

impl Occupant {
    /// Whether `tid` is known to hold the CPU. Without switches it may have been away unseen.
    #[inline(always)]
    pub fn is_known_to_be(&self, tid: u32) -> bool {
        self.switched_in.is_some() && self.running == Some(tid)
    }

    #[inline(always)]
    pub fn is_leaving(&self, tid: u32) -> bool {
        self.leaving == Some(tid)
    }

    pub fn was_last_seen(&self, tid: u32) -> bool {
        self.running == Some(tid)
    }

    pub fn was_switched_in(&self, tid: u32) -> bool {
        self.switched_in == Some(tid)
    }

    #[inline(always)]
    pub fn see(&mut self, tid: u32) {
        self.running = Some(tid);
        self.leaving = None;
    }

    pub fn switch(&mut self, previous: u32, next: u32) {
        self.running = Some(next);
        self.leaving = Some(previous);
        self.switched_in = Some(next);
    }
}

/// The interrupt handlers that have begun and not ended.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Handlers {
    open: u32,
}

impl Handlers {
    pub fn begin(&mut self) {
        self.open = self.open.saturating_add(1);
    }

    pub fn end(&mut self) {
        self.open = self.open.saturating_sub(1);
    }

    /// A switch or a guest entry shows that none is open, whatever ends were not recorded.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.open = 0;
    }
}

/// From Linux 5.8 to 5.10, Intel's fast path goes back into the guest with no `kvm_entry`. Only the
/// next exit shows that it did.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct FastPath {
    /// Without this, two exits in a row only mean that entries were not recorded.
    has_seen_entry: bool,
    /// The open exit, if the fast path may have handled it.
    candidate: Option<FastExit>,
}

#[derive(Serialize, Deserialize)]
struct FastExit {
    tid: u32,
    last_event: Ticks,
}

impl FastPath {
    #[inline(always)]
    pub fn see_entry(&mut self) {
        self.has_seen_entry = true;
        self.candidate = None;
    }

    /// Takes an exit of a kind that the fast path handles.
    #[inline(always)]
    pub fn see_fast_exit(&mut self, tid: u32, time: Ticks) {
        self.candidate = self.has_seen_entry.then_some(FastExit { tid, last_event: time });
    }

    /// Takes any event, after it has been interpreted.
    #[inline(always)]
    pub fn see_event(&mut self, time: Ticks) {
        if let Some(exit) = &mut self.candidate {
            exit.last_event = time;
        }
    }

    /// Something happened that the fast path never does.
    #[inline(always)]
    pub fn rule_out(&mut self) {
        self.candidate = None;
    }

    #[inline(always)]
    pub fn is_open_for(&self, tid: u32) -> bool {
        self.candidate.as_ref().is_some_and(|exit| exit.tid == tid)
    }

    /// At an exit of `tid`: when it entered its guest without saying so, if it did.
    #[inline(always)]
    pub fn take_unlogged_entry(&mut self, tid: u32) -> Option<Ticks> {
        self.candidate.take().filter(|exit| exit.tid == tid).map(|exit| exit.last_event)
    }
}
