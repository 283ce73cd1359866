use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xtask::{Arch, Kind, Run, Step, command, debian_package, hvtrace_dist, target_dir};

pub const STEP: Step = Step {
    name: "dist",
    about: "static x86_64 and aarch64 binaries under 10 MB, and a .deb of each, in target/dist",
    kind: Kind::Full,
    needs: &["static"],
    run,
};

/// The most that either may take.
const MAX_BYTES: u64 = 10_000_000;

fn run() -> Result<()> {
    let dist = target_dir().join("dist");
    fs::create_dir_all(&dist)?;
    let binaries = [Arch::X86_64, Arch::Aarch64].map(|arch| (arch, binary_in(&dist, arch.name())));
    for (arch, binary) in &binaries {
        let bytes = fs::copy(hvtrace_dist(*arch)?, binary)?;
        println!("{}: {bytes} bytes", binary.display());
        ensure!(bytes < MAX_BYTES, "that is not under {MAX_BYTES}");
        check_is_static(binary)?;
    }
    let native = binary_in(&dist, std::env::consts::ARCH);
    check_commands(&native)?;
    for (arch, binary) in &binaries {
        println!("{}", debian_package(*arch, binary, &native)?.display());
    }
    Ok(())
}

fn binary_in(dist: &Path, arch: &str) -> PathBuf {
    dist.join(format!("hvtrace-{arch}"))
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
