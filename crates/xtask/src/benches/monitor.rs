//! The method is in `labs/kvm/monitor-bench.sh`. Each instruction takes 1 ns there, which is
//! slower than any server, and the same whatever this machine's load.

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::{Arch, Bench, Target, hvtrace_dist, kvm_lab, report, root};

pub const BENCH: Bench = Bench {
    name: "monitor",
    about: "what the monitor adds to an exit, and its CPU time for 100 VMs, in the KVM lab",
    needs: &["kvm", "static"],
    run,
};

fn run() -> Result<()> {
    let hvtrace = hvtrace_dist(Arch::X86_64)?;
    let rules = root().join("packaging/rules.toml");
    let options = ["--icount", "0", "--cpus", "1", "--timeout", "3600"];
    let out = kvm_lab("labs/kvm/monitor-bench.sh", "6.1", &options, &[&hvtrace, &rules])?;
    let figures: Value = serde_json::from_slice(&std::fs::read(out.join("figures.json"))?)?;
    let figure = |name: &str| figures[name].as_f64().with_context(|| format!("no {name}"));

    let alone = 1000.0 * figure("alone_us")? / figure("exits")?;
    let watched = 1000.0 * figure("watched_us")? / figure("exits")?;
    let peer = Some(("no monitor", alone));
    report("an exit between windows", "instructions", watched, peer, Target::RatioAtMost(1.002));

    let seconds = figure("end")? - figure("start")?;
    let cpu = 100.0 * figure("monitor_us")? / 1e6 / seconds;
    report("CPU for 100 VMs, scraped every 15 s", "%", cpu, None, Target::AtMost(1.0));
    report("time traced", "%", 100.0 * figure("traced")? / seconds, None, Target::None);
    Ok(())
}
