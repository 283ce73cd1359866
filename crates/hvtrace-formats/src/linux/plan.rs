//! Finds, once for each source, the events that mean something and where their fields lie.

use hvtrace_model::{AddressSpace, EventType, Field, Kind, Location, RunState, Source};

use super::codes::{Isa, Set};

/// An integer field. One that the event lacks has size 0.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Slot {
    offset: u32,
    size: u32,
}

impl Slot {
    /// Where every event has its thread's id.
    pub const TID: Self = Self { offset: 4, size: 4 };

    #[inline(always)]
    pub fn read(self, payload: &[u8], big_endian: bool) -> Option<u64> {
        let bytes = payload.get(self.offset as usize..)?;
        let little = match self.size {
            4 => u32::from_le_bytes(*bytes.first_chunk()?).into(),
            8 => u64::from_le_bytes(*bytes.first_chunk()?),
            2 => u16::from_le_bytes(*bytes.first_chunk()?).into(),
            1 => (*bytes.first()?).into(),
            _ => return None,
        };
        Some(if big_endian { little.swap_bytes() >> (64 - 8 * self.size) } else { little })
    }
}

/// The fields that name a thread in a scheduler event.
#[derive(Clone, Debug)]
pub(super) struct Thread {
    pub tid: Slot,
    pub name: Option<Field>,
    pub priority: Slot,
}

#[derive(Clone, Debug)]
pub(super) struct Switch {
    pub previous: Thread,
    pub next: Thread,
    pub state: Slot,
    /// The bits of `state` that are not runnable, lowest first, with the kernel's letters.
    letters: Vec<(u64, u8)>,
}

impl Switch {
    /// The state that a thread leaves the CPU in, and its letter; `None` if the thread is gone.
    pub fn next_state(&self, bits: u64) -> Option<(RunState, Option<u8>)> {
        match self.letters.iter().find(|(bit, _)| bits & bit != 0) {
            None => Some((RunState::Runnable, None)),
            Some((_, b'X' | b'Z' | b'x')) => None,
            Some(&(_, letter @ (b'T' | b't'))) => Some((RunState::Offline, Some(letter))),
            Some(&(_, letter @ (b'S' | b'D' | b'I' | b'P'))) => {
                Some((RunState::Blocked, Some(letter)))
            }
            Some(_) => Some((RunState::Blocked, None)),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) enum Meaning {
    #[default]
    Nothing,
    Entry {
        vcpu: Slot,
    },
    X86Exit {
        reason: Slot,
        isa: Slot,
        pc: Slot,
        vcpu: Slot,
    },
    ArmExit {
        kind: Slot,
        class: Slot,
        pc: Slot,
    },
    ToUserSpace,
    /// The first sign of a vCPU being back in the kernel; it applies unless `when` is 0.
    FromUserSpace {
        when: Slot,
    },
    /// It is a write if `direction` has the value `write`.
    Access {
        space: AddressSpace,
        address: Slot,
        direction: Slot,
        write: u64,
    },
    SystemRegister {
        operands: Box<[Slot; 5]>,
        write: Slot,
    },
    HaltEnd {
        nanoseconds: Slot,
        waited: Slot,
    },
    /// The thread that logs it is this vCPU.
    OwnVcpu {
        vcpu: Slot,
    },
    Inject {
        irq: Slot,
        vcpu: Slot,
        level: Slot,
    },
    Take {
        irq: Slot,
        unless: [Slot; 2],
    },
    Call {
        set: Set,
        number: Slot,
    },
    Switch(Box<Switch>),
    Wake(Box<Thread>),
    NewTask {
        thread: Box<Thread>,
        flags: Slot,
    },
    Rename(Box<Thread>),
    Handler {
        irq: Slot,
        name: Option<Box<Field>>,
    },
    /// An x86 interrupt that has an event of its own, and is named after it.
    Vector {
        vector: Slot,
        name: Box<str>,
    },
    Softirq {
        number: Slot,
    },
    IrqEnd {
        set: Set,
        number: Slot,
    },
    Marker(Box<Field>),
}

pub(super) struct Plan {
    /// By event id.
    pub meanings: Vec<Meaning>,
    pub big_endian: bool,
    pub hz: Option<u64>,
    /// For exits that do not say.
    pub isa: Option<Isa>,
    /// No entry gives a vCPU's number, so thread names have to.
    pub numbers_from_names: bool,
}

impl Plan {
    pub fn new(source: &Source) -> Self {
        let mut meanings = Vec::new();
        for event in source.schema.iter().filter(|event| event.id <= u16::MAX.into()) {
            if let Some(meaning) = meaning_of(event) {
                meanings.resize(meanings.len().max(event.id as usize + 1), Meaning::Nothing);
                meanings[event.id as usize] = meaning;
            }
        }
        let stated = source.properties.get(Isa::PROPERTY);
        Self {
            meanings,
            big_endian: source.schema.big_endian,
            hz: source.clock.hz,
            isa: [Isa::Vmx, Isa::Svm]
                .into_iter()
                .find(|isa| stated.is_some_and(|s| s == isa.name())),
            numbers_from_names: source
                .schema
                .named("kvm_entry")
                .all(|e| e.field("vcpu_id").is_none()),
        }
    }
}

fn meaning_of(event: &EventType) -> Option<Meaning> {
    use AddressSpace::{Memory, Mmio, Port, Register};
    let need = |name: &str| match event.field(name)?.location {
        Location::Fixed { offset, size } => Some(Slot { offset, size }),
        _ => None,
    };
    let slot = |name: &str| need(name).unwrap_or_default();
    let text = |name: &str| event.field(name).filter(|field| field.kind == Kind::Text).cloned();
    let thread = |tid, name, priority| {
        Some(Thread { tid: need(tid)?, name: text(name), priority: slot(priority) })
    };
    let access = |space, address, direction, write| {
        Some(Meaning::Access { space, address: need(address)?, direction: slot(direction), write })
    };
    Some(match event.name.as_str() {
        "kvm_entry" => Meaning::Entry { vcpu: slot("vcpu_id") },
        "kvm_exit" if event.field("vcpu_pc").is_some() => Meaning::ArmExit {
            kind: need("ret").unwrap_or(slot("idx")),
            class: need("esr_ec").unwrap_or(slot("exit_reason")),
            pc: slot("vcpu_pc"),
        },
        "kvm_exit" => Meaning::X86Exit {
            reason: slot("exit_reason"),
            isa: slot("isa"),
            pc: slot("guest_rip"),
            vcpu: slot("vcpu_id"),
        },
        "kvm_userspace_exit" => Meaning::ToUserSpace,
        "kvm_fpu" => Meaning::FromUserSpace { when: need("load")? },
        "kvm_get_timer_map" => Meaning::FromUserSpace { when: Slot::default() },
        "kvm_pio" => access(Port, "port", "rw", 1)?,
        "kvm_mmio" => access(Mmio, "gpa", "type", 2)?,
        "kvm_fast_mmio" => access(Mmio, "gpa", "", 0)?,
        "kvm_msr" => access(Register, "ecx", "write", 1)?,
        "kvm_page_fault" => access(Memory, "fault_address", "", 0)?,
        "kvm_guest_fault" => access(Memory, "ipa", "", 0)?,
        "kvm_sys_access" => Meaning::SystemRegister {
            operands: Box::new(["Op0", "Op1", "CRn", "CRm", "Op2"].map(slot)),
            write: slot("is_write"),
        },
        "kvm_vcpu_wakeup" => Meaning::HaltEnd { nanoseconds: need("ns")?, waited: need("waited")? },
        "kvm_halt_poll_ns" => Meaning::OwnVcpu { vcpu: need("vcpu_id")? },
        "kvm_apic_accept_irq" => {
            Meaning::Inject { irq: need("vec")?, vcpu: need("apicid")?, level: Slot::default() }
        }
        "vgic_update_irq_pending" => {
            Meaning::Inject { irq: need("irq")?, vcpu: need("vcpu_id")?, level: slot("level") }
        }
        "kvm_inj_virq" => Meaning::Take {
            irq: need("vector").or(need("irq"))?,
            unless: ["soft", "reinjected"].map(slot),
        },
        "kvm_hypercall" => Meaning::Call { set: Set::X86Hypercall, number: need("nr")? },
        "kvm_hvc_arm64" => Meaning::Call { set: Set::ArmHypercall, number: need("r0")? },
        "sched_switch" => Meaning::Switch(Box::new(Switch {
            previous: thread("prev_pid", "prev_comm", "prev_prio")?,
            next: thread("next_pid", "next_comm", "next_prio")?,
            state: need("prev_state")?,
            letters: state_letters(&event.field("prev_state")?.kind),
        })),
        "sched_waking" | "sched_wakeup" | "sched_wakeup_new" => {
            Meaning::Wake(Box::new(thread("pid", "comm", "prio")?))
        }
        "task_newtask" => Meaning::NewTask {
            thread: Box::new(thread("pid", "comm", "")?),
            flags: need("clone_flags")?,
        },
        "task_rename" => Meaning::Rename(Box::new(thread("pid", "newcomm", "")?)),
        "irq_handler_entry" => {
            Meaning::Handler { irq: need("irq")?, name: text("name").map(Box::new) }
        }
        "irq_handler_exit" => Meaning::IrqEnd { set: Set::Irq, number: need("irq")? },
        "softirq_entry" => Meaning::Softirq { number: need("vec")? },
        "softirq_exit" => Meaning::IrqEnd { set: Set::Softirq, number: need("vec")? },
        "print" | "tracing_mark_write" => Meaning::Marker(Box::new(text("buf")?)),
        // The events of `irq_vectors`, known by their shape: a text does not give the system.
        name if event.fields.len() == 2 => match (name.rsplit_once('_')?, need("vector")?) {
            ((name, "entry"), vector) => Meaning::Vector { vector, name: name.into() },
            ((_, "exit"), number) => Meaning::IrqEnd { set: Set::Vector, number },
            _ => return None,
        },
        _ => return None,
    })
}

fn state_letters(kind: &Kind) -> Vec<(u64, u8)> {
    // With no table, only the two bits that have never changed can be named.
    let Kind::Enum(labels) = kind else { return vec![(1, b'S'), (2, b'D'), (0xfc, b'?')] };
    let letter = |(&bit, label): (&u64, &String)| Some((bit, *label.as_bytes().first()?));
    labels.iter().filter_map(letter).filter(|&(_, letter)| letter != b'R').take(64).collect()
}
