//! Times samples and context switches. With `-icount` a nanosecond is an instruction.
//! Argument: 0 to be sampled, 1 to be switched, 2 to start the PMU, if any, and sleep.

#![no_std]
#![no_main]

use guests::vm::hypercall;
use guests::work::{burn, descend};
use guests::{mrs, msr, println};
use hvtrace_arm::{group, smccc};
use hypervisor_abi::call;

guests::main!(main);

const SWITCHES: u64 = 4000;

fn nanos(work: impl FnOnce()) -> u64 {
    let begin = guests::now();
    work();
    (guests::now() - begin) * 1_000_000_000 / guests::ticks_from_micros(1_000_000)
}

fn sleep(ticks: u64) {
    _ = hypercall(call::SLEEP, [ticks, 0, 0]);
}

fn main(start: guests::Start) {
    if mrs!(id_aa64dfr0_el1) & 0xf00 != 0 {
        msr!(pmcr_el0, 1);
        msr!(pmcntenset_el0, 1 << 31);
    }
    match start.arguments[0] {
        0 => {
            let [on, off] = [group::VM_PROFILE, 0].map(|mask| {
                _ = hypercall(smccc::SET_MASK, [0, mask, 0]);
                nanos(|| descend(20, || burn(25_000_000)))
            });
            println!("{on} {off}");
        }
        1 => {
            // Lets the neighbour go to sleep.
            sleep(guests::ticks_from_micros(5000));
            println!("{} {SWITCHES}", nanos(|| (0..SWITCHES).for_each(|_| sleep(0))));
        }
        _ => sleep(u64::MAX),
    }
}
