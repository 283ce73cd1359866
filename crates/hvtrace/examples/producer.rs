//! A toy VMM that logs what its vCPU threads do.
//!
//! ```sh
//! cargo build --release -p hvtrace --features process --example producer
//! hvtrace record -o toy.hvt -- target/release/examples/producer 10000
//! hvtrace summary toy.hvt
//! ```

use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use hvtrace::process::{Options, Provider};
use hvtrace::trace;

hvtrace::events! {
    mod ev {
        groups { sched = 0, exits = 1 }
        enums { Reason: u8 { Hypercall, Mmio, Halt } }
        declare { vm(id = 1, name = "toy"); }
        events {
            sched: run(vcpu: u16) => switch(vm = 1, vcpu = vcpu);
            exits: enter(vcpu: u16) => guest_entry(vm = 1, vcpu = vcpu);
            exits: exit(reason: Reason, pc: Hex<u64>) => guest_exit(reason = reason, pc = pc);
            sched: stop(vcpu: u16) => state(vm = 1, vcpu = vcpu, to = offline);
        }
    }
}

static TRACE: Provider = Provider::new();

fn main() -> Result<(), Box<dyn Error>> {
    let exits = std::env::args().nth(1).map_or(Ok(10_000), |count| count.parse());
    let exits = exits.map_err(|_| "usage: producer [EXITS_OF_EACH_VCPU]")?;
    let _session = TRACE.start(Options::new("toy-vmm", &[ev::SCHEMA]))?;
    thread::scope(|scope| {
        (0..2).try_for_each(|vcpu| {
            let thread = thread::Builder::new().name(format!("vcpu{vcpu}"));
            thread.spawn_scoped(scope, move || run_vcpu(vcpu, exits)).map(drop)
        })
    })?;
    Ok(())
}

fn run_vcpu(vcpu: u16, exits: u64) {
    trace!(TRACE, ev::run(vcpu));
    for i in 0..exits {
        trace!(TRACE, ev::enter(vcpu));
        work(40);
        let (reason, cost) = match i % 10 {
            0 => (ev::Reason::Halt, 20),
            1..4 => (ev::Reason::Mmio, 8),
            _ => (ev::Reason::Hypercall, 1),
        };
        trace!(TRACE, ev::exit(reason, 0x8_0000 + i % 10 * 4));
        work(cost);
    }
    trace!(TRACE, ev::stop(vcpu));
}

fn work(microseconds: u64) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_micros(microseconds) {
        std::hint::spin_loop();
    }
}
