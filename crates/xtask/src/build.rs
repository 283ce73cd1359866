//! The binaries that steps run. Each call builds, which is quick when nothing changed.

use std::path::PathBuf;

use anyhow::Result;

use crate::{Run, cargo, setup, target_dir};

/// A CPU that there is a static binary for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }
}

/// The binary for this host, with every feature.
pub fn hvtrace_release() -> Result<PathBuf> {
    cargo("build --release -p hvtrace-cli").run()?;
    Ok(target_dir().join("release/hvtrace"))
}

/// That binary, and the example that floods a pool with numbered events.
pub fn flood_release() -> Result<(PathBuf, PathBuf)> {
    cargo("build --release -p hvtrace-cli --bins --example flood").run()?;
    let release = target_dir().join("release");
    Ok((release.join("hvtrace"), release.join("examples/flood")))
}

/// The folder of all debug libraries, binaries and examples. They are built as the workspace's
/// tests build them, so that no dependency is compiled again with other features.
pub fn debug_builds() -> Result<PathBuf> {
    cargo("build --workspace --lib --bins --examples").run()?;
    Ok(target_dir().join("debug"))
}

/// The static binary for a machine under test.
pub fn hvtrace_static(arch: Arch) -> Result<PathBuf> {
    setup(&["static"])?;
    let target = format!("{}-unknown-linux-musl", arch.name());
    cargo("build --release -p hvtrace-cli --no-default-features --target").arg(&target).run()?;
    Ok(target_dir().join(target).join("release/hvtrace"))
}
