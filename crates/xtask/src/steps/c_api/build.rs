//! Building the C API as its users do, for its tests and its benchmark.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use xtask::{Run, command};

/// The flag that finds `hvtrace.h`.
pub const INCLUDE: &str = "-Icrates/hvtrace-c/include";

/// `make` in a folder of `crates/hvtrace-c`.
pub fn make(folder: &str) -> Command {
    xtask::make(&format!("hvtrace-c/{folder}"))
}

/// Installs one kind of library under `prefix`, and returns its path.
pub fn install(prefix: &Path, kind: &str) -> Result<PathBuf> {
    make("").arg("install").env("PREFIX", prefix).env("HVTRACE_KIND", kind).run()?;
    let name = if kind == "hosted" { "libhvtrace.a" } else { "libhvtrace-freestanding.a" };
    Ok(prefix.join("lib").join(name))
}

/// The aarch64 instructions that C runs for an event of two `u32`s: when it is on, and when off.
pub fn instructions() -> Result<(usize, usize)> {
    let flags =
        "-O2 -Wall -Werror -ffreestanding -nostdinc -mgeneral-regs-only -fno-pie -ffixed-x18";
    let mut gcc = command("aarch64-linux-gnu-gcc");
    gcc.args(flags.split(' ')).args([INCLUDE, "-S", "-o-", "crates/hvtrace-c/tests/c/kernel.c"]);
    count_instructions(&gcc.text()?)
}

/// Follows `log_two` as an event that is on and fits does, up to its `ret`.
fn count_instructions(assembly: &str) -> Result<(usize, usize)> {
    let after = |label: &str| {
        let (_, rest) = assembly.split_once(&format!("\n{label}:")).context("no such label")?;
        let lines = rest.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let is_code = |words: &Vec<_>| {
            words.first().is_some_and(|op: &&str| !op.starts_with(['.', '/', '#']))
        };
        anyhow::Ok(lines.filter(is_code).take_while(|words| words[0] != "ret").collect::<Vec<_>>())
    };
    let mut path = after("log_two")?;
    let test =
        path.iter().position(|words| words[0].starts_with("tb")).context("no switch test")?;
    if path[test][0] == "tbnz" {
        ensure!(path.len() == test + 1, "an event that is off does more than its test: {path:?}");
        path.extend(after(path[test][3])?);
    }
    let is_branch =
        |words: &&Vec<&str>| ["b", "cb", "tb"].iter().any(|op| words[0].starts_with(op));
    let branches: Vec<_> =
        path[test + 1..].iter().filter(is_branch).map(|words| words[0]).collect();
    ensure!(branches == ["bhi"], "the fast path has other branches: {path:?}");
    Ok((path.len(), test + 1))
}
