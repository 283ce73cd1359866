//! The cost of logging. `crates/hvtrace-c/benches/producers/main.c` has the method.

use crate::steps::c_api::build::{install, instructions};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{Bench, Run, Target, cargo, command, report, scratch, target_dir};

pub const BENCH: Bench = Bench {
    name: "producers",
    about: "logging an event from Rust and C, against bare stores, barectf and LTTng-UST",
    needs: &["c-api", "producer-peers"],
    run,
};

const OURS: [&str; 4] = ["Rust", "C", "Rust, process", "C, process"];

fn run() -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "this benchmark reads the TSC");
    let work = scratch("producers")?;
    cargo("build --release -p hvtrace-c --example producer_subjects").run()?;
    let mut driver = command("crates/hvtrace-c/benches/producers/run");
    driver.arg(&work).arg(install(&work, "hosted")?);
    let lines = driver.arg(target_dir().join("release/examples/libproducer_subjects.a")).text()?;
    let (tsc, load) = lines.split_once('\n').context("expected a line for each clock")?;
    let (tsc, load): (Value, Value) = (serde_json::from_str(tsc)?, serde_json::from_str(load)?);

    let figure = |run: &Value, name: &str| run[name].as_f64().unwrap_or(f64::NAN);
    for (clock, run, peer, target) in [
        ("the TSC", &tsc, "floor", Target::RatioAtMost(1.1)),
        ("the TSC", &tsc, "LTTng-UST", Target::TimesBetter(8.0)),
        ("a load", &load, "barectf", Target::RatioAtMost(0.5)),
    ] {
        for ours in OURS {
            let what = format!("two u32 fields with {clock}: {ours}");
            report(&what, "ns", figure(run, ours), Some((peer, figure(run, peer))), target);
        }
    }
    report("two u32 fields with a load: floor", "ns", figure(&load, "floor"), None, Target::None);

    // `cargo xtask test tracer` counts Rust's.
    let (on, off) = instructions()?;
    report("aarch64, C", "instructions", on as f64, None, Target::AtMost(20.0));
    report("aarch64, C, group off", "instructions", off as f64, None, Target::AtMost(3.0));
    report(
        "an event, beyond its fields",
        "bytes",
        figure(&tsc, "record"),
        None,
        Target::AtMost(8.0),
    );
    report(
        "the same, with 64 KiB chunks' headers",
        "bytes",
        figure(&tsc, "ring"),
        None,
        Target::None,
    );
    Ok(())
}
