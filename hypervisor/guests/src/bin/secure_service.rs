//! The secure pool's producer. Each period it logs an event in each of two groups, under the mask
//! that it was started with. Argument: the period in microseconds.

#![no_std]
#![no_main]

use guests::process::{OwnPool, sleep};
use hvtrace::trace;

guests::main!(main, process);

hvtrace::events! {
    mod ev {
        groups { core = 0, trap = 3 }
        events {
            core: secure_heartbeat(number: u64) => marker();
            trap: secure_detail(number: u64) => marker();
        }
    }
}

fn main(start: guests::Start) {
    let pool = OwnPool::create(&start, "secure", ev::SCHEMA);
    for number in 0.. {
        if let Some(pool) = &pool {
            trace!(pool.tracer, ev::secure_heartbeat(number));
            trace!(pool.tracer, ev::secure_detail(number));
        }
        sleep(start.arguments[0]);
    }
}
