//! What Xen's events mean.

use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, AddressSpace, Code, Description, Event, GroupInfo, Interpreter,
    Interpreters, RunState, Source, TaskKey,
};

use super::id::{self, NESTED, WIDE};
use super::record::{double_word, word};
use super::source::{Release, Variant, Vendor, set};

pub(super) fn interpreters(source: &Source) -> Interpreters {
    let variant = Variant::of(source);
    Arc::new(move || Box::new(Xen { variant, ..Xen::default() }))
}

/// Whether a CPU's run-state records are in the trace. Without them, switches and wake-ups serve.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum RunStates {
    #[default]
    Expected,
    /// A switch was logged, so they come next or never.
    Due,
    Absent,
}

#[derive(Default)]
struct Xen {
    variant: Variant,
    run_states: RunStates,
    /// Without run states: the vCPU that asked to block, and is still on the CPU.
    blocking: Option<TaskKey>,
}

impl Interpreter for Xen {
    #[inline(always)]
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        let meaning = self.meaning(event, out);
        if let Some(activity) = meaning {
            out.push((event.time, activity));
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
    /// An event's last activity. The few that have more push the earlier ones on `out`.
    #[inline(always)]
    fn meaning(&mut self, event: &Event<'_>, out: &mut Activities) -> Option<Activity> {
        let &Event { id, payload, .. } = event;
        match id >> 12 {
            0x21 => self.run_state(event, out),
            0x22 => matches!(
                id,
                id::CREDIT_SCHEDULE | id::CREDIT2_SCHEDULE | id::RTDS_SCHEDULE | id::NULL_SCHEDULE
            )
            .then_some(Activity::SwitchBegin),
            0x28 if id > id::SCHED_DOM_REM && self.run_states == RunStates::Expected => {
                if id == id::SCHED_SWITCH {
                    self.run_states = RunStates::Due;
                }
                None
            }
            0x81 | 0x82 if self.variant.release == Release::V3_1 => self.hvm_of_3_1(event, out),
            0x81 => transition(id, payload),
            0x82 => self.handler(id, payload),
            0x201 | 0x202 => paravirtual(id, payload),
            0x84 => None,
            _ => self.uncommon(event, out),
        }
    }

    #[inline(always)]
    fn run_state(&mut self, event: &Event<'_>, out: &mut Activities) -> Option<Activity> {
        let task = packed(word(event.payload, 0)?);
        self.run_states = RunStates::Expected;
        if event.id & !id::RUNSTATE_BITS != id::RUNSTATE_CHANGE {
            if event.id != id::CONTINUE_RUNNING {
                return None;
            }
            out.push((event.time, Activity::Running(task)));
            return Some(Activity::SwitchEnd);
        }
        let state_at = |shift: u32| RunState::ALL[(event.id >> shift & 3) as usize];
        let change = state(task, Some(state_at(8)), state_at(4));
        if state_at(4) != RunState::Running {
            return Some(change);
        }
        out.push((event.time, change));
        Some(Activity::SwitchEnd)
    }

    #[inline]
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
            id::INJ_VIRQ => {
                Some(Activity::VirqInjected { irq: Code::new(set::VECTOR, first), target: None })
            }
            // SVM logs no vector, which a fixed record shows as 0.
            id::INTR if first != 0 => {
                Some(Activity::Irq { irq: Code::new(set::VECTOR, first), ticks: None })
            }
            _ => None,
        }
    }

    #[cold]
    fn hvm_of_3_1(&self, event: &Event<'_>, out: &mut Activities) -> Option<Activity> {
        let (task, rest) = (packed(word(event.payload, 0)?), &event.payload[4..]);
        let activity = match event.id {
            id::VMENTRY => Activity::GuestEntry,
            id::VMEXIT => {
                let reason = word(rest, 1).map(|reason| Code::new(set::EXIT, reason));
                Activity::GuestExit { reason, pc: word(rest, 0)?.into() }
            }
            id => return self.handler(id, rest),
        };
        out.push((event.time, Activity::Running(task)));
        Some(activity)
    }

    #[inline(never)]
    fn uncommon(&mut self, event: &Event<'_>, out: &mut Activities) -> Option<Activity> {
        let (mut id, payload) = (event.id, event.payload);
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
                out.push((event.time, state(previous, Some(RunState::Running), to)));
                Some(state(next, None, RunState::Running))
            }
            id::SCHED_BLOCK => {
                self.blocking = spread(payload, 0);
                None
            }
            id::SCHED_SWITCH_INFCONT => {
                self.blocking = None;
                spread(payload, 0).map(Activity::Running)
            }
            id::SCHED_WAKE => spread(payload, 0).map(Activity::Wake),
            id::SCHED_SLEEP if self.run_states == RunStates::Absent => {
                spread(payload, 0).map(|task| state(task, None, RunState::Offline))
            }
            _ => None,
        }
    }
}

#[inline(always)]
fn transition(id: u32, payload: &[u8]) -> Option<Activity> {
    let set = match id & !(WIDE | NESTED) {
        id::VMENTRY => return Some(Activity::GuestEntry),
        id::VMEXIT => set::EXIT,
        id::SVM_EXIT => set::SVM_EXIT,
        _ => return None,
    };
    let reason = word(payload, 0).map(|reason| Code::new(set, reason));
    Some(Activity::GuestExit { reason, pc: address(id, payload, 1).unwrap_or(0) })
}

#[inline(always)]
fn paravirtual(id: u32, payload: &[u8]) -> Option<Activity> {
    // The bits above the number say which arguments follow.
    let number = || word(payload, 0).map(|op| op & 0xf_ffff);
    let (set, value) = match id & !WIDE {
        id::PV_HYPERCALL => (set::HYPERCALL, number()?),
        id::PV_SUBCALL => (set::SUBCALL, number()?),
        id::PV_TRAP..=id::PV_PTWR_PAE => (set::PV_EVENT, id & 0xff),
        id::PV_HYPERCALL_V1 => (set::HYPERCALL, word(payload, if id & WIDE == 0 { 1 } else { 2 })?),
        _ => return None,
    };
    Some(Activity::Call(Code::new(set, value)))
}
