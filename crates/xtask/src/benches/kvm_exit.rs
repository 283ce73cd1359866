//! The method is in `labs/kvm/exit-bench.sh`.

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::{Arch, Bench, Target, hvtrace_dist, kvm_lab, lab_program, report};

pub const BENCH: Bench = Bench {
    name: "kvm-exit",
    about: "the instructions that record --kvm adds to an exit, in the KVM lab",
    needs: &["kvm", "static"],
    run,
};

const EXITS: [(&str, &str); 3] =
    [("port", "a port write"), ("mmio", "an MMIO write"), ("cpuid", "CPUID")];

fn run() -> Result<()> {
    let hvtrace = hvtrace_dist(Arch::X86_64)?;
    let cpu_time = lab_program("cpu-time")?;
    let options = ["--icount", "1", "--cpus", "1"];
    let out = kvm_lab("labs/kvm/exit-bench.sh", "6.1", &options, &[&hvtrace, &cpu_time])?;
    let instructions = |choice: &str, exit: &str| -> Result<f64> {
        let text = std::fs::read(out.join(choice).with_extension("json"))?;
        serde_json::from_slice::<Value>(&text)?[exit].as_f64().context("a figure is missing")
    };
    for (exit, words) in EXITS {
        let untraced = instructions("none", exit)?;
        let release = Some(("0.1.0's events", instructions("release", exit)? - untraced));
        // Whole timer ticks fall into a run or outside it, which is worth a hundredth.
        let target = Target::RatioAtMost(1.01);
        let defaults = instructions("defaults", exit)? - untraced;
        report(&format!("added to {words}"), "instructions", defaults, release, target);
        let fewest = instructions("fewest", exit)? - untraced;
        report("  with the fewest events", "instructions", fewest, release, Target::None);
    }
    Ok(())
}
