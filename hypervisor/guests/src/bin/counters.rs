//! Uses the PMU, and panics at any sign of another user or of the hypervisor. It needs `icount`.
//! Arguments: a variant, 1 or 2, which decides its settings; the number of rounds, or 0 for no end;
//! microseconds to wait first; and microseconds to sleep with flags set on the last two counters.

#![no_std]
#![no_main]

use guests::work::burn;
use guests::{gic, mrs, msr, println, vm};
use hypervisor_abi::call;
use hypervisor_abi::layout::{GIC_REDISTRIBUTORS, PMU_IRQ};

guests::main!(main);

const ROUND_INSTRUCTIONS: u64 = 200_000;
/// For the code around the loop. One visit to the hypervisor takes more.
const SLACK: u64 = 40;
const INSTRUCTIONS: u64 = 0x08;
/// Asks to count at EL2 as well, which must have no effect.
const AT_EL2: u64 = 1 << 27;
const CYCLES: u64 = 1 << 31;

fn main(start: guests::Start) {
    let [variant, rounds, delay, flags_for] = start.arguments;
    _ = vm::hypercall(call::SLEEP, [guests::ticks_from_micros(delay), 0, 0]);
    if mrs!(id_aa64dfr0_el1) & 0xf00 == 0 {
        return println!("no PMU; reading it gives {:?}", vm::try_read_cycles());
    }
    assert_eq!((settings(), mrs!(pmccntr_el0), mrs!(pmevcntr0_el0)), ([0; 10], 0, 0));
    assert_eq!(vm::checkpoint("PMU found"), Ok(0));
    assert_eq!(optional_registers(), [0; 2]);
    msr!(s3_3_c13_c0_5, variant);
    msr!(s3_0_c12_c1_1, variant);
    if flags_for != 0 {
        leave_flags(flags_for);
    }
    configure(variant);
    let own = settings();
    for round in 1..=if rounds == 0 { u64::MAX } else { rounds } {
        count_one_round();
        assert_eq!((settings(), optional_registers()), (own, [variant; 2]));
        assert_eq!(is_interrupt_pending(), variant == 1);
        if round % 200 == 0 {
            println!("{round} exact rounds");
        }
    }
    overflow();
}

/// TPIDR2_EL0 and DISR_EL1, which QEMU's `max` has whatever the ID registers say.
fn optional_registers() -> [u64; 2] {
    [mrs!(s3_3_c13_c0_5), mrs!(s3_0_c12_c1_1)]
}

/// These counters may be the hypervisor's. A VM that starts meanwhile must not find the flags.
fn leave_flags(micros: u64) {
    msr!(pmintenset_el1, 1 << 4);
    msr!(pmovsset_el0, 1 << 5);
    _ = vm::hypercall(call::SLEEP, [guests::ticks_from_micros(micros), 0, 0]);
    msr!(pmintenclr_el1, 1 << 4);
    msr!(pmovsclr_el0, 1 << 5);
}

fn settings() -> [u64; 10] {
    [
        mrs!(pmcr_el0) & 0xdf,
        // QEMU also shows the hypervisor's own counters, after the first four.
        mrs!(pmcntenset_el0) & (CYCLES | 0xf),
        mrs!(pmintenset_el1),
        mrs!(pmovsset_el0),
        mrs!(pmselr_el0),
        mrs!(pmuserenr_el0),
        mrs!(pmccfiltr_el0),
        mrs!(pmevtyper0_el0),
        mrs!(pmevtyper3_el0),
        mrs!(pmevcntr3_el0),
    ]
}

/// Both variants leave an overflow pending. Only the first has it raise the interrupt.
fn configure(variant: u64) {
    const ENABLE_WITH_LONG_CYCLES: u64 = 0x41;
    msr!(pmevtyper0_el0, INSTRUCTIONS | AT_EL2);
    msr!(pmccfiltr_el0, AT_EL2);
    msr!(pmevtyper3_el0, 0x22 + variant);
    msr!(pmevcntr3_el0, 1000 * variant);
    msr!(pmselr_el0, variant);
    msr!(pmuserenr_el0, variant);
    msr!(pmcr_el0, ENABLE_WITH_LONG_CYCLES);
    msr!(pmcntenset_el0, CYCLES | 1);
    msr!(pmovsset_el0, 1 << variant);
    msr!(pmintenset_el1, 1 << 1);
}

#[inline(never)]
fn count_one_round() {
    msr!(pmevcntr0_el0, 0);
    msr!(pmccntr_el0, 0);
    burn(ROUND_INSTRUCTIONS / 2);
    _ = vm::hypercall(call::NULL, [0; 3]);
    for count in [mrs!(pmevcntr0_el0), mrs!(pmccntr_el0)] {
        assert!(count.abs_diff(ROUND_INSTRUCTIONS) < SLACK, "counted {count}");
    }
}

fn is_interrupt_pending() -> bool {
    const ISPENDR: u64 = 0x1_0200;
    guests::read32(GIC_REDISTRIBUTORS + ISPENDR) & 1 << PMU_IRQ != 0
}

fn overflow() {
    let serve = |expected: u64| {
        gic::wait(|irq| {
            assert_eq!((irq, mrs!(pmovsset_el0)), (PMU_IRQ, expected));
            msr!(pmovsclr_el0, expected);
        });
    };
    let waiting = mrs!(pmovsset_el0);
    msr!(pmintenset_el1, waiting | 1);
    gic::enable(0, 1 << PMU_IRQ);
    serve(waiting);
    for _ in 0..5 {
        msr!(pmevcntr0_el0, u64::from(u32::MAX) - ROUND_INSTRUCTIONS / 2);
        burn(ROUND_INSTRUCTIONS / 2);
        serve(1);
    }
    println!("5 overflows");
}
