//! What Xen's events mean.

use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, AddressSpace, Batch, Code, Description, Event, GroupInfo, Interpreter,
    Interpreters, RunState, Source, TaskKey, Ticks, VirqTarget,
};

use super::decode::Ordinary;
use super::id::{self, NESTED, WIDE};
use super::record::{double_word, word};
use super::source::{Release, Variant, Vendor, set};

pub(super) fn interpreters(source: &Source) -> Interpreters {
    let variant = Variant::of(source);
    Arc::new(move || Box::new(Xen::new(variant)))
}

/// Whether a CPU's run-state records are in the trace. Without them, switches and wake-ups serve.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum RunStates {
    #[default]
    Expected,
    /// The scheduler has decided, so they come next or never.
    Due,
    Absent,
}

#[derive(Clone, Default)]
pub(super) struct Xen {
    variant: Variant,
    run_states: RunStates,
    /// Without run states: the vCPU that asked to block, and is still on the CPU.
    blocking: Option<TaskKey>,
}

impl Interpreter for Xen {
    #[inline(always)]
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        let &Event { time, id, payload, .. } = event;
        // The commonest meanings are built in place: copying one that was just built stalls the CPU.
        match id >> 12 {
            0x201 | 0x202 => {
                if let Some(code) = paravirtual(id, payload) {
                    push(out, time, || Activity::Call(code));
                }
            }
            0x81 | 0x82 if self.variant.release == Release::V3_1 => {
                let last = self.hvm_of_3_1(time, id, payload, out);
                out.extend(last.map(|activity| (time, activity)));
            }
            0x81 => transition(time, id, payload, out),
            0x82 if !has_meaning(id) => {}
            0x82 => out.extend(self.handler(id, payload).map(|activity| (time, activity))),
            0x21 => self.run_state(time, id, payload, out),
            0x22 => {
                if let id::CREDIT_SCHEDULE
                | id::CREDIT2_SCHEDULE
                | id::RTDS_SCHEDULE
                | id::NULL_SCHEDULE = id
                {
                    push(out, time, || Activity::SwitchBegin);
                }
            }
            0x28 if id > id::SCHED_DOM_REM && self.run_states == RunStates::Expected => {
                if matches!(id, id::SCHED_SWITCH | id::SCHED_SWITCH_INFCONT) {
                    self.run_states = RunStates::Due;
                }
            }
            0x84 => {}
            _ => {
                let last = self.uncommon(time, id, payload, out);
                out.extend(last.map(|activity| (time, activity)));
            }
        }
    }

    fn reset(&mut self) {
        self.blocking = None;
        if self.run_states == RunStates::Due {
            self.run_states = RunStates::Expected;
        }
    }
}

/// The vCPU of a word whose high half is the domain.
#[inline]
fn packed(word: u32) -> TaskKey {
    TaskKey::new(word >> 16, word & 0xffff)
}

/// The vCPU whose domain is word `index`, and whose number is the next.
fn spread(payload: &[u8], index: usize) -> Option<TaskKey> {
    Some(TaskKey::new(word(payload, index)?, word(payload, index + 1)?))
}

/// The address at word `index`, as wide as the event's id says.
#[inline]
fn address(id: u32, payload: &[u8], index: usize) -> Option<u64> {
    if id & WIDE == 0 { word(payload, index).map(u64::from) } else { double_word(payload, index) }
}

fn state(task: TaskKey, from: Option<RunState>, to: RunState) -> Activity {
    Activity::State { task, from, to, why: None }
}

impl Xen {
    pub fn new(variant: Variant) -> Self {
        Self { variant, ..Self::default() }
    }

    /// Interprets all of `run`, and returns how many events it had.
    #[inline(never)]
    pub fn interpret_run(&mut self, run: &mut Ordinary<'_>, out: &mut Activities) -> u64 {
        run.for_each(
            #[inline(always)]
            |time, id, _, payload| self.interpret(&Event { time, seq: 0, id, payload }, out),
        )
    }

    /// Interprets and forgets the entries of `batch`, whose own bytes were taken out as `bytes`.
    pub fn drain(&mut self, batch: &mut Batch, bytes: &[u8], out: &mut Activities) {
        for entry in batch.iter_over(bytes) {
            self.interpret_entry(&entry, out);
        }
        batch.restart(*batch.tally());
    }

    #[inline(always)]
    fn run_state(&mut self, time: Ticks, id: u32, payload: &[u8], out: &mut Activities) {
        let Some(task) = word(payload, 0).map(packed) else { return };
        self.run_states = RunStates::Expected;
        let state_at = |shift: u32| RunState::ALL[(id >> shift & 3) as usize];
        if id & !id::RUNSTATE_BITS == id::RUNSTATE_CHANGE {
            push(out, time, || state(task, Some(state_at(8)), state_at(4)));
            if state_at(4) == RunState::Running {
                push(out, time, || Activity::SwitchEnd);
            }
        } else if id == id::CONTINUE_RUNNING {
            push(out, time, || Activity::Running(task));
            push(out, time, || Activity::SwitchCancelled);
        }
    }

    #[inline(never)]
    fn handler(&self, id: u32, payload: &[u8]) -> Option<Activity> {
        let first = word(payload, 0)?;
        let access = |space, write| {
            Some(Activity::ExitAccess {
                space,
                address: address(id, payload, 0)?,
                write: Some(write),
            })
        };
        match id & !WIDE {
            id::IOPORT_READ | id::IO_READ => access(AddressSpace::Port, false),
            id::IOPORT_WRITE | id::IO_WRITE => access(AddressSpace::Port, true),
            id::IOMEM_READ => access(AddressSpace::Mmio, false),
            id::IOMEM_WRITE => access(AddressSpace::Mmio, true),
            id::MSR_READ => access(AddressSpace::Register, false),
            id::MSR_WRITE => access(AddressSpace::Register, true),
            id::NPF => {
                // Only VMX logs the kind of access, in which bit 1 is a write.
                let kind = word(payload, 4).filter(|_| self.variant.vendor == Some(Vendor::Intel));
                let (address, write) = (double_word(payload, 0)?, kind.map(|kind| kind & 2 != 0));
                Some(Activity::ExitAccess { space: AddressSpace::Memory, address, write })
            }
            id::VMMCALL => Some(Activity::Call(Code::new(set::HYPERCALL, first))),
            id::INJ_VIRQ => Some(Activity::VirqInjected {
                irq: Code::new(set::VECTOR, first),
                target: VirqTarget::Running,
            }),
            // SVM logs no vector, which a fixed record shows as 0.
            id::INTR if first != 0 => {
                Some(Activity::Irq { irq: Code::new(set::VECTOR, first), ticks: None })
            }
            _ => None,
        }
    }

    /// Returns the event's last activity, after pushing any before it.
    #[cold]
    fn hvm_of_3_1(
        &self,
        time: Ticks,
        id: u32,
        payload: &[u8],
        out: &mut Activities,
    ) -> Option<Activity> {
        let (task, rest) = (packed(word(payload, 0)?), &payload[4..]);
        let activity = match id {
            id::VMENTRY => Activity::GuestEntry,
            id::VMEXIT => {
                let reason = word(rest, 1).map(|reason| Code::new(set::EXIT, reason));
                Activity::GuestExit { reason, pc: word(rest, 0)?.into() }
            }
            id => return self.handler(id, rest),
        };
        out.push((time, Activity::Running(task)));
        Some(activity)
    }

    /// Returns the event's last activity, after pushing any before it.
    #[inline(never)]
    fn uncommon(
        &mut self,
        time: Ticks,
        mut id: u32,
        payload: &[u8],
        out: &mut Activities,
    ) -> Option<Activity> {
        if id::OLD_SCHED.contains(&id) {
            (id, self.run_states) = (id::modern_sched(id), RunStates::Absent);
        }
        let first = word(payload, 0)?;
        match id {
            id::LOST_RECORDS => {
                // Releases that did not log who runs did not log the first loss either.
                let logged = double_word(payload, 2)? != 0 || !self.variant.fixed;
                logged.then_some(Activity::Running(packed(word(payload, 1)?.rotate_left(16))))
            }
            id::DOM_ADD | id::SCHED_DOM_ADD => {
                let group = GroupInfo { id: first, ..GroupInfo::default() };
                Some(Activity::Describe(Box::new(Description::Group(group))))
            }
            id::DOM_REM | id::SCHED_DOM_REM => Some(Activity::GroupEnded(first)),
            id::IRQ_HANDLED => {
                let ticks = Some(word(payload, 2)?.wrapping_sub(word(payload, 1)?));
                Some(Activity::Irq { irq: Code::new(set::IRQ, first), ticks })
            }
            id::IRQ_UNMAPPED_VECTOR => {
                Some(Activity::Irq { irq: Code::new(set::VECTOR, first), ticks: None })
            }
            id::SCHED_SWITCH => {
                self.run_states = RunStates::Absent;
                let (previous, next) = (spread(payload, 0)?, spread(payload, 2)?);
                let blocked = self.blocking.take() == Some(previous);
                let to = if blocked { RunState::Blocked } else { RunState::Runnable };
                out.push((time, state(previous, Some(RunState::Running), to)));
                out.push((time, state(next, None, RunState::Running)));
                Some(Activity::SwitchEnd)
            }
            id::SCHED_BLOCK => {
                self.blocking = spread(payload, 0);
                None
            }
            id::SCHED_SWITCH_INFCONT => {
                self.blocking = None;
                out.push((time, Activity::Running(spread(payload, 0)?)));
                Some(Activity::SwitchCancelled)
            }
            id::SCHED_WAKE => spread(payload, 0).map(Activity::Wake),
            id::SCHED_SLEEP if self.run_states == RunStates::Absent => {
                spread(payload, 0).map(|task| state(task, None, RunState::Offline))
            }
            _ => None,
        }
    }
}

/// Unlike `Vec::push`, it makes room first, and so can build the activity where it belongs.
#[inline(always)]
fn push(out: &mut Activities, time: Ticks, make: impl FnOnce() -> Activity) {
    out.extend(std::iter::once_with(|| (time, make())));
}

/// Spares a call for the commonest handlers that mean nothing.
#[inline(always)]
fn has_meaning(handler: u32) -> bool {
    !matches!(handler, id::RDTSC | id::CPUID | id::HLT | id::INTR_WINDOW)
}

#[inline(always)]
fn transition(time: Ticks, id: u32, payload: &[u8], out: &mut Activities) {
    let set = match id & !(WIDE | NESTED) {
        id::VMENTRY => return push(out, time, || Activity::GuestEntry),
        id::VMEXIT => set::EXIT,
        id::SVM_EXIT => set::SVM_EXIT,
        _ => return,
    };
    let (reason, pc) = (word(payload, 0), address(id, payload, 1).unwrap_or(0));
    push(out, time, || Activity::GuestExit {
        reason: reason.map(|reason| Code::new(set, reason)),
        pc,
    });
}

#[inline(always)]
fn paravirtual(id: u32, payload: &[u8]) -> Option<Code> {
    // The bits above the number say which arguments follow.
    let number = || word(payload, 0).map(|op| op & 0xf_ffff);
    let (set, value) = match id & !WIDE {
        id::PV_HYPERCALL => (set::HYPERCALL, number()?),
        id::PV_SUBCALL => (set::SUBCALL, number()?),
        id::PV_TRAP..=id::PV_PTWR_PAE => (set::PV_EVENT, id & 0xff),
        id::PV_HYPERCALL_V1 => (set::HYPERCALL, word(payload, if id & WIDE == 0 { 1 } else { 2 })?),
        _ => return None,
    };
    Some(Code::new(set, value))
}
