//! Installs what a release offers, outside the checkout, and has each part do its main job.
//! The builds are unoptimised and share the checkout's target folder, so only our own crates compile.

mod c_libraries;
mod crates;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use xtask::{Kind, Run, Step, cache_dir, cargo, command, debug_builds, root, target_dir};

pub const STEP: Step = Step {
    name: "packages",
    about: "the crates, a git URL and the C libraries, installed outside the checkout",
    kind: Kind::Full,
    needs: &["c-api", "clang"],
    run,
};

fn run() -> Result<()> {
    let work = cache_dir().join("packages");
    if work.exists() {
        fs::remove_dir_all(&work)?;
    }
    fs::create_dir_all(&work)?;
    let outcome = install_all(&work);
    // A shared library's file name has no hash, so these builds replaced the workspace's own.
    outcome.and(cargo("clean --quiet -p hvtrace-parser").run())
}

fn install_all(work: &Path) -> Result<()> {
    // First, while the parser in the target folder is still the workspace's.
    let device_archive = debug_builds()?.join("libhvtrace_device_c.a");
    let hvtrace = crates::install(&work.join("crates"))?;
    check_command(&hvtrace)?;
    c_libraries::install(&work.join("c"), &hvtrace, &device_archive)?;

    // Cargo takes a crate from git to be unchanged, and would use what an earlier commit left.
    cargo("clean --quiet --workspace --profile dev").run()?;
    // This installs the last commit, whatever has changed since.
    let mut install = cargo_in(work, "install --quiet --locked --debug --root git --git");
    install.arg(format!("file://{}", root().display())).arg("hvtrace-cli").run()?;
    check_command(&work.join("git/bin/hvtrace"))
}

fn cargo_in(folder: &Path, arguments: &str) -> Command {
    let mut cargo = cargo(arguments);
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", target_dir()).env("CARGO_INCREMENTAL", "0");
    cargo
}

/// `program` with these space-separated arguments, in `folder`.
fn run_in(folder: &Path, program: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = command(program.as_ref());
    command.current_dir(folder).args(arguments.split_whitespace());
    command
}

/// Has the binary explain a stall, and write everything that is built into it.
fn check_command(hvtrace: &Path) -> Result<()> {
    let folder = hvtrace.with_file_name("");
    fs::copy(root().join("samples/faults/xen-noisy.hvt"), folder.join("trace"))?;
    for (arguments, expected) in [
        ("why trace --vm web", "Noisy neighbour"),
        ("summary trace", "Where the CPU time went"),
        ("view trace --export -", "<script"),
        ("convert trace --to chrome -o -", "traceEvents"),
        ("completions bash", "--threshold"),
    ] {
        let text = run_in(&folder, hvtrace, arguments).text()?;
        ensure!(text.contains(expected), "{} {arguments}: no `{expected}`", hvtrace.display());
    }
    run_in(&folder, hvtrace, "man man").run()?;
    ensure!(folder.join("man/hvtrace-why.1").exists(), "there is no man page");
    println!("{} works", hvtrace.display());
    Ok(())
}
