//! The cost of device tracing. `crates/hvtrace-device/examples/cost.rs` has the method.

use anyhow::{Result, ensure};
use xtask::{Bench, Run, Target, cargo, command, report, target_dir};

pub const BENCH: Bench = Bench {
    name: "device",
    about: "a VMM's MMIO event against the plain tracer's, and its DMA data against memcpy",
    needs: &[],
    run,
};

fn run() -> Result<()> {
    cargo("build --release -p hvtrace-device --example cost").run()?;
    let figures = command(target_dir().join("release/examples/cost")).json()?;
    let figure = |name: &str| figures[name].as_f64().unwrap_or(f64::NAN);
    ensure!(figure("lost") == 0.0, "events were lost");

    let (plain, limit) = (figure("plain"), Target::RatioAtMost(1.3));
    report("an MMIO event", "ns", figure("untimed"), Some(("plain event", plain)), limit);
    report("the same with its duration", "ns", figure("timed"), None, Target::None);
    report("the same, switched off", "ns", figure("off"), None, Target::None);
    for (what, name) in [
        ("1 MiB transfers that fit the ring", "burst"),
        ("16 MiB transfers, through the flush thread", "sustained"),
    ] {
        let peer = Some(("memcpy", figure(&format!("{name}_memcpy"))));
        report(what, "GB/s", figure(name), peer, Target::RatioAtLeast(0.5));
    }
    Ok(())
}
