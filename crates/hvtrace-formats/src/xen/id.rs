//! The event ids that code needs by name. The `events` module has them all.

/// An id without its low 12 bits.
pub mod subclass {
    pub const RUN_STATE: u32 = 0x21;
    pub const SCHEDULER_POLICY: u32 = 0x22;
    pub const SCHEDULER_VERBOSE: u32 = 0x28;
    pub const HVM_TRANSITION: u32 = 0x81;
    pub const HVM_HANDLER: u32 = 0x82;
    pub const HVM_EMULATION: u32 = 0x84;
    pub const PV_ENTRY: u32 = 0x201;
    pub const PV_SUBCALL: u32 = 0x202;
}

pub const LOST_RECORDS: u32 = 0x1f001;
pub const PADDING: u32 = 0x1f002;
pub const WINDOW: u32 = 0x1f003;

/// The old state is added at bit 8, and the new one at bit 4.
pub const RUNSTATE_CHANGE: u32 = 0x21001;
pub const RUNSTATE_BITS: u32 = 0x330;
pub const CONTINUE_RUNNING: u32 = 0x21002;
pub const CREDIT_SCHEDULE: u32 = 0x22009;
pub const CREDIT2_BURN: u32 = 0x22203;
pub const CREDIT2_SCHEDULE: u32 = 0x22215;
pub const RTDS_BURN: u32 = 0x22803;
pub const RTDS_REPLENISH: u32 = 0x22804;
pub const RTDS_SCHEDULE: u32 = 0x22806;
pub const NULL_SCHEDULE: u32 = 0x22a05;
pub const SCHED_DOM_ADD: u32 = 0x28001;
pub const SCHED_DOM_REM: u32 = 0x28002;
pub const SCHED_SLEEP: u32 = 0x28003;
pub const SCHED_WAKE: u32 = 0x28004;
pub const SCHED_BLOCK: u32 = 0x28006;
pub const SCHED_SWITCH: u32 = 0x2800a;
pub const SCHED_SWITCH_INFCONT: u32 = 0x28011;

pub const DOM_ADD: u32 = 0x41001;
pub const DOM_REM: u32 = 0x41002;

pub const VMENTRY: u32 = 0x81001;
/// An exit on Intel, or before Xen 4.19 on either vendor's processor.
pub const VMEXIT: u32 = 0x81002;
pub const SVM_EXIT: u32 = 0x81003;
pub const INJ_VIRQ: u32 = 0x82004;
pub const IO_READ: u32 = 0x82006;
pub const IO_WRITE: u32 = 0x82007;
pub const MSR_READ: u32 = 0x8200c;
pub const MSR_WRITE: u32 = 0x8200d;
pub const CPUID: u32 = 0x8200e;
pub const INTR: u32 = 0x8200f;
pub const VMMCALL: u32 = 0x82012;
pub const HLT: u32 = 0x82013;
pub const IOPORT_READ: u32 = 0x82016;
pub const IOMEM_READ: u32 = 0x82017;
pub const IOPORT_WRITE: u32 = 0x82216;
pub const IOMEM_WRITE: u32 = 0x82217;
pub const RDTSC: u32 = 0x8201a;
pub const INTR_WINDOW: u32 = 0x82020;
pub const NPF: u32 = 0x82021;

pub const PV_HYPERCALL_V1: u32 = 0x201001;
pub const PV_TRAP: u32 = 0x201003;
pub const PV_EMULATE_PRIVOP: u32 = 0x201006;
pub const PV_PTWR_PAE: u32 = 0x20100c;
pub const PV_HYPERCALL: u32 = 0x20100d;
pub const PV_SUBCALL: u32 = 0x20200e;

pub const IDLE_ENTRY: u32 = 0x801002;
pub const IDLE_EXIT: u32 = 0x801003;
pub const IRQ_UNMAPPED_VECTOR: u32 = 0x802007;
pub const IRQ_HANDLED: u32 = 0x802008;

/// Added to an id whose addresses have 64 bits.
pub const WIDE: u32 = 0x100;
/// Added to the entries and exits of a guest's own guest.
pub const NESTED: u32 = 0x400;

/// The ids that scheduler events had before they were split into subclasses.
pub const OLD_SCHED: std::ops::RangeInclusive<u32> = 0x2f001..=0x2f015;

/// Today's id for one in [`OLD_SCHED`]. The man page writes 10 to 15 as if they were hexadecimal,
/// so each of those events has two old ids.
pub fn modern_sched(old: u32) -> u32 {
    let number = old & 0xff;
    0x28000 + if number >= 0x10 { number - 6 } else { number }
}
