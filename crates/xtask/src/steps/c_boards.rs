use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{Kind, Run, Step, command, debug_builds, make, scratch, target_dir};

pub const STEP: Step = Step {
    name: "c-boards",
    about: "the C tracer streams from aarch64, RISC-V and a Cortex-M3 under QEMU, on a guarded stack",
    kind: Kind::Lab,
    needs: &["c-boards"],
    run,
};

/// What `examples/boards/main.c` logs: its steps, a table, its burst, and its use of the stack.
const STEPS: u64 = 2000;
const WRITTEN: u64 = STEPS + 1 + 1000 + 1;

fn run() -> Result<()> {
    debug_builds()?;
    let work = scratch("c-boards")?;
    for board in ["aarch64", "riscv64", "cortex-m3"] {
        for (compiler, flag) in [("GCC", "CLANG="), ("Clang", "CLANG=1")] {
            let build = work.join(format!("{board}-{compiler}"));
            let stack =
                streams(board, flag, &build).context(format!("{board}, built by {compiler}"))?;
            println!("{board}, {compiler}: {stack} bytes of stack in all");
        }
        let build = work.join(format!("{board}-guard"));
        let console = boot(board, "CPPFLAGS=-DTOUCH_GUARD", &build).text()?;
        ensure!(console.ends_with("fault\n"), "the guard of {board} does not fault");
    }
    Ok(())
}

fn boot(board: &str, flag: &str, build: &Path) -> Command {
    let mut make = make("hvtrace-c/examples/boards");
    make.args(["run", flag]).env("BOARD", board).env("BUILD", build);
    make
}

fn hvtrace(arguments: &str, file: &Path) -> Command {
    let mut hvtrace = command(target_dir().join("debug/hvtrace"));
    hvtrace.args(arguments.split(' ')).arg(file);
    hvtrace
}

/// Returns how many bytes of its stack the board used.
fn streams(board: &str, flag: &str, build: &Path) -> Result<u64> {
    // The line goes to a recorder as it comes, and into a file.
    fs::create_dir_all(build)?;
    let line = build.join("line");
    let trace = build.join("board.hvt");
    let mut qemu = boot(board, flag, build).stdout(Stdio::piped()).spawn()?;
    let mut tee = command("tee");
    tee.arg("-p").arg(&line).stdin(qemu.stdout.take().context("no pipe")?);
    let mut tee = tee.stdout(Stdio::piped()).spawn()?;
    hvtrace("record --stream - -o", &trace).stdin(tee.stdout.take().context("no pipe")?).text()?;
    ensure!(qemu.wait()?.success() && tee.wait()?.success(), "the board did not run to its end");
    let sent = fs::read(&line)?;
    ensure!(sent.ends_with(b"board: done\n"), "the board stopped early; see {}", line.display());
    hvtrace("schema", &build.join("image.elf")).text()?;

    let events = events_of(&trace)?;
    ensure!(events == events_of(&line)?, "the saved line and the recording differ");
    let named = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
    let steps: Vec<_> = named("step").collect();
    ensure!(steps.iter().map(|step| step["fields"]["n"].as_u64()).eq((0..STEPS).map(Some)));
    let time = |step: &Value| step["time"].as_f64().unwrap_or(f64::NAN);
    let hz = hvtrace("info --json", &trace).json()?["hz"].as_f64().context("no clock rate")?;
    let seconds = (time(steps[steps.len() - 1]) - time(steps[0])) / hz;
    ensure!((1.99..2.01).contains(&seconds), "its steps took {seconds} s, not 2");
    ensure!(named("table").count() == 1 && (50..1000).contains(&named("burst").count()));

    // One byte in 5,000 is dropped, but none of the first description or of the last counts.
    let noisy = build.join("noisy");
    let is_kept = |&(at, _): &(usize, u8)| at % 5000 != 4999 || at + 2000 > sent.len();
    let kept = sent.iter().copied().enumerate().filter(is_kept).map(|(_, byte)| byte);
    fs::write(&noisy, kept.collect::<Vec<_>>())?;
    hvtrace(&format!("record --stream {} -o", noisy.display()), &build.join("noisy.hvt")).text()?;
    let fewer = events_of(&build.join("noisy.hvt"))?;
    ensure!(
        fewer.len() < events.len() && fewer.len() + 200 > events.len(),
        "{} events",
        fewer.len()
    );

    let stack = named("stack").find_map(|event| event["fields"]["bytes_used"].as_u64());
    stack.filter(|&bytes| bytes <= 1024).context(format!("it used {stack:?} bytes of stack"))
}

/// The events of a trace, in which read + lost must be what was written.
fn events_of(trace: &Path) -> Result<Vec<Value>> {
    let info = hvtrace("info --json --strict", trace).json()?;
    let total = info["events"].as_u64().zip(info["lost"].as_u64()).map(|(read, lost)| read + lost);
    ensure!(total == Some(WRITTEN), "{} does not add up: {info:#}", trace.display());
    let lines = hvtrace("print --json", trace).text()?;
    Ok(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}
