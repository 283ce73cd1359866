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

/// The static binary for a machine under test.
pub fn hvtrace_static(arch: Arch) -> Result<PathBuf> {
    setup(&["static"])?;
    let target = format!("{}-unknown-linux-musl", arch.name());
    let binary = target_dir().join(&target).join("dist/hvtrace");
    dist(&target, "--bin hvtrace").run()?;
    Ok(binary)
}

/// Builds `what` for a machine under test. Flags for the compiler may follow.
fn dist(target: &str, what: &str) -> Command {
    let mut build = cargo("rustc --profile dist -p hvtrace-cli --no-default-features --target");
    build.arg(target).args(what.split(' '));
    // A recorder starts sooner if it has no relocations to apply.
    build.args(["--", "-Crelocation-model=static"]);
    // Functions that have the same code are stored once.
    build.args(["-Clinker=rust-lld", "-Clink-arg=--icf=all"]);
    build
}

/// The static binary for x86-64, and the example that floods a pool.
pub fn flood_static() -> Result<(PathBuf, PathBuf)> {
    let hvtrace = hvtrace_static(Arch::X86_64)?;
    dist("x86_64-unknown-linux-musl", "--example flood").arg("-Copt-level=3").run()?;
    let flood = hvtrace.with_file_name("examples/flood");
    Ok((hvtrace, flood))
}
