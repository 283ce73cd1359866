//! Our two Xen recorders beside xentrace, in turns, under one load and buffer size.
//! CPU time is the whole process's, as dom0's kernel counts it. It is counted in instructions: by the
//! clock, most of it would be QEMU translating new code. That is fair only on one CPU.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xtask::{Arch, Bench, Run, Target, command, hvtrace_dist, report, scratch};

pub const BENCH: Bench = Bench {
    name: "xen-recorder",
    about: "loss and CPU time against xentrace, in real Xen",
    needs: &["xen"],
    run,
};

#[derive(Default)]
struct Total {
    cpu: f64,
    /// The CPU time and bytes of as many long recordings, which show what is not the cost of starting.
    long: (f64, f64),
    events: f64,
    lost: f64,
    bytes: f64,
}

fn run() -> Result<()> {
    let (hvtrace, out) = (hvtrace_dist(Arch::X86_64)?, scratch("xen-recorder-bench")?);
    let timer = out.join("cpu-time");
    command("cc").args(["-O2", "labs/cpu-time.c", "-o"]).arg(&timer).run()?;
    command("labs/xen-lab")
        .args(["--icount", "2", "--cpus", "1", "--timeout", "900"])
        .args(["--run", "labs/xen/bench-recorder.sh", "--copy"])
        .args([&hvtrace, &timer])
        .arg("--out")
        .arg(&out)
        .run()?;
    let peer = total(&hvtrace, &out, "peer")?;
    for (name, title) in [("xentrace", "hvtrace xentrace"), ("record", "record --xen")] {
        let ours = total(&hvtrace, &out, name)?;
        let line = |what, unit, figure: fn(&Total) -> f64, target| {
            report(
                &format!("{title}, {what}"),
                unit,
                figure(&ours),
                Some(("xentrace", figure(&peer))),
                target,
            );
        };
        line("recorded", "records", |total| total.events, Target::None);
        line("lost", "records", |total| total.lost, Target::RatioAtMost(1.0));
        line("CPU time", "s", |total| total.cpu, Target::RatioAtMost(1.1));
        let further = |it: &Total| 1e9 * (it.cpu - it.long.0) / (it.bytes - it.long.1);
        line("CPU time for each further MB", "ms", further, Target::None);
        line("file size", "B/record", |total| total.bytes / total.events, Target::None);
    }
    Ok(())
}

fn total(hvtrace: &Path, out: &Path, name: &str) -> Result<Total> {
    let mut total = Total::default();
    for round in 1..=3 {
        let trace = out.join(format!("{name}-{round}.trace"));
        let info = command(hvtrace).args(["info", "--json"]).arg(&trace).json()?;
        total.events += info["events"].as_f64().context("no count of events")?;
        total.lost += info["lost"].as_f64().context("no count of losses")?;
        total.bytes += fs::metadata(&trace)?.len() as f64;
        total.cpu += cpu_time(&trace)?;
        let long = out.join(format!("{name}-long.trace"));
        total.long.0 += cpu_time(&long)?;
        total.long.1 += fs::metadata(&long)?.len() as f64;
    }
    ensure!(total.events > 0.0, "{name} recorded nothing");
    Ok(total)
}

fn cpu_time(trace: &Path) -> Result<f64> {
    let user_and_system = fs::read_to_string(trace.with_extension("time"))?;
    user_and_system.split_whitespace().map(|seconds| Ok(seconds.parse::<f64>()?)).sum()
}
