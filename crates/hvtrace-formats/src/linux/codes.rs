//! The dialect's numberings, and names for them where a trace stores none.

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace_model::CodeSet;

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

    pub(crate) fn name(self) -> &'static str {
        if self == Self::Vmx { "vmx" } else { "svm" }
    }

    pub(crate) fn exits(self) -> Set {
        if self == Self::Vmx { Set::VmxExit } else { Set::SvmExit }
    }
}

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
}

/// The `isa` of an exit in [`Set::NamedExit`].
pub(crate) const NAMED_ISA: u64 = 0xff;
/// Far from any real reason, so that one table of labels can hold both.
pub(crate) const FIRST_NAMED_EXIT: u64 = 0x4000_0000;

/// For each [`Set`]: what one of it is called, whether its numbers are ours, and its labels.
const SETS: [(&str, bool, &str); 13] = [
    ("exit", false, VMX_EXITS),
    ("exit", false, SVM_EXITS),
    ("exit", false, ARM_TRAPS),
    ("exit", false, "0=IRQ,SERROR,TRAP,IL,badca11=HYP_GONE"),
    ("exit", true, ""),
    ("exit", false, ""),
    ("irq", false, ""),
    ("vector", false, ""),
    ("softirq", false, "0=HI,TIMER,NET_TX,NET_RX,BLOCK,IRQ_POLL,TASKLET,SCHED,HRTIMER,RCU"),
    ("virq", false, ""),
    ("hypercall", false, X86_HYPERCALLS),
    ("hypercall", false, ARM_HYPERCALLS),
    ("state", true, "44=uninterruptible,49=idle,50=parked,53=sleeping,stopped,74=traced"),
];

/// Every [`Set`], with the built-in names. A trace's own tables replace them.
pub(crate) fn code_sets() -> Vec<CodeSet> {
    let set = |&(name, synthetic, table): &(&str, bool, &str)| CodeSet {
        name: name.into(),
        labels: Arc::new(labels(table)),
        synthetic,
        hex: false,
    };
    SETS.iter().map(set).collect()
}

/// The names of arm64's exception classes.
pub(crate) fn arm_traps() -> hvtrace_model::Labels {
    Arc::new(labels(ARM_TRAPS))
}

/// Reads a list in which `hex=` sets the number, and any other name follows the one before.
fn labels(table: &str) -> BTreeMap<u64, String> {
    let mut next = 0;
    let entry = |entry: &str| {
        let (number, name) = entry.split_once('=').unwrap_or(("", entry));
        let number = u64::from_str_radix(number, 16).unwrap_or(next);
        next = number + 1;
        (number, name.to_string())
    };
    table.split_terminator(',').map(entry).collect()
}

// Exit reasons are spelt as the kernel prints them, since a text gives the name alone.
const VMX_EXITS: &str = "0=EXCEPTION_NMI,EXTERNAL_INTERRUPT,TRIPLE_FAULT,INIT_SIGNAL,SIPI_SIGNAL,\
    7=INTERRUPT_WINDOW,NMI_WINDOW,TASK_SWITCH,CPUID,c=HLT,INVD,INVLPG,RDPMC,RDTSC,12=VMCALL,VMCLEAR,\
    VMLAUNCH,VMPTRLD,VMPTRST,VMREAD,VMRESUME,VMWRITE,VMOFF,VMON,CR_ACCESS,DR_ACCESS,IO_INSTRUCTION,\
    MSR_READ,MSR_WRITE,INVALID_STATE,MSR_LOAD_FAIL,24=MWAIT_INSTRUCTION,MONITOR_TRAP_FLAG,\
    27=MONITOR_INSTRUCTION,PAUSE_INSTRUCTION,MCE_DURING_VMENTRY,2b=TPR_BELOW_THRESHOLD,APIC_ACCESS,\
    EOI_INDUCED,GDTR_IDTR,LDTR_TR,EPT_VIOLATION,EPT_MISCONFIG,INVEPT,RDTSCP,PREEMPTION_TIMER,INVVPID,\
    WBINVD,XSETBV,APIC_WRITE,RDRAND,INVPCID,VMFUNC,ENCLS,RDSEED,PML_FULL,XSAVES,XRSTORS,43=UMWAIT,\
    TPAUSE,4a=BUS_LOCK,NOTIFY";

const SVM_EXITS: &str = "0=read_cr0,2=read_cr2,read_cr3,read_cr4,8=read_cr8,10=write_cr0,\
    12=write_cr2,write_cr3,write_cr4,18=write_cr8,20=read_dr0,read_dr1,read_dr2,read_dr3,read_dr4,\
    read_dr5,read_dr6,read_dr7,30=write_dr0,write_dr1,write_dr2,write_dr3,write_dr4,write_dr5,\
    write_dr6,write_dr7,40=DE excp,DB excp,43=BP excp,OF excp,BR excp,UD excp,NM excp,DF excp,\
    4a=TS excp,NP excp,SS excp,GP excp,PF excp,50=MF excp,AC excp,MC excp,XF excp,60=interrupt,nmi,\
    smi,init,vintr,cr0_sel_write,read_idtr,read_gdtr,read_ldtr,read_rt,write_idtr,write_gdtr,\
    write_ldtr,write_rt,rdtsc,rdpmc,pushf,popf,cpuid,rsm,iret,swint,invd,pause,hlt,invlpg,invlpga,io,\
    msr,task_switch,ferr_freeze,shutdown,vmrun,hypercall,vmload,vmsave,stgi,clgi,skinit,rdtscp,icebp,\
    wbinvd,monitor,mwait,8d=xsetbv,8f=write_efer_trap,write_cr0_trap,94=write_cr4_trap,\
    98=write_cr8_trap,a2=invpcid,400=npf,avic_incomplete_ipi,avic_unaccelerated_access,vmgexit,\
    ffffffff=invalid_guest_state";

const ARM_TRAPS: &str = "0=UNKNOWN,WFx,3=CP15_32,CP15_64,CP14_MR,CP14_LS,FP_ASIMD,CP10_ID,PAC,\
    c=CP14_64,15=SVC64,HVC64,SMC64,SYS64,SVE,1f=IMP_DEF,IABT_LOW,IABT_CUR,PC_ALIGN,24=DABT_LOW,\
    DABT_CUR,SP_ALIGN,28=FP_EXC32,2c=FP_EXC64,2f=SERROR,BREAKPT_LOW,BREAKPT_CUR,SOFTSTP_LOW,\
    SOFTSTP_CUR,WATCHPT_LOW,WATCHPT_CUR,38=BKPT32,3a=VECTOR32,3c=BRK64";

const X86_HYPERCALLS: &str =
    "1=VAPIC_POLL_IRQ,5=KICK_CPU,9=CLOCK_PAIRING,SEND_IPI,SCHED_YIELD,MAP_GPA_RANGE";

const ARM_HYPERCALLS: &str = "80000000=SMCCC_VERSION,SMCCC_ARCH_FEATURES,84000000=PSCI_VERSION,\
    84000002=CPU_OFF,84000008=SYSTEM_OFF,SYSTEM_RESET,PSCI_FEATURES,c4000001=CPU_SUSPEND,\
    c4000003=CPU_ON,AFFINITY_INFO,c4000053=TRNG_RND64";
