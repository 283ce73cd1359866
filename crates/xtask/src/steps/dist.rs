use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use xtask::{Arch, Kind, Run, Step, command, hvtrace_static, target_dir};

pub const STEP: Step = Step {
    name: "dist",
    about: "static x86_64 and aarch64 binaries under 10 MB, in target/dist",
    kind: Kind::Cross,
    needs: &["static"],
    run,
};

/// The most that either may take.
const MAX_BYTES: u64 = 10_000_000;

fn run() -> Result<()> {
    let dist = target_dir().join("dist");
    fs::create_dir_all(&dist)?;
    for arch in [Arch::X86_64, Arch::Aarch64] {
        let binary = dist.join(format!("hvtrace-{}", arch.name()));
        let bytes = fs::copy(hvtrace_static(arch)?, &binary)?;
        println!("{}: {bytes} bytes", binary.display());
        ensure!(bytes < MAX_BYTES, "that is not under {MAX_BYTES}");
        check_is_static(&binary)?;
    }
    check_commands(&dist.join(format!("hvtrace-{}", std::env::consts::ARCH)))
}

fn check_is_static(binary: &Path) -> Result<()> {
    let headers = command("readelf").args(["--program-headers", "--dynamic"]).arg(binary).text()?;
    let is_dynamic = headers.contains("INTERP") || headers.contains("(NEEDED)");
    ensure!(!is_dynamic, "{} is not static", binary.display());
    Ok(())
}

/// The binary explains a stall by itself, and says where to get the viewer.
fn check_commands(hvtrace: &Path) -> Result<()> {
    let why = command(hvtrace).args(["why", "samples/faults/xen-noisy.hvt"]).text()?;
    ensure!(why.contains("Noisy neighbour"), "`why` misses the planted neighbour:\n{why}");

    let view = command(hvtrace).args(["view", "trace.hvt"]).output()?;
    let message = String::from_utf8_lossy(&view.stderr);
    ensure!(
        view.status.code() == Some(2) && message.contains("left out: this is the static"),
        "`view` does not say that this build lacks it: {message}"
    );
    Ok(())
}
