//! What Xen's events mean. Those of its schedulers are in the `scheduler` module.

use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, AddressSpace, Batch, Code, Description, Event, GroupInfo, Interpreter,
    Interpreters, Saved, Source, TaskKey, Ticks, VirqTarget,
};

use super::declarations;
use super::decode::Ordinary;
use super::id::{self, NESTED, WIDE, subclass};
use super::record::{double_word, packed_vcpu, push, word};
use super::scheduler::Scheduler;
use super::source::{Release, Variant, Vendor, complete, set};

pub(super) fn interpreters(source: &mut Source) -> Interpreters {
    complete(source);
    let variant = Variant::of(source);
    Arc::new(move || Box::new(Xen::new(variant)))
}

#[derive(Clone, Default)]
pub(super) struct Xen {
    variant: Variant,
    scheduler: Scheduler,
    /// The vector of an interrupt that caused an exit on Intel. If its handler is logged too, that
    /// record stands for it; so this one waits until the CPU moves on.
    unhandled_vector: Option<u32>,
}

impl Interpreter for Xen {
    #[inline(always)]
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        let &Event { time, id, payload, .. } = event;
        match id >> 12 {
            subclass::PV_ENTRY | subclass::PV_SUBCALL => {
                if let Some(code) = paravirtual_call(id, payload) {
                    self.say_call(time, code, out);
                }
            }
            subclass::HVM_TRANSITION | subclass::HVM_HANDLER
                if self.variant.release == Release::V3_1 =>
            {
                self.hvm_of_3_1(time, id, payload, out);
            }
            subclass::HVM_TRANSITION => {
                self.say_unhandled_vector(time, out);
                transition(time, id, payload, out);
            }
            subclass::HVM_HANDLER if has_meaning(id) => _ = self.handler(time, id, payload, out),
            subclass::HVM_HANDLER | subclass::HVM_EMULATION => {}
            subclass::RUN_STATE => self.scheduler.run_state(time, id, payload, out),
            subclass::SCHEDULER_POLICY => self.scheduler.policy(time, id, payload, out),
            subclass::SCHEDULER_VERBOSE if id > id::SCHED_DOM_REM => {
                self.scheduler.verbose(time, id, payload, out);
            }
            _ => _ = self.uncommon(time, id, payload, out),
        }
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&(&self.scheduler, self.unhandled_vector))
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        (self.scheduler, self.unhandled_vector) = saved.load()?;
        Some(())
    }

    fn declare(&self, source: &mut Source) {
        declarations::declare(self.variant, source);
    }

    fn reset(&mut self) {
        self.scheduler.reset();
        self.unhandled_vector = None;
    }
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
    fn say_call(&mut self, time: Ticks, code: Code, out: &mut Activities) {
        if code.set == set::HYPERCALL {
            self.scheduler.see_hypercall(code.value);
        }
        push(out, time, || Activity::Call(code));
    }

    #[inline(always)]
    fn say_unhandled_vector(&mut self, time: Ticks, out: &mut Activities) {
        if let Some(vector) = self.unhandled_vector.take() {
            push(out, time, || untimed_interrupt(vector));
        }
    }

    /// A record from the handling of an exit.
    #[inline(never)]
    fn handler(
        &mut self,
        time: Ticks,
        id: u32,
        payload: &[u8],
        out: &mut Activities,
    ) -> Option<()> {
        /// From here up, a vector is Xen's own timer or IPI, whose handler logs nothing.
        const FIRST_DIRECT_VECTOR: u32 = 0xf9;
        let first = word(payload, 0)?;
        let activity = match id & !WIDE {
            id::NPF => {
                // Only VMX logs the kind of access, in which bit 1 is a write.
                let kind = word(payload, 4).filter(|_| self.variant.vendor == Some(Vendor::Intel));
                Activity::ExitAccess {
                    space: AddressSpace::Memory,
                    address: double_word(payload, 0)?,
                    write: kind.map(|kind| kind & 2 != 0),
                }
            }
            id::VMMCALL => {
                self.say_call(time, Code::new(set::HYPERCALL, first), out);
                return Some(());
            }
            id::INJ_VIRQ => Activity::VirqInjected {
                irq: Code::new(set::VECTOR, first),
                target: VirqTarget::Running,
            },
            // SVM logs no vector, which a fixed record shows as 0.
            id::INTR if first == 0 => return None,
            id::INTR if first >= FIRST_DIRECT_VECTOR => untimed_interrupt(first),
            id::INTR => untimed_interrupt(self.unhandled_vector.replace(first)?),
            _ => access(id, payload)?,
        };
        out.push((time, activity));
        Some(())
    }

    #[cold]
    fn hvm_of_3_1(&mut self, time: Ticks, id: u32, payload: &[u8], out: &mut Activities) {
        let Some(task) = packed_vcpu(payload) else { return };
        let rest = &payload[4..];
        let activity = match (id, word(rest, 0)) {
            (id::VMENTRY, _) => Activity::GuestEntry,
            (id::VMEXIT, Some(pc)) => {
                let reason = word(rest, 1).map(|reason| Code::new(set::EXIT, reason));
                Activity::GuestExit { reason, pc: pc.into() }
            }
            _ => {
                self.handler(time, id, rest, out);
                return;
            }
        };
        self.say_unhandled_vector(time, out);
        out.push((time, Activity::Running(task)));
        out.push((time, activity));
    }

    #[inline(never)]
    fn uncommon(
        &mut self,
        time: Ticks,
        mut id: u32,
        payload: &[u8],
        out: &mut Activities,
    ) -> Option<()> {
        /// C1 only stops the clock. Leaving it takes no time.
        const SHALLOWEST_SLEEP: u32 = 1;
        if id::OLD_SCHED.contains(&id) {
            id = id::modern_sched(id);
            self.scheduler.old(time, id, payload, out);
        }
        let first = word(payload, 0)?;
        let activity = match id {
            id::LOST_RECORDS => {
                // Releases that did not log who runs did not log the first loss either.
                if double_word(payload, 2)? == 0 && self.variant.fixed {
                    return None;
                }
                let running = word(payload, 1)?;
                Activity::Running(TaskKey::new(running & 0xffff, running >> 16))
            }
            id::DOM_ADD | id::SCHED_DOM_ADD => {
                let group = GroupInfo { id: first, ..GroupInfo::default() };
                Activity::Describe(Box::new(Description::Group(group)))
            }
            id::DOM_REM | id::SCHED_DOM_REM => Activity::GroupEnded(first),
            id::IRQ_HANDLED => {
                self.unhandled_vector = None;
                let ticks = word(payload, 2)?.wrapping_sub(word(payload, 1)?);
                Activity::Irq { irq: Code::new(set::IRQ, first), ticks: Some(ticks) }
            }
            id::IRQ_UNMAPPED_VECTOR => {
                self.unhandled_vector = None;
                untimed_interrupt(first)
            }
            id::IDLE_ENTRY if first > SHALLOWEST_SLEEP => {
                Activity::IdleState(Some(Code::new(set::IDLE_STATE, first)))
            }
            id::IDLE_EXIT => Activity::IdleState(None),
            _ => return None,
        };
        out.push((time, activity));
        Some(())
    }
}

fn untimed_interrupt(vector: u32) -> Activity {
    Activity::Irq { irq: Code::new(set::VECTOR, vector), ticks: None }
}

/// The address at word `index`, as wide as the event's id says.
#[inline]
fn address(id: u32, payload: &[u8], index: usize) -> Option<u64> {
    if id & WIDE == 0 { word(payload, index).map(u64::from) } else { double_word(payload, index) }
}

/// What a handler's record says of a port, device memory or a register.
#[inline]
fn access(id: u32, payload: &[u8]) -> Option<Activity> {
    let (space, write) = match id & !WIDE {
        id::IOPORT_READ | id::IO_READ => (AddressSpace::Port, false),
        id::IOPORT_WRITE | id::IO_WRITE => (AddressSpace::Port, true),
        id::IOMEM_READ => (AddressSpace::Mmio, false),
        id::IOMEM_WRITE => (AddressSpace::Mmio, true),
        id::MSR_READ => (AddressSpace::Register, false),
        id::MSR_WRITE => (AddressSpace::Register, true),
        _ => return None,
    };
    Some(Activity::ExitAccess { space, address: address(id, payload, 0)?, write: Some(write) })
}

/// Spares a call for the commonest handlers that mean nothing.
#[inline(always)]
fn has_meaning(handler: u32) -> bool {
    !matches!(handler, id::RDTSC | id::CPUID | id::HLT | id::INTR_WINDOW)
}

/// An entry or an exit.
#[inline(always)]
fn transition(time: Ticks, id: u32, payload: &[u8], out: &mut Activities) {
    let set = match id & !(WIDE | NESTED) {
        id::VMENTRY => return push(out, time, || Activity::GuestEntry),
        id::VMEXIT => set::EXIT,
        id::SVM_EXIT => set::SVM_EXIT,
        _ => return,
    };
    let reason = word(payload, 0);
    let pc = address(id, payload, 1).unwrap_or(0);
    push(out, time, || Activity::GuestExit {
        reason: reason.map(|reason| Code::new(set, reason)),
        pc,
    });
}

/// A hypercall, or another way in which a PV guest enters Xen.
#[inline(always)]
fn paravirtual_call(id: u32, payload: &[u8]) -> Option<Code> {
    /// The bits above these say which arguments follow.
    const NUMBER: u32 = 0xf_ffff;
    let (set, value) = match id & !WIDE {
        id::PV_HYPERCALL => (set::HYPERCALL, word(payload, 0)? & NUMBER),
        id::PV_SUBCALL => (set::SUBCALL, word(payload, 0)? & NUMBER),
        id::PV_TRAP..=id::PV_PTWR_PAE => (set::PV_EVENT, id & 0xff),
        id::PV_HYPERCALL_V1 => (set::HYPERCALL, word(payload, if id & WIDE == 0 { 1 } else { 2 })?),
        _ => return None,
    };
    Some(Code::new(set, value))
}
