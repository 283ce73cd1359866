use std::fs;

use anyhow::{Result, ensure};
use xtask::{Arch, Kind, Run, Step, command, hvtrace_static, target_dir};

pub const STEP: Step = Step {
    name: "dist",
    about: "static x86_64 and aarch64 binaries under 3 MB, in target/dist",
    kind: Kind::Cross,
    needs: &["static"],
    run,
};

/// The most that either may take.
const MOST_BYTES: u64 = 3_000_000;

fn run() -> Result<()> {
    let dist = target_dir().join("dist");
    fs::create_dir_all(&dist)?;
    for arch in [Arch::X86_64, Arch::Aarch64] {
        let binary = dist.join(format!("hvtrace-{}", arch.name()));
        let built = hvtrace_static(arch)?;
        let bytes = fs::copy(&built, &binary)?;
        let headers =
            command("readelf").args(["--program-headers", "--dynamic"]).arg(&binary).text()?;
        ensure!(
            !headers.contains("INTERP") && !headers.contains("(NEEDED)"),
            "{} is not static",
            binary.display()
        );
        println!("{}: {bytes} bytes", binary.display());
        ensure!(bytes < MOST_BYTES, "that is not under {MOST_BYTES}; see {}.map", built.display());
    }
    let small = dist.join(format!("hvtrace-{}", std::env::consts::ARCH));
    for words in ["why trace.hvt", "help view", "info README.md"] {
        let refusal = command(&small).args(words.split(' ')).output()?;
        let said = String::from_utf8_lossy(&refusal.stderr);
        ensure!(
            refusal.status.code() == Some(2) && said.contains("left out: this is the small"),
            "`{words}` does not say what the small build lacks: {said}"
        );
    }
    Ok(())
}
