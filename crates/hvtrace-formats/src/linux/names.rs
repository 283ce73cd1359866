//! Names for the numbers in Linux's events, for traces that store none.
//!
//! Exits are spelt as the kernel prints them, since a text gives the name alone.

pub(super) type Names = &'static [(u64, &'static str)];

/// Intel's basic exit reasons.
#[rustfmt::skip]
pub(super) const VMX_EXITS: Names = &[
    (0, "EXCEPTION_NMI"), (1, "EXTERNAL_INTERRUPT"), (2, "TRIPLE_FAULT"), (3, "INIT_SIGNAL"),
    (4, "SIPI_SIGNAL"), (7, "INTERRUPT_WINDOW"), (8, "NMI_WINDOW"), (9, "TASK_SWITCH"),
    (10, "CPUID"), (12, "HLT"), (13, "INVD"), (14, "INVLPG"), (15, "RDPMC"), (16, "RDTSC"),
    (18, "VMCALL"), (19, "VMCLEAR"), (20, "VMLAUNCH"), (21, "VMPTRLD"), (22, "VMPTRST"),
    (23, "VMREAD"), (24, "VMRESUME"), (25, "VMWRITE"), (26, "VMOFF"), (27, "VMON"),
    (28, "CR_ACCESS"), (29, "DR_ACCESS"), (30, "IO_INSTRUCTION"), (31, "MSR_READ"),
    (32, "MSR_WRITE"), (33, "INVALID_STATE"), (34, "MSR_LOAD_FAIL"), (36, "MWAIT_INSTRUCTION"),
    (37, "MONITOR_TRAP_FLAG"), (39, "MONITOR_INSTRUCTION"), (40, "PAUSE_INSTRUCTION"),
    (41, "MCE_DURING_VMENTRY"), (43, "TPR_BELOW_THRESHOLD"), (44, "APIC_ACCESS"),
    (45, "EOI_INDUCED"), (46, "GDTR_IDTR"), (47, "LDTR_TR"), (48, "EPT_VIOLATION"),
    (49, "EPT_MISCONFIG"), (50, "INVEPT"), (51, "RDTSCP"), (52, "PREEMPTION_TIMER"),
    (53, "INVVPID"), (54, "WBINVD"), (55, "XSETBV"), (56, "APIC_WRITE"), (57, "RDRAND"),
    (58, "INVPCID"), (59, "VMFUNC"), (60, "ENCLS"), (61, "RDSEED"), (62, "PML_FULL"),
    (63, "XSAVES"), (64, "XRSTORS"), (67, "UMWAIT"), (68, "TPAUSE"), (74, "BUS_LOCK"),
    (75, "NOTIFY"), (76, "SEAMCALL"), (77, "TDCALL"), (84, "MSR_READ_IMM"), (85, "MSR_WRITE_IMM"),
];

/// AMD's exit codes, and the requests of an encrypted guest.
#[rustfmt::skip]
pub(super) const SVM_EXITS: Names = &[
    (0x0, "read_cr0"), (0x2, "read_cr2"), (0x3, "read_cr3"), (0x4, "read_cr4"), (0x8, "read_cr8"),
    (0x10, "write_cr0"), (0x12, "write_cr2"), (0x13, "write_cr3"), (0x14, "write_cr4"),
    (0x18, "write_cr8"), (0x20, "read_dr0"), (0x21, "read_dr1"), (0x22, "read_dr2"),
    (0x23, "read_dr3"), (0x24, "read_dr4"), (0x25, "read_dr5"), (0x26, "read_dr6"),
    (0x27, "read_dr7"), (0x30, "write_dr0"), (0x31, "write_dr1"), (0x32, "write_dr2"),
    (0x33, "write_dr3"), (0x34, "write_dr4"), (0x35, "write_dr5"), (0x36, "write_dr6"),
    (0x37, "write_dr7"), (0x40, "DE excp"), (0x41, "DB excp"), (0x43, "BP excp"), (0x44, "OF excp"),
    (0x45, "BR excp"), (0x46, "UD excp"), (0x47, "NM excp"), (0x48, "DF excp"), (0x4a, "TS excp"),
    (0x4b, "NP excp"), (0x4c, "SS excp"), (0x4d, "GP excp"), (0x4e, "PF excp"), (0x50, "MF excp"),
    (0x51, "AC excp"), (0x52, "MC excp"), (0x53, "XF excp"), (0x60, "interrupt"), (0x61, "nmi"),
    (0x62, "smi"), (0x63, "init"), (0x64, "vintr"), (0x65, "cr0_sel_write"), (0x66, "read_idtr"),
    (0x67, "read_gdtr"), (0x68, "read_ldtr"), (0x69, "read_rt"), (0x6a, "write_idtr"),
    (0x6b, "write_gdtr"), (0x6c, "write_ldtr"), (0x6d, "write_rt"), (0x6e, "rdtsc"),
    (0x6f, "rdpmc"), (0x70, "pushf"), (0x71, "popf"), (0x72, "cpuid"), (0x73, "rsm"),
    (0x74, "iret"), (0x75, "swint"), (0x76, "invd"), (0x77, "pause"), (0x78, "hlt"),
    (0x79, "invlpg"), (0x7a, "invlpga"), (0x7b, "io"), (0x7c, "msr"), (0x7d, "task_switch"),
    (0x7e, "ferr_freeze"), (0x7f, "shutdown"), (0x80, "vmrun"), (0x81, "hypercall"),
    (0x82, "vmload"), (0x83, "vmsave"), (0x84, "stgi"), (0x85, "clgi"), (0x86, "skinit"),
    (0x87, "rdtscp"), (0x88, "icebp"), (0x89, "wbinvd"), (0x8a, "monitor"), (0x8b, "mwait"),
    (0x8d, "xsetbv"), (0x8f, "write_efer_trap"), (0x90, "write_cr0_trap"), (0x94, "write_cr4_trap"),
    (0x98, "write_cr8_trap"), (0xa2, "invpcid"), (0xa5, "buslock"), (0xa6, "idle-halt"),
    (0x400, "npf"), (0x401, "avic_incomplete_ipi"), (0x402, "avic_unaccelerated_access"),
    (0x403, "vmgexit"), (0x8000_0001, "vmgexit_mmio_read"), (0x8000_0002, "vmgexit_mmio_write"),
    (0x8000_0003, "vmgexit_nmi_complete"), (0x8000_0004, "vmgexit_ap_hlt_loop"),
    (0x8000_0005, "vmgexit_ap_jump_table"), (0xffff_ffff, "invalid_guest_state"),
];

/// The exception classes of arm64's traps.
#[rustfmt::skip]
pub(super) const ARM_TRAPS: Names = &[
    (0x0, "UNKNOWN"), (0x1, "WFx"), (0x3, "CP15_32"), (0x4, "CP15_64"), (0x5, "CP14_MR"),
    (0x6, "CP14_LS"), (0x7, "FP_ASIMD"), (0x8, "CP10_ID"), (0x9, "PAC"), (0xc, "CP14_64"),
    (0x15, "SVC64"), (0x16, "HVC64"), (0x17, "SMC64"), (0x18, "SYS64"), (0x19, "SVE"),
    (0x1a, "ERET"), (0x1f, "IMP_DEF"), (0x20, "IABT_LOW"), (0x21, "IABT_CUR"), (0x22, "PC_ALIGN"),
    (0x24, "DABT_LOW"), (0x25, "DABT_CUR"), (0x26, "SP_ALIGN"), (0x28, "FP_EXC32"),
    (0x2c, "FP_EXC64"), (0x2f, "SERROR"), (0x30, "BREAKPT_LOW"), (0x31, "BREAKPT_CUR"),
    (0x32, "SOFTSTP_LOW"), (0x33, "SOFTSTP_CUR"), (0x34, "WATCHPT_LOW"), (0x35, "WATCHPT_CUR"),
    (0x38, "BKPT32"), (0x3a, "VECTOR32"), (0x3c, "BRK64"),
];

/// The ways out of an arm64 guest.
#[rustfmt::skip]
pub(super) const ARM_EXITS: Names = &[
    (0x0, "IRQ"), (0x1, "SERROR"), (0x2, "TRAP"), (0x3, "IL"), (0x0bad_ca11, "HYP_GONE"),
];

/// RISC-V's `scause`. Bit 31 stands for the top bit, which marks an interrupt.
#[rustfmt::skip]
pub(super) const RISCV_EXITS: Names = &[
    (0x0, "INST_MISALIGNED"), (0x1, "INST_ACCESS"), (0x2, "INST_ILLEGAL"), (0x3, "BREAKPOINT"),
    (0x4, "LOAD_MISALIGNED"), (0x5, "LOAD_ACCESS"), (0x6, "STORE_MISALIGNED"),
    (0x7, "STORE_ACCESS"), (0x8, "SYSCALL"), (0x9, "HYPERVISOR_SYSCALL"),
    (0xa, "SUPERVISOR_SYSCALL"), (0xc, "INST_PAGE_FAULT"), (0xd, "LOAD_PAGE_FAULT"),
    (0xf, "STORE_PAGE_FAULT"), (0x14, "INST_GUEST_PAGE_FAULT"), (0x15, "LOAD_GUEST_PAGE_FAULT"),
    (0x16, "VIRTUAL_INST_FAULT"), (0x17, "STORE_GUEST_PAGE_FAULT"), (0x8000_0001, "IRQ_S_SOFT"),
    (0x8000_0005, "IRQ_S_TIMER"), (0x8000_0009, "IRQ_S_EXT"), (0x8000_000c, "IRQ_S_GEXT"),
    (0x8000_000d, "IRQ_PMU_OVF"),
];

/// LoongArch's exception codes.
#[rustfmt::skip]
pub(super) const LOONGARCH_EXITS: Names = &[
    (0, "INT"), (1, "TLBL"), (2, "TLBS"), (3, "TLBI"), (4, "TLBM"), (5, "TLBNR"), (6, "TLBNX"),
    (7, "TLBPE"), (8, "ADE"), (9, "ALE"), (10, "BCE"), (11, "SYS"), (12, "BP"), (13, "INE"),
    (14, "IPE"), (15, "FPDIS"), (16, "LSXDIS"), (17, "LASXDIS"), (18, "FPE"), (19, "WATCH"),
    (20, "BTDIS"), (21, "BTE"), (22, "GSPR"), (23, "HVC"), (24, "GCM"),
];

/// s390's interception codes.
#[rustfmt::skip]
pub(super) const S390_EXITS: Names = &[
    (0x0, "Host interruption"), (0x4, "Instruction"), (0x8, "Program interruption"),
    (0xc, "Instruction and program interruption"), (0x10, "External request"),
    (0x14, "External interruption"), (0x18, "I/O request"), (0x1c, "Wait state"),
    (0x20, "Validity"), (0x28, "Stop request"), (0x2c, "Operation exception"),
    (0x38, "Partial-execution"), (0x3c, "I/O interruption"), (0x40, "I/O instruction"),
    (0x48, "Timing subset"),
];

/// POWER's interrupt vectors. The kernel prints a number for 0, for 0xe60 to 0xea0, and from 0xf60.
#[rustfmt::skip]
pub(super) const POWER_EXITS: Names = &[
    (0x0, "NONE"), (0x100, "SYSTEM_RESET"), (0x200, "MACHINE_CHECK"), (0x300, "DATA_STORAGE"),
    (0x380, "DATA_SEGMENT"), (0x400, "INST_STORAGE"), (0x480, "INST_SEGMENT"), (0x500, "EXTERNAL"),
    (0x502, "EXTERNAL_HV"), (0x600, "ALIGNMENT"), (0x700, "PROGRAM"), (0x800, "FP_UNAVAIL"),
    (0x900, "DECREMENTER"), (0x980, "HV_DECREMENTER"), (0xc00, "SYSCALL"), (0xd00, "TRACE"),
    (0xe00, "H_DATA_STORAGE"), (0xe20, "H_INST_STORAGE"), (0xe40, "H_EMUL_ASSIST"), (0xe60, "HMI"),
    (0xe80, "H_DOORBELL"), (0xea0, "H_VIRT"), (0xf00, "PERFMON"), (0xf20, "ALTIVEC"),
    (0xf40, "VSX"), (0xf60, "FAC_UNAVAIL"), (0xf80, "H_FAC_UNAVAIL"),
];

/// Why `KVM_RUN` returns to the VMM.
#[rustfmt::skip]
pub(super) const USER_SPACE_EXITS: Names = &[
    (0, "KVM_EXIT_UNKNOWN"), (1, "KVM_EXIT_EXCEPTION"), (2, "KVM_EXIT_IO"),
    (3, "KVM_EXIT_HYPERCALL"), (4, "KVM_EXIT_DEBUG"), (5, "KVM_EXIT_HLT"), (6, "KVM_EXIT_MMIO"),
    (7, "KVM_EXIT_IRQ_WINDOW_OPEN"), (8, "KVM_EXIT_SHUTDOWN"), (9, "KVM_EXIT_FAIL_ENTRY"),
    (10, "KVM_EXIT_INTR"), (11, "KVM_EXIT_SET_TPR"), (12, "KVM_EXIT_TPR_ACCESS"),
    (13, "KVM_EXIT_S390_SIEIC"), (14, "KVM_EXIT_S390_RESET"), (15, "KVM_EXIT_DCR"),
    (16, "KVM_EXIT_NMI"), (17, "KVM_EXIT_INTERNAL_ERROR"), (18, "KVM_EXIT_OSI"),
    (19, "KVM_EXIT_PAPR_HCALL"), (20, "KVM_EXIT_S390_UCONTROL"), (21, "KVM_EXIT_WATCHDOG"),
    (22, "KVM_EXIT_S390_TSCH"), (23, "KVM_EXIT_EPR"), (24, "KVM_EXIT_SYSTEM_EVENT"),
    (25, "KVM_EXIT_S390_STSI"), (26, "KVM_EXIT_IOAPIC_EOI"), (27, "KVM_EXIT_HYPERV"),
    (28, "KVM_EXIT_ARM_NISV"), (29, "KVM_EXIT_X86_RDMSR"), (30, "KVM_EXIT_X86_WRMSR"),
    (31, "KVM_EXIT_DIRTY_RING_FULL"), (32, "KVM_EXIT_AP_RESET_HOLD"), (33, "KVM_EXIT_X86_BUS_LOCK"),
    (34, "KVM_EXIT_XEN"), (35, "KVM_EXIT_RISCV_SBI"), (36, "KVM_EXIT_RISCV_CSR"),
    (37, "KVM_EXIT_NOTIFY"), (38, "KVM_EXIT_LOONGARCH_IOCSR"), (39, "KVM_EXIT_MEMORY_FAULT"),
];

/// The errors of `KVM_RUN` at which a VMM gives its vCPU up.
#[rustfmt::skip]
pub(super) const RUN_ERRORS: Names = &[
    (5, "EIO from KVM_RUN"), (8, "ENOEXEC from KVM_RUN"), (12, "ENOMEM from KVM_RUN"),
    (14, "EFAULT from KVM_RUN"), (22, "EINVAL from KVM_RUN"), (38, "ENOSYS from KVM_RUN"),
    (133, "EHWPOISON from KVM_RUN"),
];

/// KVM's own hypercalls on x86.
#[rustfmt::skip]
pub(super) const X86_HYPERCALLS: Names = &[
    (1, "VAPIC_POLL_IRQ"), (5, "KICK_CPU"), (9, "CLOCK_PAIRING"), (10, "SEND_IPI"),
    (11, "SCHED_YIELD"), (12, "MAP_GPA_RANGE"),
];

/// The function ids of SMCCC and PSCI.
#[rustfmt::skip]
pub(super) const ARM_HYPERCALLS: Names = &[
    (0x8000_0000, "SMCCC_VERSION"), (0x8000_0001, "SMCCC_ARCH_FEATURES"),
    (0x8400_0000, "PSCI_VERSION"), (0x8400_0002, "CPU_OFF"), (0x8400_0008, "SYSTEM_OFF"),
    (0x8400_0009, "SYSTEM_RESET"), (0x8400_000a, "PSCI_FEATURES"), (0xc400_0001, "CPU_SUSPEND"),
    (0xc400_0003, "CPU_ON"), (0xc400_0004, "AFFINITY_INFO"), (0xc400_0053, "TRNG_RND64"),
];

/// The kernel's soft interrupts.
#[rustfmt::skip]
pub(super) const SOFTIRQS: Names = &[
    (0, "HI"), (1, "TIMER"), (2, "NET_TX"), (3, "NET_RX"), (4, "BLOCK"), (5, "IRQ_POLL"),
    (6, "TASKLET"), (7, "SCHED"), (8, "HRTIMER"), (9, "RCU"),
];

/// The signals that stop a process.
#[rustfmt::skip]
pub(super) const STOP_SIGNALS: Names = &[
    (19, "SIGSTOP"), (20, "SIGTSTP"), (21, "SIGTTIN"), (22, "SIGTTOU"),
];
