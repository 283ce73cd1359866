//! The binaries that steps run. Each call builds, which is quick when nothing changed.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{Run, cargo, command, root, setup, target_dir};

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

/// The binary for this host, with every feature. It takes minutes, so only long runs use it.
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

/// The binary of `tests/it` in the crate in `folder`. It is taken from the build of the whole
/// workspace, for the same reason.
pub fn test_program(folder: &str) -> Result<PathBuf> {
    let built =
        cargo("test --workspace --no-run --message-format json-render-diagnostics").text()?;
    let main = root().join(folder).join("tests/it/main.rs");
    let mut messages = built.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let test =
        messages.find(|it| it["target"]["src_path"].as_str().is_some_and(|path| main == *path));
    Ok(test.as_ref().and_then(|it| it["executable"].as_str()).context("no such tests")?.into())
}

/// Runs those of its ignored tests that `filter` selects, of which there must be one.
pub fn ignored_tests(folder: &str, filter: &str) -> Result<Command> {
    let (program, folder) = (test_program(folder)?, root().join(folder));
    let tests = || {
        let mut tests = command(&program);
        tests.current_dir(&folder).arg("--ignored").args(filter.split_whitespace());
        tests
    };
    ensure!(tests().arg("--list").text()?.contains(": test"), "no test fits `{filter}`");
    Ok(tests())
}

/// The static binary as it is shipped. It takes minutes, so only long runs and benchmarks use it.
pub fn hvtrace_dist(arch: Arch) -> Result<PathBuf> {
    let (mut build, folder) = static_build("rustc", arch, "dist")?;
    // A recorder starts sooner if it has no relocations to apply.
    build.args(["--", "-Crelocation-model=static"]);
    // Functions that have the same code are stored once.
    build.args(["-Clinker=rust-lld", "-Clink-arg=--icf=all"]).run()?;
    Ok(folder.join("hvtrace"))
}

/// A static binary for the labs.
pub fn hvtrace_static(arch: Arch) -> Result<PathBuf> {
    let (mut build, folder) = static_build("build", arch, "lab")?;
    // Built by itself, the example would compile the libraries again with other features.
    if arch == Arch::X86_64 {
        build.args(["--example", "flood"]);
    }
    build.run()?;
    Ok(folder.join("hvtrace"))
}

/// That binary for x86-64, and the example that floods a pool.
pub fn flood_static() -> Result<(PathBuf, PathBuf)> {
    let hvtrace = hvtrace_static(Arch::X86_64)?;
    let flood = hvtrace.with_file_name("examples/flood");
    Ok((hvtrace, flood))
}

/// Cargo's `verb` for a machine under test, and the folder that it fills.
fn static_build(verb: &str, arch: Arch, profile: &str) -> Result<(Command, PathBuf)> {
    setup(&["static"])?;
    let target = format!("{}-unknown-linux-musl", arch.name());
    let mut build = cargo(&format!("{verb} -p hvtrace-cli --bin hvtrace --no-default-features"));
    build.args(["--profile", profile, "--target", &target]);
    Ok((build, target_dir().join(target).join(profile)))
}
