//! Running the KVM lab, for its test step and its benchmark.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{Run, command, scratch};

/// Runs `script` in the lab with `programs` and `known-exits`, and returns the folder of its files.
pub fn kvm_lab(
    script: &str,
    kernel: &str,
    options: &[&str],
    programs: &[&Path],
) -> Result<PathBuf> {
    let name = Path::new(script).file_stem().unwrap_or_default().display();
    let out = scratch(&format!("kvm-{kernel}-{name}"))?;
    let vmm = out.join("known-exits");
    command("cc").args(["-O2", "-pthread", "labs/known-exits.c", "-o"]).arg(&vmm).run()?;
    let mut lab = command("labs/kvm-lab");
    lab.args(options).args(["--kernel", kernel, "--run", script, "--out"]).arg(&out);
    lab.arg("--copy").args(programs).arg(&vmm).run()?;
    Ok(out)
}
