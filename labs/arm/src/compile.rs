//! Compiling the kernel and the bare-metal programs.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Command;

/// The platform is data that the kernel reads at boot, so these few builds serve every platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    Traced,
    Production,
    /// A production build from source in which each `trace!` expands to nothing.
    NoTracePoints,
}

/// Builds the hypervisor's workspace, and returns the ELF files of `programs`.
pub fn compile(build: Build, programs: &[&str]) -> Result<BTreeMap<String, Vec<u8>>> {
    let workspace = crate::root().join("hypervisor");
    let target = workspace.join("target");
    fs::create_dir_all(&target)?;
    // Builds with different features write the same files.
    let lock = File::create(target.join("arm-lab.lock"))?;
    lock.lock()?;
    let features = match build {
        Build::Traced => "",
        Build::Production => "kernel/production,guests/production",
        Build::NoTracePoints => "kernel/no-trace-points,guests/production",
    };
    let mut cargo = Command::new("cargo");
    // Settings meant for the host's builds must not change the image.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.ends_with("RUSTFLAGS") || text.starts_with("CARGO_PROFILE_") {
            cargo.env_remove(&name);
        }
    }
    let status = cargo
        .current_dir(&workspace)
        .args(["build", "--quiet", "--release", "--features", features, "--target-dir"])
        .arg(&target)
        .status()
        .context("cannot run cargo")?;
    ensure!(
        status.success(),
        "the hypervisor did not build; `scripts/setup arm` installs what it needs"
    );
    let read = |&name: &&str| {
        let path = target.join("aarch64-unknown-none-softfloat/release").join(name);
        Ok((name.to_owned(), fs::read(&path).with_context(|| path.display().to_string())?))
    };
    programs.iter().map(read).collect()
}
