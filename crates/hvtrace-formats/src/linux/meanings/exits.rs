//! Into a guest and out of it on each architecture, to the VMM and back, and halts.

use hvtrace_model::{Activity, AddressSpace, Code, Description, TaskInfo, TaskKey};

use crate::linux::codes::{CLASSES, Detail, Isa, NAMED_ISA, Set};
use crate::linux::cpu::Cpu;
use crate::linux::record::{Number, Record};
use crate::linux::rule::{Layout, Logger, Rule, rule, to_ticks};

pub fn entry(layout: Layout<'_>) -> Option<Rule> {
    let vcpu_id = vcpu_id(layout);
    rule(Logger::Runs, move |cpu, record| {
        identify_vcpu(cpu, record, vcpu_id);
        cpu.handlers.clear();
        cpu.fast_path.see_entry();
        record.say(Activity::GuestEntry);
        Some(())
    })
}

/// Five architectures have a `kvm_exit`, each with fields of its own.
pub fn exit(layout: Layout<'_>) -> Option<Rule> {
    if layout.has("vcpu_pc") {
        arm_exit(layout)
    } else if layout.has("scause") {
        riscv_exit(layout)
    } else if layout.has("reason") && layout.has("pc") {
        numbered_exit(layout, Set::LoongArchExit, "reason", "pc")
    } else {
        x86_exit(layout)
    }
}

pub fn s390_exit(layout: Layout<'_>) -> Option<Rule> {
    numbered_exit(layout, Set::S390Exit, "icptcode", "pswaddr")
}

pub fn power_exit(layout: Layout<'_>) -> Option<Rule> {
    numbered_exit(layout, Set::PowerExit, "trap", "pc")
}

/// An exit whose reason is one field.
fn numbered_exit(layout: Layout<'_>, set: Set, reason: &str, pc: &str) -> Option<Rule> {
    let reason = layout.required(reason)?;
    let pc = layout.optional(pc);
    let vcpu_id = vcpu_id(layout);
    rule(Logger::Runs, move |cpu, record| {
        identify_vcpu(cpu, record, vcpu_id);
        say_exit(record, record.code(set, reason), pc);
        Some(())
    })
}

fn arm_exit(layout: Layout<'_>) -> Option<Rule> {
    /// The one kind of exit that has an exception class.
    const TRAP: u64 = 2;
    let kind = layout.any_of(&["ret", "idx"]);
    let class = layout.any_of(&["esr_ec", "exit_reason"]);
    let pc = layout.optional("vcpu_pc");
    rule(Logger::Runs, move |_, record| {
        let reason = match record.get(kind) {
            Some(TRAP) | None => record.code(Set::ArmTrap, class),
            Some(kind) => Some(Set::ArmExit.code(kind)),
        };
        say_exit(record, reason, pc);
        Some(())
    })
}

fn riscv_exit(layout: Layout<'_>) -> Option<Rule> {
    const VIRTUAL_INSTRUCTION: u64 = 22;
    const WFI: u64 = 0x1050_0073;
    let cause = layout.required("scause")?;
    let instruction = layout.optional("stval");
    let pc = layout.optional("sepc");
    rule(Logger::Runs, move |_, record| {
        // The top bit marks an interrupt. A code has 32 bits, so it moves down to bit 31.
        let cause = record.get(cause)?;
        say_exit(record, Some(Set::RiscvExit.code(cause >> 63 << 31 | cause)), pc);
        if cause == VIRTUAL_INSTRUCTION && record.get(instruction) == Some(WFI) {
            record.say(Activity::ExitDetail(Detail::IdleInstruction.code()));
        }
        Some(())
    })
}

/// LoongArch says in an event of its own that an exit was for the `idle` instruction.
pub fn idle_instruction(_: Layout<'_>) -> Option<Rule> {
    rule(Logger::IsSubject, |_, record| {
        record.say(Activity::ExitDetail(Detail::IdleInstruction.code()));
        Some(())
    })
}

fn x86_exit(layout: Layout<'_>) -> Option<Rule> {
    // POWER's kinds of KVM that need no hypervisor mode log exits too, by `exit_nr`.
    layout.required("exit_reason").or(layout.required("exit_nr"))?;
    let exit = X86Exit::new(layout);
    rule(Logger::Runs, move |cpu, record| {
        exit.explain(cpu, record);
        Some(())
    })
}

struct X86Exit {
    reason: Number,
    isa: Number,
    pc: Number,
    vcpu_id: Number,
    /// Which exception or interrupt caused the exit.
    interruption: Number,
    /// Exists only where no `kvm_pio` will give the port.
    port_qualification: Number,
    /// For exits that do not say which extension they are of.
    source_isa: Option<Isa>,
}

impl X86Exit {
    /// The bits of a VMX reason that are not flags.
    const VMX_BASIC_REASON: u64 = 0xffff;
    const VMX_EXCEPTION: u64 = 0;
    const VMX_PORT: u64 = 30;
    const VMX_MSR_WRITE: u64 = 32;
    const VMX_PREEMPTION_TIMER: u64 = 52;
    const SVM_PORT: u64 = 0x7b;

    fn new(layout: Layout<'_>) -> Self {
        let stated_isa = layout.source.properties.get(Isa::PROPERTY);
        Self {
            reason: layout.optional("exit_reason"),
            isa: layout.optional("isa"),
            pc: layout.optional("guest_rip"),
            vcpu_id: vcpu_id(layout),
            // Before 5.10, VMX logged it as `info2`.
            interruption: layout.any_of(&["intr_info", "info2"]),
            port_qualification: match layout.source_has("kvm_pio") {
                true => Number::default(),
                false => layout.optional("info1"),
            },
            source_isa: stated_isa.and_then(|name| Isa::from_name(name)),
        }
    }

    #[inline(always)]
    fn explain(&self, cpu: &mut Cpu, record: &mut Record<'_>) {
        if let Some(time) = cpu.fast_path.take_unlogged_entry(record.tid) {
            record.say_at(time, Activity::GuestEntry);
        }
        identify_vcpu(cpu, record, self.vcpu_id);
        let Some(reason) = record.get(self.reason) else { return say_exit(record, None, self.pc) };
        let isa = record.get(self.isa).unwrap_or(0);
        match Isa::of_field(isa).or(self.source_isa) {
            _ if isa == NAMED_ISA => say_exit(record, Some(Set::NamedExit.code(reason)), self.pc),
            Some(Isa::Vmx) => self.explain_vmx(reason & Self::VMX_BASIC_REASON, cpu, record),
            Some(Isa::Svm) => {
                say_exit(record, Some(Set::SvmExit.code(reason)), self.pc);
                if reason == Self::SVM_PORT {
                    self.say_port(record, 1 << 0);
                }
            }
            None => say_exit(record, Some(Set::UnknownExit.code(reason)), self.pc),
        }
    }

    #[inline(always)]
    fn explain_vmx(&self, reason: u64, cpu: &mut Cpu, record: &mut Record<'_>) {
        say_exit(record, Some(Set::VmxExit.code(reason)), self.pc);
        match reason {
            Self::VMX_MSR_WRITE | Self::VMX_PREEMPTION_TIMER => {
                cpu.fast_path.see_fast_exit(record.tid, record.time);
            }
            Self::VMX_PORT => self.say_port(record, 1 << 3),
            Self::VMX_EXCEPTION => {
                if let Some(vector) = record.get(self.interruption).and_then(vmx_vector) {
                    say_detail(record, Set::Exception.code(vector));
                }
            }
            _ => {}
        }
    }

    /// Both vendors put the port in bits 16 to 31, but differ in the bit that marks a read.
    fn say_port(&self, record: &mut Record<'_>, read_bit: u64) {
        if let Some(qualification) = record.get(self.port_qualification).filter(|&it| it != 0) {
            record.say(Activity::ExitAccess {
                space: AddressSpace::Port,
                address: qualification >> 16 & 0xffff,
                write: Some(qualification & read_bit == 0),
            });
        }
    }
}

/// The vector in VMX's "interruption information", if that is valid.
pub(super) fn vmx_vector(information: u64) -> Option<u64> {
    const VALID: u64 = 1 << 31;
    (information & VALID != 0).then_some(information & 0xff)
}

#[inline(always)]
fn say_exit(record: &mut Record<'_>, reason: Option<Code>, pc: Number) {
    record.say(Activity::GuestExit { reason, pc: record.get(pc).unwrap_or(0) });
}

/// Only a detail that has a class tells the engine anything.
fn say_detail(record: &mut Record<'_>, detail: Code) {
    if CLASSES.contains_key(&detail) {
        record.say(Activity::ExitDetail(detail));
    }
}

/// s390 calls it `id`. arm64 and RISC-V log none.
fn vcpu_id(layout: Layout<'_>) -> Number {
    layout.any_of(&["vcpu_id", "id"])
}

/// Passes on KVM's id for the logging vCPU. On x86 that is its APIC id, which has gaps where the
/// VMM's own count has none.
#[inline(always)]
fn identify_vcpu(cpu: &mut Cpu, record: &mut Record<'_>, vcpu_id: Number) {
    if let Some(id) = record.get(vcpu_id).map(|id| id as u32)
        && cpu.vcpu_ids.insert(record.tid, id, record.time)
        && record.tid != 0
    {
        let task = TaskInfo::new(TaskKey::thread(record.tid));
        record.describe(Description::Task(TaskInfo { hardware_id: Some(id), ..task }));
    }
}

/// An event that tells only which vCPU logs it.
pub fn own_vcpu_id(layout: Layout<'_>) -> Option<Rule> {
    let vcpu_id = layout.required("vcpu_id")?;
    rule(Logger::IsSubject, move |cpu, record| {
        identify_vcpu(cpu, record, vcpu_id);
        Some(())
    })
}

pub fn to_user_space(layout: Layout<'_>) -> Option<Rule> {
    let reason = layout.optional("reason");
    let errno = layout.optional("errno");
    rule(Logger::IsSubject, move |cpu, record| {
        cpu.fast_path.rule_out();
        if let Some(detail) = user_space_detail(record.get(reason), record.signed(errno)) {
            say_detail(record, detail);
        }
        record.say(Activity::UserSpace(true));
        Some(())
    })
}

/// Why `KVM_RUN` returns, unless it is for the VMM's daily work.
fn user_space_detail(reason: Option<u64>, errno: Option<i32>) -> Option<Code> {
    const EINTR: u32 = 4;
    const EAGAIN: u32 = 11;
    const EXIT_IO: u64 = 2;
    const EXIT_MMIO: u64 = 6;
    const EXIT_INTR: u64 = 10;
    const EXIT_MEMORY_FAULT: u64 = 39;
    let error = errno.filter(|&errno| errno < 0).map(i32::unsigned_abs);
    match (error, reason) {
        (Some(EINTR), _) => Some(Set::UserSpaceExit.code(EXIT_INTR)),
        // A vCPU that was waiting to be started is told to try again.
        (Some(EAGAIN), _) => None,
        // The one failure that is a request: the VMM is to make a page private or shared.
        (Some(_), Some(EXIT_MEMORY_FAULT)) => None,
        // With any other error, the reason is left over from an earlier return.
        (Some(error), _) => Some(Set::RunError.code(error.into())),
        (None, Some(EXIT_IO | EXIT_MMIO) | None) => None,
        (None, Some(reason)) => Some(Set::UserSpaceExit.code(reason)),
    }
}

/// No event marks the return from the VMM, so the first sign of it serves: x86 loads the guest's
/// FPU, and arm64 looks up its timers.
pub fn from_user_space(layout: Layout<'_>) -> Option<Rule> {
    let load = layout.optional("load");
    rule(Logger::IsSubject, move |_, record| {
        if record.get(load) != Some(0) {
            record.say(Activity::UserSpace(false));
        }
        Some(())
    })
}

pub fn halt_end(layout: Layout<'_>) -> Option<Rule> {
    let nanoseconds = layout.required("ns")?;
    let waited = layout.required("waited")?;
    let hz = layout.source.clock.hz;
    rule(Logger::IsSubject, move |_, record| {
        let ticks = to_ticks(record.get(nanoseconds)?, hz)?;
        record.say(match record.get(waited)? {
            0 => Activity::HaltPolled { ticks },
            _ => Activity::HaltWaited { ticks },
        });
        Some(())
    })
}

pub fn x86_hypercall(layout: Layout<'_>) -> Option<Rule> {
    hypercall(Set::X86Hypercall, layout.required("nr")?)
}

pub fn arm_hypercall(layout: Layout<'_>) -> Option<Rule> {
    hypercall(Set::ArmHypercall, layout.required("r0")?)
}

fn hypercall(set: Set, number: Number) -> Option<Rule> {
    rule(Logger::IsSubject, move |_, record| {
        record.say(Activity::Call(record.code(set, number)?));
        Some(())
    })
}
