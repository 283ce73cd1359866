use std::fs;

use anyhow::{Result, ensure};
use xtask::{Arch, Kind, Run, Step, command, hvtrace_static, target_dir};

pub const STEP: Step = Step {
    name: "dist",
    about: "static x86_64 and aarch64 binaries, in target/dist",
    kind: Kind::Cross,
    needs: &["static"],
    run,
};

fn run() -> Result<()> {
    let dist = target_dir().join("dist");
    fs::create_dir_all(&dist)?;
    for arch in [Arch::X86_64, Arch::Aarch64] {
        let binary = dist.join(format!("hvtrace-{}", arch.name()));
        let bytes = fs::copy(hvtrace_static(arch)?, &binary)?;
        let headers =
            command("readelf").args(["--program-headers", "--dynamic"]).arg(&binary).text()?;
        ensure!(
            !headers.contains("INTERP") && !headers.contains("(NEEDED)"),
            "{} is not static",
            binary.display()
        );
        println!("{}: {:.1} MB", binary.display(), bytes as f64 / 1e6);
    }
    Ok(())
}
