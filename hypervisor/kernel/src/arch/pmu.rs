//! The registers of the performance monitors, and EL2's controls over them.

use hvtrace_arm::pmu::{Register, Registers, Version};

/// Bits of MDCR_EL2.
const GUEST_COUNTERS: u64 = 0x1f;
const TRAP_CONTROL: u64 = 1 << 5;
const TRAP_ALL: u64 = 1 << 6;
const OWN_COUNTERS_ON: u64 = 1 << 7;
const NO_EVENTS_AT_EL2: u64 = 1 << 17;
const NO_CYCLES_AT_EL2: u64 = 1 << 23;
const OWN_COUNTERS_LONG: u64 = 1 << 26;

/// This CPU's PMU.
pub struct Hardware;

macro_rules! registers {
    ($($name:ident = $register:ident),* $(,)?) => {
        impl Registers for Hardware {
            #[inline(always)]
            fn read(&mut self, register: Register) -> u64 {
                match register { $(Register::$name => mrs!($register)),* }
            }

            #[inline(always)]
            fn write(&mut self, register: Register, value: u64) {
                match register { $(Register::$name => msr!($register, value)),* }
                // Other registers depend on these two.
                if matches!(register, Register::Selr | Register::CntEnClr) {
                    super::isb();
                }
            }
        }
    };
}

registers! {
    Cr = pmcr_el0, Selr = pmselr_el0, UserEnr = pmuserenr_el0,
    CntEnSet = pmcntenset_el0, CntEnClr = pmcntenclr_el0,
    IntEnSet = pmintenset_el1, IntEnClr = pmintenclr_el1,
    OvsSet = pmovsset_el0, OvsClr = pmovsclr_el0,
    Ccntr = pmccntr_el0, Ccfiltr = pmccfiltr_el0,
    XevCntr = pmxevcntr_el0, XevTyper = pmxevtyper_el0,
}

pub fn event_counters() -> usize {
    (mrs!(pmcr_el0) >> 11 & 0x1f) as usize
}

/// Stops every counter, and gives guests the first `guest_counters`, which never count at EL2.
pub fn init(version: Version, guest_counters: usize) {
    for register in [Register::CntEnClr, Register::IntEnClr, Register::OvsClr] {
        Hardware.write(register, u32::MAX.into());
    }
    Hardware.write(Register::UserEnr, 0);
    let newer = if version.is_v3p5() { NO_CYCLES_AT_EL2 | OWN_COUNTERS_LONG } else { 0 };
    let controls = guest_counters as u64 | OWN_COUNTERS_ON | NO_EVENTS_AT_EL2 | newer;
    msr!(mdcr_el2, mrs!(mdcr_el2) & !GUEST_COUNTERS | controls);
}

/// Lets the next guest use the registers directly. Before PMUv3p5, PMCR_EL0 still traps.
pub fn open(version: Version) {
    let traps = if version.is_v3p5() { TRAP_ALL | TRAP_CONTROL } else { TRAP_ALL };
    msr!(mdcr_el2, mrs!(mdcr_el2) & !traps);
}

pub fn close() {
    msr!(mdcr_el2, mrs!(mdcr_el2) | TRAP_ALL | TRAP_CONTROL);
}
