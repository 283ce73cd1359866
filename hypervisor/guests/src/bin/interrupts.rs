//! Exercises the virtual GIC and PSCI. It needs two vCPUs. Argument: the number of round trips.

#![no_std]
#![no_main]

use guests::{gic, println, vm};
use hypervisor_abi::call::psci;

guests::main!(main);

fn main(start: guests::Start) {
    let [round_trips, ..] = start.arguments;
    gic::enable(start.number, 0xffff);
    if start.number == 1 {
        for _ in 0..round_trips {
            gic::wait(|irq| gic::send(0, irq));
        }
        vm::firmware(psci::CPU_OFF, [0; 3]);
    }

    // Four times as many as there are list registers.
    (0..16).for_each(|irq| gic::send(0, irq));
    let mut seen = 0u32;
    (0..16).for_each(|_| gic::wait(|irq| seen |= 1 << irq));
    println!("burst {seen:#x}");

    println!("start self {}, start missing {}", vm::start_vcpu(0, 0), vm::start_vcpu(2, 0));
    for _ in 0..2 {
        assert_eq!(vm::start_vcpu(1, round_trips), 0);
        for trip in 0..round_trips as u32 {
            gic::send(1, trip % 16);
            gic::wait(|irq| assert_eq!(irq, trip % 16));
        }
        while vm::firmware(psci::AFFINITY_INFO, [1, 0, 0]) != 1 {
            guests::work_for(200);
        }
    }
    println!("{round_trips} round trips, twice");
}
