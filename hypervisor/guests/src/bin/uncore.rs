//! Drives the PL031 clock, which stands in for an uncore PMU. Argument: the number of interrupts.

#![no_std]
#![no_main]

use guests::{gic, println, read32, vm, write32};
use hypervisor_abi::layout::GIC_DISTRIBUTOR;

guests::main!(main);

const SECONDS: u64 = 0x0901_0000;
const MATCH: u64 = SECONDS + 0x04;
const INTERRUPT_MASK: u64 = SECONDS + 0x10;
const INTERRUPT_CLEAR: u64 = SECONDS + 0x1c;
const IRQ: u32 = 34;
const SHARED_ISENABLER: u64 = GIC_DISTRIBUTOR + 0x104;

fn main(start: guests::Start) {
    let [count, ..] = start.arguments;
    gic::enable(0, 0);
    write32(SHARED_ISENABLER, 1 << (IRQ - 32));
    if vm::try_load(SECONDS).is_err() {
        return println!("no device");
    }
    write32(INTERRUPT_MASK, 1);
    for _ in 0..count {
        // An alarm for the present second fires at once.
        write32(MATCH, read32(SECONDS));
        gic::wait(|irq| {
            assert_eq!(irq, IRQ);
            write32(INTERRUPT_CLEAR, 1);
        });
    }
    println!("{count} interrupts");
}
