//! `why` beside `summary`, on the inputs of `xen-read` and `kvm-read`. Its history is full well
//! before the end of each, so on three times the trace it should take no more memory.

use std::fs;
use std::path::Path;

use anyhow::Result;
use xtask::{Bench, Target, hvtrace_release, in_turn, measure, report, scratch};

use super::kvm_read;
use super::xen_read::{inputs, quiet};

pub const BENCH: Bench =
    Bench { name: "why", about: "time and memory of why, beside summary", needs: &["zstd"], run };

fn run() -> Result<()> {
    let (hvtrace, dir) = (hvtrace_release()?, scratch("why")?);
    let [xen, wide, kvm, long, longer] =
        ["xen", "wide", "kvm", "long", "longer"].map(|name| dir.join(name));
    inputs::large(&xen)?;
    inputs::wide(&wide)?;
    kvm_read::write_large(&kvm, 50)?;
    // With a clock rate there are alarms, and more delays to explain.
    let ours = |verb, file: &Path| {
        let rate = (file != kvm).then_some("--hz=2.6GHz");
        let mut command = quiet(&hvtrace, &[verb], file);
        command.args(rate);
        command
    };

    for (name, file) in [("Xen", &xen), ("Xen, 128 CPUs", &wide), ("KVM", &kvm)] {
        let [why, summary] = in_turn(5, [ours("why", file), ours("summary", file)])?;
        let line = |what, unit, ours, theirs, target| {
            report(&format!("{name}: {what}"), unit, ours, Some(("summary", theirs)), target);
        };
        line("CPU time", "s", why.cpu, summary.cpu, Target::RatioAtMost(3.0));
        line("wall time", "s", why.wall, summary.wall, Target::RatioAtMost(3.0));
        line("peak memory", "MB", why.peak_mb, summary.peak_mb, Target::None);
    }

    let peaks = |verb| -> Result<(f64, f64)> {
        let peak = |file| measure(&mut quiet(&hvtrace, &[verb], file)).map(|usage| usage.peak_mb);
        Ok((peak(&long)?, peak(&longer)?))
    };
    inputs::repeat(&xen, 3, &long)?;
    inputs::repeat(&xen, 9, &longer)?;
    let (once, thrice) = peaks("why")?;
    let what = "Xen: peak memory on three times as much";
    report(what, "MB", thrice, Some(("once", once)), Target::RatioAtMost(1.1));

    // Each copy of the KVM sample starts new VMs and threads, and every command keeps a row for each.
    kvm_read::write_large(&long, 100)?;
    kvm_read::write_large(&longer, 300)?;
    let growth = |verb| peaks(verb).map(|(once, thrice)| thrice - once);
    let (ours, theirs) = (growth("why")?, growth("summary")?);
    let what = "KVM: memory for 400 more VMs, come and gone";
    report(what, "MB", ours, Some(("summary", theirs)), Target::RatioAtMost(1.0));
    Ok(fs::remove_dir_all(dir)?)
}
