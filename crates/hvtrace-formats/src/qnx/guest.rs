//! Times the guests of the QNX Hypervisor.
//!
//! ```text
//! GUEST_ENTER    [ the guest runs ]    CYCLES    GUEST_EXIT
//!                at_entry   at_exit    both times    the reason, and the guest clock's offset
//! ```
//!
//! The first and last events lie some way outside the guest's time, and an entry may be given up.
//! So nothing is told until the last, and then it is dated back. Interrupts in between wait too.

use hvtrace_model::{Activities, Activity, Code, TaskKey, Ticks};
use serde::{Deserialize, Serialize};

use super::id;
use super::slot::Words;
use super::source::{Target, set};

/// The most activities that wait for an exit.
const HELD_LIMIT: usize = 32;

/// From a GUEST_ENTER on.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Visit {
    began: Ticks,
    thread: Option<TaskKey>,
    /// The time of CYCLES, and the guest's clock at entry and exit.
    cycles: Option<(Ticks, u64, u64)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Guests {
    x86: bool,
    visit: Option<Visit>,
    /// There is none whenever the interpreter is saved.
    #[serde(skip)]
    held: Activities,
    /// Without CYCLES in the trace, their absence says nothing about an entry.
    logs_cycles: bool,
}

impl Guests {
    pub fn holds_activities(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn new(target: Target) -> Self {
        Self { x86: target.x86, visit: None, held: Vec::new(), logs_cycles: false }
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.visit.is_some()
    }

    /// Takes an event of the QVM class, logged while `thread` runs.
    pub fn take(
        &mut self,
        time: Ticks,
        id: u32,
        words: Words<'_>,
        thread: Option<TaskKey>,
        out: &mut Activities,
    ) {
        match id {
            id::GUEST_ENTER => {
                out.append(&mut self.held);
                self.visit = Some(Visit { began: time, thread, cycles: None });
            }
            id::GUEST_CYCLES => {
                self.logs_cycles = true;
                if let (Some(visit), Some(entry), Some(exit)) =
                    (&mut self.visit, words.double(0), words.double(2))
                {
                    visit.cycles = Some((time, entry, exit));
                }
            }
            id::GUEST_EXIT => self.exit(time, words, out),
            _ => {}
        }
    }

    fn exit(&mut self, time: Ticks, words: Words<'_>, out: &mut Activities) {
        // Arm's reason is the syndrome, whose top bits are the class of exception.
        let reason = words.word(1).map(|raw| if self.x86 { raw & 0x8000_ffff } else { raw >> 26 });
        let reason = reason.map(|value| Code::new(set::EXIT, value));
        match self.visit.take() {
            Some(visit)
                if visit.cycles.is_some() || (!self.logs_cycles && words.word(0) == Some(0)) =>
            {
                let exit = Activity::GuestExit { reason, pc: words.double(4).unwrap_or(0) };
                self.tell(visit, time, words.double(2), exit, out);
            }
            Some(_) => out.append(&mut self.held),
            None => out.extend(reason.map(|reason| (time, Activity::ExitReason(reason)))),
        }
    }

    /// Deals with `out[from..]`, which another event has added during a visit.
    #[cold]
    pub fn interpose(&mut self, from: usize, thread: Option<TaskKey>, out: &mut Activities) {
        self.held.extend(out.drain(from..));
        let Some(&(time, ref last)) = self.held.last() else { return };
        let is_irq = matches!(last, Activity::IrqBegin(_) | Activity::IrqEnd(_));
        let can_wait = is_irq && self.held.len() < HELD_LIMIT;
        // The thread may lose its CPU now, so the exit is told without its reason.
        if let Some(visit) = self.visit.take_if(|visit| !can_wait || visit.thread != thread) {
            let left = if visit.cycles.is_some() { time } else { self.held[0].0 };
            self.tell(visit, left, None, Activity::GuestExit { reason: None, pc: 0 }, out);
        }
    }

    /// Tells an entry and an exit that lie before `now`, in order among what was held.
    fn tell(
        &mut self,
        visit: Visit,
        now: Ticks,
        offset: Option<u64>,
        exit: Activity,
        out: &mut Activities,
    ) {
        let (entered, left) = visit.cycles.map_or((visit.began, now), |(logged, entry, exit)| {
            let by_offset = offset.map(|offset| exit.wrapping_sub(offset));
            let left = by_offset.filter(|left| (visit.began..=logged).contains(left));
            let left =
                left.unwrap_or_else(|| self.held.first().map_or(logged, |irq| irq.0.min(logged)));
            (left.saturating_sub(exit.wrapping_sub(entry)).max(visit.began), left)
        });
        let early = self.held.iter().take_while(|(time, _)| *time < entered).count();
        out.extend(self.held.drain(..early));
        out.extend([(entered, Activity::GuestEntry), (left.max(entered), exit)]);
        out.append(&mut self.held);
    }
}
