//! Makes exactly the exits that it is told to. Arguments: hypercalls, MMIO reads, MMIO writes.

#![no_std]
#![no_main]

use hypervisor_abi::{call, layout::UART};

guests::main!(main);

const FLAGS: u64 = UART + 0x18;
const INTERRUPT_CLEAR: u64 = UART + 0x44;

fn main(start: guests::Start) {
    let [hypercalls, reads, writes, _] = start.arguments;
    (0..hypercalls).for_each(|_| assert!(guests::vm::hypercall(call::NULL, [0; 3]).is_ok()));
    (0..reads).for_each(|_| _ = guests::read32(FLAGS));
    (0..writes).for_each(|_| guests::write32(INTERRUPT_CLEAR, 0));
}
