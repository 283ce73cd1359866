//! The numberings of a Linux source, and what their codes stand for.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use hvtrace_model::{Code, CodeClass, CodeSet, Labels};

use super::names::{self, Names};
use crate::exit_classes::{self, in_set};

/// Which x86 extension a host uses. The numbers are those of `kvm_exit`'s `isa` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// Intel's.
    Vmx = 1,
    /// AMD's.
    Svm = 2,
}

impl Isa {
    /// The key in [`hvtrace_model::Source::properties`].
    pub(crate) const PROPERTY: &str = "isa";

    pub(crate) fn of_field(value: u64) -> Option<Self> {
        [Self::Vmx, Self::Svm].into_iter().find(|&isa| isa as u64 == value)
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        [Self::Vmx, Self::Svm].into_iter().find(|isa| isa.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Vmx => "vmx",
            Self::Svm => "svm",
        }
    }

    pub(crate) fn exits(self) -> Set {
        match self {
            Self::Vmx => Set::VmxExit,
            Self::Svm => Set::SvmExit,
        }
    }
}

/// The `isa` of an exit in [`Set::NamedExit`].
pub(crate) const NAMED_ISA: u64 = 0xff;
/// Far from any real reason, so that one table of labels can hold both.
pub(crate) const FIRST_NAMED_EXIT: u64 = 0x4000_0000;

/// Indices into a source's code sets. Stored files rely on this order: add only at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Set {
    VmxExit,
    SvmExit,
    /// The exception class of an arm64 trap.
    ArmTrap,
    /// Any other way out of an arm64 guest.
    ArmExit,
    /// Exits that a text names without a number, numbered from [`FIRST_NAMED_EXIT`].
    NamedExit,
    /// x86 exits of a trace that never shows which extension it has.
    UnknownExit,
    Irq,
    Vector,
    Softirq,
    Virq,
    X86Hypercall,
    ArmHypercall,
    /// Why a thread is not runnable: the kernel's letter for the state.
    Wait,
    RiscvExit,
    LoongArchExit,
    S390Exit,
    PowerExit,
    UserSpaceExit,
    /// The `errno` with which `KVM_RUN` failed.
    RunError,
    /// The x86 exception behind an exit.
    Exception,
    /// See [`Detail`].
    Detail,
    Signal,
    /// Kernel functions, numbered by [`function_code`].
    Function,
    /// No code is of this set. A recorder stores in it the function of each address in its stacks.
    KernelSymbol,
    /// By the kernel's `dev_t`. A recorder stores their names.
    BlockDevice,
    /// By `cpu_idle`'s index. A recorder stores their names.
    IdleState,
}

impl Set {
    #[inline(always)]
    pub fn code(self, value: u64) -> Code {
        Code::new(self as u16, value as u32)
    }
}

/// What the kernel shows but has no number for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Detail {
    IdleInstruction,
    PowerOff,
    DirectReclaim,
    CgroupReclaim,
    NodeReclaim,
    Compaction,
    AsyncPageFault,
    Freezer,
}

impl Detail {
    const NAMES: Names = &[
        (Self::IdleInstruction as u64, "idle instruction"),
        (Self::PowerOff as u64, "power-off or reset"),
        (Self::DirectReclaim as u64, "direct reclaim"),
        (Self::CgroupReclaim as u64, "reclaim under a cgroup's limit"),
        (Self::NodeReclaim as u64, "reclaim within a NUMA node"),
        (Self::Compaction as u64, "compaction"),
        (Self::AsyncPageFault as u64, "asynchronous page fault"),
        (Self::Freezer as u64, "cgroup freezer"),
    ];

    pub fn code(self) -> Code {
        Set::Detail.code(self as u64)
    }
}

const WAIT_STATES: Names = &[
    (b'D' as u64, "uninterruptible"),
    (b'I' as u64, "idle"),
    (b'P' as u64, "parked"),
    (b'S' as u64, "sleeping"),
    (b'T' as u64, "stopped"),
    (b't' as u64, "traced"),
];

/// Every [`Set`] in order, with the built-in names. A trace's own tables replace them.
pub(crate) fn code_sets() -> Vec<CodeSet> {
    vec![
        kernel_numbers("exit", names::VMX_EXITS),
        kernel_numbers("exit", names::SVM_EXITS),
        kernel_numbers("exit", names::ARM_TRAPS),
        kernel_numbers("exit", names::ARM_EXITS),
        our_numbers("exit", &[]),
        kernel_numbers("exit", &[]),
        kernel_numbers("irq", &[]),
        kernel_numbers("vector", &[]),
        kernel_numbers("softirq", names::SOFTIRQS),
        kernel_numbers("virq", &[]),
        kernel_numbers("hypercall", names::X86_HYPERCALLS),
        kernel_numbers("hypercall", names::ARM_HYPERCALLS),
        our_numbers("state", WAIT_STATES),
        kernel_numbers("exit", names::RISCV_EXITS),
        kernel_numbers("exit", names::LOONGARCH_EXITS),
        kernel_numbers("exit", names::S390_EXITS),
        kernel_numbers("exit", names::POWER_EXITS),
        kernel_numbers("exit to user space", names::USER_SPACE_EXITS),
        kernel_numbers("error", names::RUN_ERRORS),
        CodeSet::new("exception", crate::x86::exceptions()),
        our_numbers("detail", Detail::NAMES),
        kernel_numbers("signal", names::STOP_SIGNALS),
        our_numbers("function", &[]),
        kernel_numbers("kernel_symbol", &[]),
        kernel_numbers("block_device", &[]),
        kernel_numbers("idle_state", &[]),
    ]
}

fn kernel_numbers(noun: &str, names: Names) -> CodeSet {
    CodeSet::new(noun, labels(names))
}

fn our_numbers(noun: &str, names: Names) -> CodeSet {
    CodeSet { synthetic: true, ..kernel_numbers(noun, names) }
}

fn labels(names: Names) -> Labels {
    Arc::new(names.iter().map(|&(number, name)| (number, name.to_string())).collect())
}

/// The names of arm64's exception classes.
pub(crate) fn arm_traps() -> Labels {
    labels(names::ARM_TRAPS)
}

/// The code of a kernel function. It is a checksum of the name, so that every CPU's interpreter
/// gives one function the same code without asking the others.
pub(super) fn function_code(name: &str) -> Code {
    Set::Function.code(crc32fast::hash(name.as_bytes()).into())
}

/// The codes of each class that only Linux has, by their built-in names.
#[rustfmt::skip]
const CLASSED_NAMES: &[(Set, CodeClass, &[&str])] = {
    use CodeClass::*;
    &[
        (Set::ArmExit, Interrupt, &["IRQ"]),

        // WFI is one of the virtual instructions, as LoongArch's `idle` is one of the GSPR exits.
        (Set::RiscvExit, Hypercall, &["SUPERVISOR_SYSCALL", "VIRTUAL_INST_FAULT"]),
        (Set::RiscvExit, MemoryFault,
            &["INST_GUEST_PAGE_FAULT", "LOAD_GUEST_PAGE_FAULT", "STORE_GUEST_PAGE_FAULT"]),
        (Set::RiscvExit, Interrupt,
            &["IRQ_S_SOFT", "IRQ_S_TIMER", "IRQ_S_EXT", "IRQ_S_GEXT", "IRQ_PMU_OVF"]),

        (Set::LoongArchExit, Hypercall, &["HVC", "GSPR"]),
        (Set::LoongArchExit, MemoryFault, &["TLBL", "TLBS", "TLBI", "TLBM"]),
        (Set::LoongArchExit, Interrupt, &["INT"]),

        (Set::S390Exit, Halt, &["Wait state", "Stop request"]),
        (Set::S390Exit, Hypercall, &["Instruction"]),
        (Set::S390Exit, Interrupt, &["Host interruption"]),

        // A POWER guest halts with the hypercall H_CEDE.
        (Set::PowerExit, Hypercall, &["SYSCALL"]),
        (Set::PowerExit, MemoryFault, &["H_DATA_STORAGE", "H_INST_STORAGE"]),
        (Set::PowerExit, Interrupt,
            &["EXTERNAL", "EXTERNAL_HV", "HV_DECREMENTER", "H_DOORBELL", "H_VIRT"]),

        (Set::UserSpaceExit, Halt, &["KVM_EXIT_HLT", "KVM_EXIT_AP_RESET_HOLD"]),
        (Set::UserSpaceExit, Signalled, &["KVM_EXIT_INTR"]),
        (Set::UserSpaceExit, SplitLock, &["KVM_EXIT_X86_BUS_LOCK"]),
        (Set::UserSpaceExit, PowerOff,
            &["KVM_EXIT_SHUTDOWN", "KVM_EXIT_SYSTEM_EVENT", "KVM_EXIT_S390_RESET"]),
        (Set::UserSpaceExit, Fatal, &["KVM_EXIT_FAIL_ENTRY", "KVM_EXIT_INTERNAL_ERROR"]),

        // The host reports a guest's split lock to itself as an alignment check.
        (Set::Exception, SplitLock, &["AC"]),
        (Set::Exception, MemoryFault, &["PF"]),
        (Set::Detail, Halt, &["idle instruction"]),
        (Set::Detail, PowerOff, &["power-off or reset"]),
        (Set::Wait, Uninterruptible, &["uninterruptible"]),
        (Set::Wait, Paused, &["stopped", "traced"]),
    ]
};

/// The sets whose codes are all of one class.
const UNIFORM_CLASSES: [(Set, CodeClass); 2] =
    [(Set::Signal, CodeClass::Paused), (Set::Softirq, CodeClass::SoftInterrupt)];

/// Kernel functions in which a sleep has a known cause.
#[rustfmt::skip]
const FUNCTION_CLASSES: [(CodeClass, &[&str]); 2] = [
    (CodeClass::MemoryFault, &[
        "do_swap_page", "filemap_fault", "shmem_swapin_folio", "shmem_swapin_page",
        "swap_readpage", "swap_read_folio", "handle_userfault", "migration_entry_wait",
        "migration_entry_wait_on_locked", "reclaim_throttle", "throttle_direct_reclaim",
        "mem_cgroup_handle_over_high", "__mem_cgroup_handle_over_high",
    ]),
    // The freezer of cgroup v1.
    (CodeClass::Paused, &["__refrigerator"]),
];

const LAST_ERRNO: u64 = 133;

/// The class of every built-in code that has one.
pub(super) static CLASSES: LazyLock<BTreeMap<Code, CodeClass>> = LazyLock::new(classes);

fn classes() -> BTreeMap<Code, CodeClass> {
    let sets = code_sets();
    let mut classes = BTreeMap::new();
    classes.extend(in_set(Set::VmxExit as u16, exit_classes::VMX));
    classes.extend(in_set(Set::SvmExit as u16, exit_classes::SVM));
    classes.extend(in_set(Set::ArmTrap as u16, exit_classes::ARM64));
    for &(set, class, members) in CLASSED_NAMES {
        for (&value, label) in sets[set as usize].labels.iter() {
            if members.contains(&label.as_str()) {
                classes.insert(set.code(value), class);
            }
        }
    }
    for (set, class) in UNIFORM_CLASSES {
        classes.extend(sets[set as usize].labels.keys().map(|&value| (set.code(value), class)));
    }
    classes.extend((1..=LAST_ERRNO).map(|errno| (Set::RunError.code(errno), CodeClass::Fatal)));
    for (class, functions) in FUNCTION_CLASSES {
        classes.extend(functions.iter().map(|name| (function_code(name), class)));
    }
    classes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_that_is_classed_has_a_number() {
        let sets = code_sets();
        assert_eq!(sets.len(), Set::IdleState as usize + 1);
        for &(set, _, members) in CLASSED_NAMES {
            for member in members {
                let is_named = sets[set as usize].labels.values().any(|label| label == member);
                assert!(is_named, "{set:?} has no {member}");
            }
        }
    }
}
