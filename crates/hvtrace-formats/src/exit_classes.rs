//! What each processor's exit reasons stand for, whichever hypervisor logs them.

use hvtrace_model::{Code, CodeClass};

/// The reasons of each class.
pub(crate) type Classes = &'static [(CodeClass, &'static [u32])];

pub(crate) const VMX: Classes = &[
    // HLT and MWAIT.
    (CodeClass::Halt, &[12, 36]),
    // VMCALL and TDCALL.
    (CodeClass::Hypercall, &[18, 77]),
    // A port, and the EPT misconfiguration by which device memory is marked.
    (CodeClass::DeviceAccess, &[30, 49]),
    // An EPT violation.
    (CodeClass::MemoryFault, &[48]),
    // An external interrupt, and the preemption timer.
    (CodeClass::Interrupt, &[1, 52]),
    // A triple fault, which resets a PC.
    (CodeClass::PowerOff, &[2]),
];

pub(crate) const SVM: Classes = &[
    // HLT, both kinds of MWAIT, an idle HLT, and the halt loop of an encrypted guest's spare CPU.
    (CodeClass::Halt, &[0x78, 0x8b, 0x8c, 0xa6, 0x8000_0004]),
    // VMMCALL, and VMGEXIT, through which an encrypted guest asks for everything, a halt too.
    (CodeClass::Hypercall, &[0x81, 0x403]),
    // A port, and an encrypted guest's read and write of device memory.
    (CodeClass::DeviceAccess, &[0x7b, 0x8000_0001, 0x8000_0002]),
    // A page fault under shadow paging, and a nested one.
    (CodeClass::MemoryFault, &[0x4e, 0x400]),
    // An interrupt and an NMI.
    (CodeClass::Interrupt, &[0x60, 0x61]),
    // A shutdown, which resets a PC.
    (CodeClass::PowerOff, &[0x7f]),
];

/// By the exception class of the trap.
pub(crate) const ARM64: Classes = &[
    // WFI and WFE.
    (CodeClass::Halt, &[0x01]),
    // HVC and SMC, from 32-bit and 64-bit code.
    (CodeClass::Hypercall, &[0x12, 0x13, 0x16, 0x17]),
    // An instruction abort and a data abort.
    (CodeClass::MemoryFault, &[0x20, 0x24]),
];

/// The entries of [`hvtrace_model::Source::classes`] for a code set with these classes.
pub(crate) fn in_set(set: u16, classes: Classes) -> impl Iterator<Item = (Code, CodeClass)> {
    classes.iter().flat_map(move |&(class, values)| {
        values.iter().map(move |&value| (Code::new(set, value), class))
    })
}
