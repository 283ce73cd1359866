//! A periodic task on the virtual timer.
//! Arguments: period and work in microseconds, and the number of periods or 0 for no end.

#![no_std]
#![no_main]

use guests::gic;
use hypervisor_abi::layout::VIRTUAL_TIMER_IRQ;

guests::main!(main);

fn main(start: guests::Start) {
    let [period, work, count, _] = start.arguments;
    let period = guests::ticks_from_micros(period);
    gic::enable(0, 1 << VIRTUAL_TIMER_IRQ);
    let mut deadline = guests::now() + period;
    gic::set_timer(deadline);
    _ = guests::vm::checkpoint("timer armed");
    for _ in 0..if count == 0 { u64::MAX } else { count } {
        gic::wait(|irq| {
            let now = guests::now();
            assert!(irq == VIRTUAL_TIMER_IRQ && now >= deadline, "interrupt {irq} came early");
            // Periods that have been missed are dropped.
            deadline += ((now - deadline) / period + 1) * period;
            gic::set_timer(deadline);
        });
        guests::work_for(work);
    }
    guests::println!("{count} ticks");
}
