//! The names of the ports and registers that guests touch most.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use hvtrace_model::AddressSpace;

/// Every name, by its address in an [`hvtrace_model::Activity::ExitAccess`]. One table serves x86
/// and arm64: the numbers of their registers do not meet.
pub(crate) fn address_names() -> BTreeMap<(AddressSpace, u64), String> {
    let mut names = BTreeMap::new();
    for (ports, name) in PORTS {
        for port in ports.clone() {
            names.insert((AddressSpace::Port, port), name.to_string());
        }
    }
    for &(number, name) in MODEL_SPECIFIC_REGISTERS {
        names.insert((AddressSpace::Register, number), name.into());
    }
    for &(operands, name) in ARM_SYSTEM_REGISTERS {
        names.insert((AddressSpace::Register, arm_register_number(operands)), name.into());
    }
    names
}

/// Op0, Op1, CRn, CRm and Op2, packed as they are in the instruction.
pub(crate) fn arm_register_number([op0, op1, crn, crm, op2]: [u64; 5]) -> u64 {
    op0 << 14 | op1 << 11 | crn << 7 | crm << 3 | op2
}

/// The ports of a PC, with ACPI's where SeaBIOS and OVMF put them.
const PORTS: &[(RangeInclusive<u64>, &str)] = &[
    (0x20..=0x21, "PIC"),
    (0x40..=0x43, "PIT"),
    (0x60..=0x60, "keyboard"),
    (0x61..=0x61, "NMI status and speaker"),
    (0x64..=0x64, "keyboard controller"),
    (0x70..=0x71, "RTC"),
    (0x80..=0x80, "POST code or I/O delay"),
    (0xa0..=0xa1, "second PIC"),
    (0xb2..=0xb3, "APM"),
    (0x170..=0x177, "second IDE"),
    (0x1ce..=0x1cf, "Bochs VBE"),
    (0x1f0..=0x1f7, "IDE"),
    (0x2f8..=0x2ff, "COM2"),
    (0x3c0..=0x3df, "VGA"),
    (0x3f8..=0x3ff, "COM1"),
    (0x402..=0x402, "firmware debug console"),
    (0x505..=0x505, "pvpanic"),
    (0x510..=0x511, "fw_cfg"),
    (0x604..=0x604, "ACPI power control"),
    (0x608..=0x608, "ACPI PM timer"),
    (0xcf8..=0xcf8, "PCI configuration address"),
    (0xcf9..=0xcf9, "reset"),
    (0xcfc..=0xcff, "PCI configuration data"),
    (0x5658..=0x5658, "VMware backdoor"),
    (0xb004..=0xb004, "ACPI power control"),
    (0xb008..=0xb008, "ACPI PM timer"),
];

/// x86's, with those that KVM and Hyper-V add.
#[rustfmt::skip]
const MODEL_SPECIFIC_REGISTERS: &[(u64, &str)] = &[
    (0x10, "IA32_TSC"), (0x11, "KVM_WALL_CLOCK"), (0x12, "KVM_SYSTEM_TIME"),
    (0x17, "IA32_PLATFORM_ID"), (0x1b, "IA32_APIC_BASE"), (0x34, "SMI_COUNT"),
    (0x3a, "IA32_FEATURE_CONTROL"), (0x3b, "IA32_TSC_ADJUST"), (0x48, "IA32_SPEC_CTRL"),
    (0x49, "IA32_PRED_CMD"), (0x8b, "IA32_BIOS_SIGN_ID"), (0xc1, "IA32_PMC0"), (0xc2, "IA32_PMC1"),
    (0xc3, "IA32_PMC2"), (0xc4, "IA32_PMC3"), (0xce, "PLATFORM_INFO"),
    (0xe1, "IA32_UMWAIT_CONTROL"), (0xe7, "IA32_MPERF"), (0xe8, "IA32_APERF"),
    (0xfe, "IA32_MTRRCAP"), (0x10a, "IA32_ARCH_CAPABILITIES"), (0x10b, "IA32_FLUSH_CMD"),
    (0x122, "IA32_TSX_CTRL"), (0x140, "MISC_FEATURES_ENABLES"), (0x174, "IA32_SYSENTER_CS"),
    (0x175, "IA32_SYSENTER_ESP"), (0x176, "IA32_SYSENTER_EIP"), (0x179, "IA32_MCG_CAP"),
    (0x17a, "IA32_MCG_STATUS"), (0x186, "IA32_PERFEVTSEL0"), (0x187, "IA32_PERFEVTSEL1"),
    (0x188, "IA32_PERFEVTSEL2"), (0x189, "IA32_PERFEVTSEL3"), (0x198, "IA32_PERF_STATUS"),
    (0x199, "IA32_PERF_CTL"), (0x1a0, "IA32_MISC_ENABLE"), (0x1c4, "IA32_XFD"),
    (0x1d9, "IA32_DEBUGCTL"), (0x277, "IA32_PAT"), (0x2ff, "IA32_MTRR_DEF_TYPE"),
    (0x309, "IA32_FIXED_CTR0"), (0x30a, "IA32_FIXED_CTR1"), (0x30b, "IA32_FIXED_CTR2"),
    (0x38d, "IA32_FIXED_CTR_CTRL"), (0x38e, "IA32_PERF_GLOBAL_STATUS"),
    (0x38f, "IA32_PERF_GLOBAL_CTRL"), (0x390, "IA32_PERF_GLOBAL_OVF_CTRL"),
    (0x6e0, "IA32_TSC_DEADLINE"), (0x802, "X2APIC_ID"), (0x808, "X2APIC_TPR"),
    (0x80b, "X2APIC_EOI"), (0x80f, "X2APIC_SIVR"), (0x830, "X2APIC_ICR"),
    (0x832, "X2APIC_LVT_TIMER"), (0x834, "X2APIC_LVT_PMI"), (0x838, "X2APIC_INIT_COUNT"),
    (0x839, "X2APIC_CUR_COUNT"), (0x83e, "X2APIC_DIV_CONF"), (0x83f, "X2APIC_SELF_IPI"),
    (0xda0, "IA32_XSS"), (0x4000_0002, "HV_VP_INDEX"), (0x4000_0020, "HV_TIME_REF_COUNT"),
    (0x4000_0070, "HV_EOI"), (0x4000_0071, "HV_ICR"), (0x4000_0072, "HV_TPR"),
    (0x4000_0084, "HV_EOM"), (0x4000_00b0, "HV_STIMER0_CONFIG"), (0x4000_00b1, "HV_STIMER0_COUNT"),
    (0x4b56_4d00, "KVM_WALL_CLOCK_NEW"), (0x4b56_4d01, "KVM_SYSTEM_TIME_NEW"),
    (0x4b56_4d02, "KVM_ASYNC_PF_EN"), (0x4b56_4d03, "KVM_STEAL_TIME"),
    (0x4b56_4d04, "KVM_PV_EOI_EN"), (0x4b56_4d05, "KVM_POLL_CONTROL"),
    (0x4b56_4d06, "KVM_ASYNC_PF_INT"), (0x4b56_4d07, "KVM_ASYNC_PF_ACK"), (0xc000_0080, "EFER"),
    (0xc000_0081, "STAR"), (0xc000_0082, "LSTAR"), (0xc000_0083, "CSTAR"),
    (0xc000_0084, "SYSCALL_MASK"), (0xc000_0100, "FS_BASE"), (0xc000_0101, "GS_BASE"),
    (0xc000_0102, "KERNEL_GS_BASE"), (0xc000_0103, "TSC_AUX"), (0xc001_0015, "HWCR"),
    (0xc001_011f, "VIRT_SPEC_CTRL"), (0xc001_1029, "DE_CFG"),
];

/// Those that a hypervisor commonly traps.
const ARM_SYSTEM_REGISTERS: &[([u64; 5], &str)] = &[
    ([2, 0, 0, 2, 2], "MDSCR_EL1"),
    ([2, 0, 1, 0, 4], "OSLAR_EL1"),
    ([2, 0, 1, 3, 4], "OSDLR_EL1"),
    ([3, 0, 0, 0, 6], "REVIDR_EL1"),
    ([3, 0, 0, 4, 0], "ID_AA64PFR0_EL1"),
    ([3, 0, 0, 4, 1], "ID_AA64PFR1_EL1"),
    ([3, 0, 0, 5, 0], "ID_AA64DFR0_EL1"),
    ([3, 0, 0, 6, 0], "ID_AA64ISAR0_EL1"),
    ([3, 0, 0, 6, 1], "ID_AA64ISAR1_EL1"),
    ([3, 0, 0, 7, 0], "ID_AA64MMFR0_EL1"),
    ([3, 0, 0, 7, 1], "ID_AA64MMFR1_EL1"),
    ([3, 0, 0, 7, 2], "ID_AA64MMFR2_EL1"),
    ([3, 0, 1, 0, 0], "SCTLR_EL1"),
    ([3, 0, 2, 0, 0], "TTBR0_EL1"),
    ([3, 0, 2, 0, 1], "TTBR1_EL1"),
    ([3, 0, 2, 0, 2], "TCR_EL1"),
    ([3, 0, 10, 2, 0], "MAIR_EL1"),
    ([3, 0, 12, 11, 1], "ICC_DIR_EL1"),
    ([3, 0, 12, 11, 5], "ICC_SGI1R_EL1"),
    ([3, 0, 12, 12, 5], "ICC_SRE_EL1"),
    ([3, 1, 0, 0, 0], "CCSIDR_EL1"),
    ([3, 1, 0, 0, 1], "CLIDR_EL1"),
    ([3, 3, 0, 0, 1], "CTR_EL0"),
    ([3, 3, 9, 12, 0], "PMCR_EL0"),
    ([3, 3, 9, 12, 1], "PMCNTENSET_EL0"),
    ([3, 3, 9, 12, 2], "PMCNTENCLR_EL0"),
    ([3, 3, 9, 12, 3], "PMOVSCLR_EL0"),
    ([3, 3, 9, 13, 0], "PMCCNTR_EL0"),
    ([3, 3, 9, 14, 0], "PMUSERENR_EL0"),
    ([3, 3, 14, 0, 1], "CNTPCT_EL0"),
    ([3, 3, 14, 2, 0], "CNTP_TVAL_EL0"),
    ([3, 3, 14, 2, 1], "CNTP_CTL_EL0"),
    ([3, 3, 14, 2, 2], "CNTP_CVAL_EL0"),
];
