//! Numbered events for testing a capture from end to end, and the check of a trace of them.
//!
//! ```text
//! flood [events=N] [threads=N] [rate=EVENTS_A_SECOND] [pause=before] [pause=after]
//! flood check FILE|-
//! ```
//!
//! `events` and `rate` are for each thread. A pause prints `paused` and waits for a line of input.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Barrier;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use hvtrace::process::{Options, Provider};
use hvtrace::trace;
use hvtrace_formats::hvt::{Item, Stream};
use hvtrace_model::{Batch, Entry, Tally};
use serde_json::json;

hvtrace::events! {
    mod ev {
        groups { load = 0, spare = 1 }
        events {
            load: tick(number: u32, check: u32);
            spare: tock(number: u32);
        }
    }
}

static TRACE: Provider = Provider::new();

/// Every bit of the number shows in this, so that halves of two events do not pass for one.
fn check_of(number: u32) -> u32 {
    !number.wrapping_mul(0x9e37_79b1)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [verb, path] if verb == "check" && path == "-" => check(io::stdin().lock()),
        [verb, path] if verb == "check" => check(std::fs::File::open(path)?),
        settings => flood(settings),
    }
}

fn flood(settings: &[String]) -> Result<()> {
    let (mut events, mut threads, mut rate) = (1000, 1, f64::INFINITY);
    for setting in settings {
        match setting.split_once('=').context("write each setting as NAME=VALUE")? {
            ("events", count) => events = count.parse::<f64>()? as u64,
            ("threads", count) => threads = count.parse()?,
            ("rate", number) => rate = number.parse()?,
            ("pause", "before" | "after") => {}
            _ => bail!("unknown setting {setting}"),
        }
    }
    let pause = |when: &str| {
        if settings.iter().any(|setting| setting.strip_prefix("pause=") == Some(when)) {
            println!("paused");
            io::stdin().read_line(&mut String::new())?;
        }
        io::Result::Ok(())
    };
    let _session = TRACE.start(Options::new("flood", &[ev::SCHEMA]))?;
    pause("before")?;
    let (start, all_done) = (Instant::now(), Barrier::new(threads));
    std::thread::scope(|scope| {
        for _ in 0..threads {
            // No thread ends early, so none inherits a ring: its numbers are its ring's.
            scope.spawn(|| (log(events, rate), all_done.wait()));
        }
    });
    let seconds = start.elapsed().as_secs_f64();
    pause("after")?;
    println!("{}", json!({ "written": events * threads as u64, "seconds": seconds }));
    Ok(())
}

fn log(events: u64, rate: f64) {
    let (start, burst) = (Instant::now(), (rate / 2000.0).clamp(1.0, 1e5) as u64);
    for first in (0..events).step_by(burst as usize) {
        for number in first..events.min(first + burst) {
            trace!(TRACE, ev::tick(number as u32, check_of(number as u32)));
        }
        let due = Duration::from_secs_f64(events.min(first + burst) as f64 / rate);
        std::thread::sleep(due.saturating_sub(start.elapsed()));
    }
}

/// Prints the events `read`, `lost` and `torn`, and how many the sequence numbers say were `logged`.
fn check(input: impl Read) -> Result<()> {
    let (mut stream, mut batch) = (Stream::new("the trace", input), Batch::default());
    let (mut tallies, mut torn) = (BTreeMap::<usize, Tally>::new(), 0u64);
    while let Some(item) = stream.read(&mut batch)? {
        let Item::Entries(track) = item else { continue };
        for entry in batch.iter() {
            let Entry::Event(event) = entry else { continue };
            let whole = u64::from(event.seq as u32) | u64::from(check_of(event.seq as u32)) << 32;
            torn += u64::from(
                event.id != u32::from(ev::tick::ID) || event.payload != whole.to_le_bytes(),
            );
        }
        tallies.insert(track, *batch.tally());
    }
    let sum = |count: fn(&Tally) -> u64| tallies.values().map(count).sum::<u64>();
    let counts = json!({
        "read": sum(|it| it.events), "lost": sum(|it| it.lost), "logged": sum(|it| it.next_seq),
        "gaps": sum(|it| it.gaps), "torn": torn, "cut": stream.diagnostics().is_truncated(),
    });
    println!("{counts}");
    Ok(())
}
