//! A make-believe hypervisor in a process, for trying triggers and `top`.
//!
//! ```text
//! stall quiet:1000 stall quiet:500 pause stall
//! ```
//!
//! Each quiet millisecond, VM `web` wakes, waits 20 µs, and makes one exit. In a stall it waits 30 ms
//! behind VM `hog`. Times are scripted, so a busy machine cannot cause a stall of its own; `slow`
//! makes the steps after it take real time. A pause prints `paused` and waits for a line of input.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hvtrace::process::{Options, Provider};
use hvtrace::trace;

hvtrace::events! {
    mod ev {
        groups { sched = 0 }
        declare {
            vm(id = 0, kind = idle);
            vm(id = 1, name = "web");
            vm(id = 2, name = "hog");
        }
        events {
            sched: wake(vm: u32) => wake(vm = vm);
            sched: switch(old: u32, new: u32) => switch(from_vm = old, from_state = blocked, vm = new);
            sched: enter() => guest_entry();
            sched: exit() => guest_exit(reason = halt);
        }
    }
}

/// Nanoseconds of the script. Relaxed: there is one thread.
static NOW: AtomicU64 = AtomicU64::new(1);

struct Scripted;

impl hvtrace::Clock for Scripted {
    fn now(&self) -> u64 {
        NOW.load(Ordering::Relaxed)
    }

    fn hz(&self) -> u64 {
        1_000_000_000
    }
}

static TRACE: Provider<Scripted> = Provider::with_clock(Scripted);
const IDLE: u32 = 0;
const WEB: u32 = 1;
const HOG: u32 = 2;

/// `web` wakes while `holder` has the CPU, waits, then runs and halts.
fn period(holder: u32, wait_us: u64) {
    let pass = |microseconds: u64| NOW.fetch_add(microseconds * 1000, Ordering::Relaxed);
    if holder != IDLE {
        trace!(TRACE, ev::switch(IDLE, holder));
    }
    trace!(TRACE, ev::wake(WEB));
    pass(wait_us);
    trace!(TRACE, ev::switch(holder, WEB));
    trace!(TRACE, ev::enter());
    pass(195);
    trace!(TRACE, ev::exit());
    pass(5);
    trace!(TRACE, ev::switch(WEB, IDLE));
    pass(780);
}

fn main() -> Result<()> {
    let _session = TRACE.start(Options::new("stall", &[ev::SCHEMA]))?;
    let mut is_slow = false;
    for step in std::env::args().skip(1) {
        match step.split_once(':').unwrap_or((&step, "")) {
            ("slow", _) => is_slow = true,
            ("stall", _) => period(HOG, 30_000),
            ("quiet", milliseconds) => {
                let start = Instant::now();
                for done in 1..=milliseconds.parse()? {
                    period(IDLE, 20);
                    if is_slow {
                        std::thread::sleep(
                            Duration::from_millis(done).saturating_sub(start.elapsed()),
                        );
                    }
                }
            }
            ("pause", _) => {
                println!("paused");
                std::io::stdin().read_line(&mut String::new())?;
            }
            _ => bail!("unknown step {step}"),
        }
    }
    Ok(())
}
