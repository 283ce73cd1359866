//! What Linux's events mean: KVM's, the scheduler's and those of interrupts.

pub(crate) mod codes;
mod host;
mod plan;
mod threads;
mod told;

use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, AddressSpace, Code, Description, Event, Field, Interpreter, Interpreters,
    Source, Ticks, VirqTarget,
};

use crate::Dialect;
use crate::ftrace::BufferStats;
pub use codes::Isa;
use codes::{NAMED_ISA, Set};
pub use host::{Cgroup, CgroupReading, Host, Names, TscReading, Vcpu};
use plan::{Meaning, Plan, Slot};
use threads::Threads;
use told::Told;

/// The dialect of every source that Linux's tracing wrote.
pub const DIALECT: Dialect = Dialect {
    name: "ftrace",
    interpreters: |source, diagnostics| {
        BufferStats::tell(source, diagnostics);
        interpreters(source)
    },
};

/// The `ret` of an arm64 exit that has an exception class.
const ARM_TRAP: u64 = 2;
/// The bits of a VMX exit reason that are not flags.
const VMX_REASON: u64 = 0xffff;

fn interpreters(source: &Source) -> Interpreters {
    let plan = Arc::new(Plan::new(source));
    Arc::new(move || {
        let threads = Threads::new(plan.numbers_from_names);
        Box::new(Linux { plan: Arc::clone(&plan), threads, irq_names: Told::new() })
    })
}

struct Linux {
    plan: Arc<Plan>,
    threads: Threads,
    irq_names: Told<Set>,
}

/// An event being interpreted, and where its activities go.
struct Record<'a> {
    time: Ticks,
    payload: &'a [u8],
    big_endian: bool,
    out: &'a mut Activities,
}

impl<'a> Record<'a> {
    #[inline(always)]
    fn get(&self, slot: Slot) -> Option<u64> {
        slot.read(self.payload, self.big_endian)
    }

    #[inline(always)]
    fn code(&self, set: Set, slot: Slot) -> Option<Code> {
        self.get(slot).map(|value| code(set, value))
    }

    /// A text field, with whatever follows its NUL.
    #[inline]
    fn bytes(&self, field: &Field) -> Option<&'a [u8]> {
        field.bytes(self.payload, self.big_endian)
    }

    #[inline(always)]
    fn say(&mut self, activity: Activity) {
        self.out.push((self.time, activity));
    }

    #[cold]
    fn describe(&mut self, description: Description) {
        self.say(Activity::Describe(Box::new(description)));
    }
}

#[inline(always)]
fn code(set: Set, value: u64) -> Code {
    Code::new(set as u16, value as u32)
}

fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

impl Interpreter for Linux {
    #[inline(always)]
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        let (time, payload, big_endian) = (event.time, event.payload, self.plan.big_endian);
        self.explain(event.id, &mut Record { time, payload, big_endian, out });
    }

    fn reset(&mut self) {
        self.threads.reset();
    }
}

impl Linux {
    /// Stops at the first field that the payload is too short for.
    #[inline(always)]
    fn explain(&mut self, id: u32, record: &mut Record<'_>) -> Option<()> {
        let Self { plan, threads, irq_names } = self;
        let meaning = plan.meanings.get(id as usize).unwrap_or(&Meaning::Nothing);
        let tid = record.get(Slot::TID)? as u32;
        if let Meaning::Switch(switch) = meaning {
            return threads.switch(switch, record);
        }
        if !threads.is_running(tid) {
            let conclusive = matches!(
                meaning,
                Meaning::Entry { .. } | Meaning::X86Exit { .. } | Meaning::ArmExit { .. }
            );
            if !threads.arrive(tid, conclusive, record) && !matches!(meaning, Meaning::Wake(_)) {
                return None;
            }
        }
        let activity = match *meaning {
            Meaning::Nothing | Meaning::Switch(_) => return None,
            Meaning::Entry { vcpu } => {
                threads.number(tid, vcpu, record);
                Activity::GuestEntry
            }
            Meaning::X86Exit { reason, isa, pc, vcpu } => {
                threads.number(tid, vcpu, record);
                let isa = record.get(isa).unwrap_or(0);
                let reason =
                    record.get(reason).map(|reason| match Isa::of_field(isa).or(plan.isa) {
                        _ if isa == NAMED_ISA => code(Set::NamedExit, reason),
                        Some(Isa::Vmx) => code(Set::VmxExit, reason & VMX_REASON),
                        Some(Isa::Svm) => code(Set::SvmExit, reason),
                        None => code(Set::UnknownExit, reason),
                    });
                Activity::GuestExit { reason, pc: record.get(pc).unwrap_or(0) }
            }
            Meaning::ArmExit { kind, class, pc } => {
                let reason = match record.get(kind) {
                    Some(ARM_TRAP) | None => record.code(Set::ArmTrap, class),
                    Some(kind) => Some(code(Set::ArmExit, kind)),
                };
                Activity::GuestExit { reason, pc: record.get(pc).unwrap_or(0) }
            }
            Meaning::ToUserSpace => Activity::UserSpace(true),
            Meaning::FromUserSpace { when } if record.get(when) == Some(0) => return None,
            Meaning::FromUserSpace { .. } => Activity::UserSpace(false),
            Meaning::Access { space, address, direction, write } => {
                let write = record.get(direction).map(|direction| direction == write);
                Activity::ExitAccess { space, address: record.get(address)?, write }
            }
            Meaning::SystemRegister { ref operands, write } => {
                // Op0, Op1, CRn, CRm and Op2, packed as in the instruction.
                let mut parts = operands.iter().zip([14, 11, 7, 3, 0]);
                let address =
                    parts.try_fold(0, |sum, (&slot, at)| Some(sum | record.get(slot)? << at))?;
                let write = record.get(write).map(|write| write != 0);
                Activity::ExitAccess { space: AddressSpace::Register, address, write }
            }
            Meaning::HaltEnd { nanoseconds, waited } => {
                let scaled = u128::from(record.get(nanoseconds)?) * u128::from(plan.hz?);
                let ticks = (scaled / 1_000_000_000).try_into().ok()?;
                if record.get(waited)? == 0 {
                    Activity::HaltPolled { ticks }
                } else {
                    Activity::HaltWaited { ticks }
                }
            }
            Meaning::OwnVcpu { vcpu } => {
                threads.number(tid, vcpu, record);
                return None;
            }
            Meaning::Inject { level, .. } if record.get(level) == Some(0) => return None,
            Meaning::Inject { irq, vcpu, .. } => Activity::VirqInjected {
                irq: record.code(Set::Virq, irq)?,
                target: VirqTarget::InOwnVm(record.get(vcpu)? as u32),
            },
            Meaning::Take { unless, .. }
                if unless.iter().any(|&flag| record.get(flag).unwrap_or(0) != 0) =>
            {
                return None;
            }
            Meaning::Take { irq, .. } => Activity::VirqTaken(record.code(Set::Virq, irq)?),
            Meaning::Call { set, number } => Activity::Call(record.code(set, number)?),
            Meaning::Wake(ref thread) => Activity::Wake(threads.mention(thread, record)?),
            Meaning::NewTask { ref thread, flags } => {
                return threads.new_task(tid, thread, flags, record);
            }
            Meaning::Rename(ref thread) => return threads.mention(thread, record).map(drop),
            Meaning::Handler { irq, ref name } => {
                let irq = record.code(Set::Irq, irq)?;
                if irq_names.is_news(irq.value, Set::Irq, record.time)
                    && let Some(name) = name.as_ref().and_then(|name| record.bytes(name))
                {
                    record.describe(Description::Code(irq, string(name)));
                }
                Activity::IrqBegin(irq)
            }
            Meaning::Vector { vector, ref name } => {
                let vector = record.code(Set::Vector, vector)?;
                if irq_names.is_news(vector.value, Set::Vector, record.time) {
                    record.describe(Description::Code(vector, name.to_string()));
                }
                Activity::IrqBegin(vector)
            }
            Meaning::Softirq { number } => Activity::IrqBegin(record.code(Set::Softirq, number)?),
            Meaning::IrqEnd { set, number } => Activity::IrqEnd(record.code(set, number)?),
            Meaning::Marker(ref text) => marker(string(record.bytes(text)?).trim_end()),
        };
        record.say(activity);
        Some(())
    }
}

/// A write to `trace_marker`. `B|pid|name` and `E` are the convention for spans.
fn marker(text: &str) -> Activity {
    match text.splitn(3, '|').collect::<Vec<_>>()[..] {
        ["B", _, name] => Activity::SpanBegin(Box::new(name.into())),
        ["E", ..] => Activity::SpanEnd,
        _ => Activity::Marker(Box::new(text.into())),
    }
}
