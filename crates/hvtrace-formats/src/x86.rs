//! Names for the numbers that x86 processors give to VM exits and exceptions.

use std::sync::Arc;

use hvtrace_model::Labels;

/// VMX basic exit reasons, from 0. A dash is a number with no meaning.
const VMX: &str = "EXCEPTION_NMI EXTERNAL_INTERRUPT TRIPLE_FAULT INIT SIPI IO_SMI OTHER_SMI
    INTERRUPT_WINDOW NMI_WINDOW TASK_SWITCH CPUID GETSEC HLT INVD INVLPG RDPMC RDTSC RSM VMCALL
    VMCLEAR VMLAUNCH VMPTRLD VMPTRST VMREAD VMRESUME VMWRITE VMXOFF VMXON CR_ACCESS DR_ACCESS
    IO_INSTRUCTION MSR_READ MSR_WRITE INVALID_GUEST_STATE MSR_LOADING - MWAIT MONITOR_TRAP_FLAG -
    MONITOR PAUSE MCE_DURING_VMENTRY - TPR_BELOW_THRESHOLD APIC_ACCESS EOI_INDUCED GDTR_IDTR
    LDTR_TR EPT_VIOLATION EPT_MISCONFIG INVEPT RDTSCP PREEMPTION_TIMER INVVPID WBINVD XSETBV
    APIC_WRITE RDRAND INVPCID VMFUNC ENCLS RDSEED PML_FULL XSAVES XRSTORS PCONFIG SPP UMWAIT TPAUSE
    LOADIWKEY ENCLV - ENQCMD_PASID ENQCMDS_PASID BUS_LOCK NOTIFY SEAMCALL TDCALL RDMSRLIST
    WRMSRLIST";

/// SVM exit codes, from 0x60.
const SVM_INTERCEPTS: &str = "INTR NMI SMI INIT VINTR CR0_SEL_WRITE IDTR_READ GDTR_READ LDTR_READ
    TR_READ IDTR_WRITE GDTR_WRITE LDTR_WRITE TR_WRITE RDTSC RDPMC PUSHF POPF CPUID RSM IRET SWINT
    INVD PAUSE HLT INVLPG INVLPGA IOIO MSR TASK_SWITCH FERR_FREEZE SHUTDOWN VMRUN VMMCALL VMLOAD
    VMSAVE STGI CLGI SKINIT RDTSCP ICEBP WBINVD MONITOR MWAIT MWAIT_CONDITIONAL XSETBV RDPRU
    EFER_WRITE_TRAP";

const EXCEPTIONS: &str = "DE DB NMI BP OF BR UD NM DF - TS NP SS GP PF - MF AC MC XF VE CP";

/// Numbers the words of `names` from `first`, leaving out dashes.
pub(crate) fn numbered(first: u64, names: &str) -> impl Iterator<Item = (u64, String)> {
    let all = (first..).zip(names.split_whitespace());
    all.filter(|&(_, name)| name != "-").map(|(number, name)| (number, name.into()))
}

/// Intel's exit reasons. A failed entry has bit 31 set, and is named with and without it.
pub fn vmx_exits() -> Labels {
    let failed_entries = numbered(1 << 31, VMX).filter(|(n, _)| matches!(n & 0xff, 33 | 34 | 41));
    Arc::new(numbered(0, VMX).chain(failed_entries).collect())
}

/// AMD's exit codes, as their low 32 bits.
pub fn svm_exits() -> Labels {
    let registers = [
        (0x00, "CR", "READ"),
        (0x10, "CR", "WRITE"),
        (0x20, "DR", "READ"),
        (0x30, "DR", "WRITE"),
        (0x90, "CR", "WRITE_TRAP"),
    ];
    let registers = registers.into_iter().flat_map(|(first, family, access)| {
        (0..16).map(move |n| (first + n, format!("{family}{n}_{access}")))
    });
    let exceptions = numbered(0x40, EXCEPTIONS).map(|(n, name)| (n, format!("EXCEPTION_{name}")));
    let names = registers
        .chain(exceptions)
        .chain(numbered(0x60, SVM_INTERCEPTS))
        .chain(numbered(0xa0, "INVLPGB INVLPGB_ILLEGAL INVPCID MCOMMIT TLBSYNC BUS_LOCK IDLE_HLT"))
        .chain(numbered(0x400, "NPF AVIC_INCOMPLETE_IPI AVIC_UNACCELERATED_ACCESS VMGEXIT"))
        .chain(numbered(u32::MAX.into(), "INVALID"));
    Arc::new(names.collect())
}

/// The exception vectors.
pub fn exceptions() -> Labels {
    Arc::new(numbered(0, EXCEPTIONS).collect())
}

/// Whether the exit of this name emulates a reading of the guest's TSC.
pub fn reads_clock(exit: &str) -> bool {
    matches!(exit, "RDTSC" | "RDTSCP")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_numbers_to_the_end_of_each_list() {
        let (vmx, svm) = (vmx_exits(), svm_exits());
        for (number, name) in [(12, "HLT"), (48, "EPT_VIOLATION"), (62, "PML_FULL"), (75, "NOTIFY")]
        {
            assert_eq!(vmx[&number], name);
        }
        assert_eq!(vmx[&0x8000_0021], "INVALID_GUEST_STATE");
        for (number, name) in
            [(0x4e, "EXCEPTION_PF"), (123, "IOIO"), (142, "RDPRU"), (165, "BUS_LOCK")]
        {
            assert_eq!(svm[&number], name);
        }
    }
}
