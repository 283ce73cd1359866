//! The producer, the recorder and the check are three processes, and the trace goes through a pipe.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use xtask::{Kind, Run, Step, command, flood_release};

pub const STEP: Step = Step {
    name: "exchange",
    about: "100 million events between two processes, under each policy",
    kind: Kind::Full,
    needs: &[],
    run,
};

const EVENTS: u64 = 100_000_000;

fn run() -> Result<()> {
    let (hvtrace, flood) = flood_release()?;
    for policy in ["overwrite", "discard", "wait"] {
        // Short rings, so that the writer and the reader are often at the same chunk.
        let mut recorder = command(&hvtrace)
            .args(["record", "-o", "-", "--producer-buffers", "8", "--policy", policy, "--"])
            .args([flood.as_os_str(), format!("events={EVENTS}").as_ref()])
            .env("HVTRACE_WAIT_MS", "600000")
            .stdout(Stdio::piped())
            .spawn()?;
        let trace = recorder.stdout.take().context("no pipe")?;
        let counts = command(&flood).args(["check", "-"]).stdin(trace).json();
        ensure!(recorder.wait()?.success(), "the recorder failed");
        let counts = counts?;
        println!("{policy}: {counts}");
        let count = |name: &str| counts[name].as_u64().context("no such count");
        ensure!(count("read")? + count("lost")? == EVENTS, "read + lost is not what was written");
        ensure!(count("read")? > 0 && count("torn")? == 0 && counts["cut"] == false, "damage");
        ensure!(policy != "wait" || count("lost")? == 0, "a waiting producer lost events");
    }
    Ok(())
}
