//! A native driver for the PL031 clock, with a pool of its own. Thread 0 serves the interrupt;
//! thread 1 sets off an alarm each period.
//! Arguments: the period in microseconds, the number of alarms or 0 for no end, and a fault: for
//! how many microseconds it fails to clear the fourth alarm.

#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use guests::process::{OwnPool, kernel_call, sleep};
use guests::{read32, write32};
use hypervisor_abi::call;

guests::main!(main, process);

hvtrace::events! {
    mod ev {
        groups { irq = 2 }
        events {
            irq: rtc_alarm(number: u64, seconds: u32) => marker();
        }
    }
}

const SECONDS: u64 = 0x0901_0000;
const MATCH: u64 = SECONDS + 0x04;
const INTERRUPT_MASK: u64 = SECONDS + 0x10;
const INTERRUPT_STATUS: u64 = SECONDS + 0x18;
const INTERRUPT_CLEAR: u64 = SECONDS + 0x1c;

static SERVED: AtomicU64 = AtomicU64::new(0);

fn main(start: guests::Start) {
    let [period, count, ..] = start.arguments;
    let count = if count == 0 { u64::MAX } else { count };
    if start.number == 0 { serve(&start, count) } else { raise(period, count) }
}

fn serve(start: &guests::Start, count: u64) {
    let mut pool = OwnPool::create(start, "rtc", ev::SCHEMA);
    write32(INTERRUPT_MASK, 1);
    for number in 0..count {
        kernel_call(call::WAIT_FOR_IRQ, [0; 3]).expect("an interrupt of our own");
        assert_eq!(read32(INTERRUPT_STATUS), 1);
        if number == 3 {
            fail_to_clear(start.arguments[2]);
        }
        write32(INTERRUPT_CLEAR, 1);
        if let Some(pool) = &mut pool {
            pool.follow_global_mask();
            hvtrace::trace!(pool.tracer, ev::rtc_alarm(number, read32(SECONDS)));
        }
        SERVED.store(number + 1, SeqCst);
    }
    guests::println!("{count} alarms");
}

/// The line stays raised, so the interrupt comes again as soon as it is unmasked.
fn fail_to_clear(micros: u64) {
    let end = guests::now() + guests::ticks_from_micros(micros);
    while guests::now() < end {
        guests::work_for(10);
        kernel_call(call::WAIT_FOR_IRQ, [0; 3]).expect("the same interrupt");
    }
}

fn raise(period: u64, count: u64) {
    while SERVED.load(SeqCst) < count {
        // An alarm for the present second fires at once.
        write32(MATCH, read32(SECONDS));
        sleep(period);
    }
}
