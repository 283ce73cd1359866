//! Times null hypercalls with every group but the profiler on, then off. With `-icount` a
//! nanosecond is an instruction. Argument: the number of calls.

#![no_std]
#![no_main]

use guests::vm::hypercall;
use hvtrace_arm::{group, smccc};
use hypervisor_abi::call;

guests::main!(main);

fn main(start: guests::Start) {
    let [calls, ..] = start.arguments;
    for (name, mask) in [("on", !group::VM_PROFILE), ("off", 0)] {
        _ = hypercall(smccc::SET_MASK, [0, mask, 0]);
        let begin = guests::now();
        (0..calls).for_each(|_| _ = hypercall(call::NULL, [0; 3]));
        let nanos = (guests::now() - begin) * 1_000_000_000 / guests::ticks_from_micros(1_000_000);
        guests::println!("{name} {nanos} {calls}");
    }
}
