//! The method is in `labs/kvm/record-bench.sh`. Losses are the kernel's own count, from each file.
//! Time is counted in instructions: by the clock, most of it would be QEMU translating new code.

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::{Arch, Bench, Run, Target, command, hvtrace_dist, kvm_lab, report};

pub const BENCH: Bench = Bench {
    name: "kvm-record",
    about: "record --kvm beside trace-cmd record, in the KVM lab",
    needs: &["kvm", "static"],
    run,
};

fn run() -> Result<()> {
    let hvtrace = hvtrace_dist(Arch::X86_64)?;
    // Like any real host, this CPU has the instructions that a checksum takes.
    let cpu = "qemu64,+svm,+npt,+ssse3,+sse4.1,+pclmulqdq";
    let options = ["--icount", "1", "--cpus", "1", "--cpu", cpu];
    let out = kvm_lab("labs/kvm/record-bench.sh", "6.1", &options, &[&hvtrace])?;
    let figures = |name: &str| -> Result<[f64; 4]> {
        let cpu: Value = serde_json::from_slice(&std::fs::read(out.join(format!("{name}.json")))?)?;
        let info = command(&hvtrace)
            .args(["info", "--json"])
            .arg(out.join(format!("{name}.trace")))
            .json()?;
        let lost = info["sources"][0]["properties"]["lost_by_kernel_count"].as_str().unwrap_or("0");
        let number = |value: &Value| value.as_f64().context("a figure is missing");
        Ok([number(&info["events"])?, lost.parse()?, number(&cpu["all"])?, number(&cpu["load"])?])
    };
    let rows = [
        ("events kept", "events", Target::None),
        ("events lost", "events", Target::RatioAtMost(1.0)),
        ("recorder's CPU time, start to end", "s", Target::RatioAtMost(1.0)),
        ("recorder's CPU time under the load", "s", Target::RatioAtMost(1.1)),
    ];
    for (((what, unit, target), ours), theirs) in
        rows.into_iter().zip(figures("ours")?).zip(figures("theirs")?)
    {
        report(what, unit, ours, Some(("trace-cmd", theirs)), target);
    }
    Ok(())
}
