//! Running the KVM lab, for its test step and its benchmark.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{Run, command, scratch};

/// Runs `script` in the lab with `programs` and the labs' own, and returns the folder of its files.
pub fn kvm_lab(
    script: &str,
    kernel: &str,
    options: &[&str],
    programs: &[&Path],
) -> Result<PathBuf> {
    let name = Path::new(script).file_stem().unwrap_or_default().display();
    let out = scratch(&format!("kvm-{kernel}-{name}"))?;
    let helpers = [lab_program("known-exits")?, lab_program("workload")?];
    let mut lab = command("labs/kvm-lab");
    lab.args(options).args(["--kernel", kernel, "--run", script, "--out"]).arg(&out);
    lab.arg("--copy").args(programs).args(helpers).arg("labs/kvm/checks.sh").run()?;
    Ok(out)
}

/// Builds `labs/NAME.c`.
pub fn lab_program(name: &str) -> Result<PathBuf> {
    let program = scratch(&format!("lab-{name}"))?.join(name);
    command("cc").args(["-O2", "-pthread", &format!("labs/{name}.c"), "-o"]).arg(&program).run()?;
    Ok(program)
}
