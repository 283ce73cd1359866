//! The producer is the example `flood`: one thread, events of two u32 fields, under `discard`.
//!
//! For the rate to a file it is paced, on one core, and the recorder is confined to another. For
//! the comparison with streaming it runs flat out, and what counts is what reaches the file.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use xtask::{Bench, Run, Target, command, flood_release, measure, report, scratch};

pub const BENCH: Bench = Bench {
    name: "record",
    about: "events a second into a file, locally and through an agent on loopback",
    needs: &[],
    run,
};

/// 32 MiB: a tenth of a second at the target's rate.
const BUFFERS: &str = "512";

struct Rig {
    hvtrace: PathBuf,
    flood: PathBuf,
    trace: PathBuf,
    pools: PathBuf,
}

struct Figures {
    read: f64,
    lost: f64,
    /// How long the producer logged.
    seconds: f64,
    /// The time on the clock and on the CPU of `hvtrace record`.
    wall: f64,
    cpu: f64,
}

fn run() -> Result<()> {
    let (hvtrace, flood) = flood_release()?;
    let pools = format!("/dev/shm/hvtrace-bench.{}", std::process::id()).into();
    let rig = Rig { hvtrace, flood, trace: scratch("record")?.join("flood.hvt"), pools };
    fs::create_dir(&rig.pools)?;
    let result = paced(&rig).and_then(|()| streamed(&rig));
    fs::remove_dir_all(&rig.pools)?;
    result
}

fn paced(rig: &Rig) -> Result<()> {
    let run = rig.record(&["events=63e6", "rate=21e6"], &[], true)?;
    let (unit, rate) = ("M events/s", run.read / run.seconds / 1e6);
    report("recorded to a file, on one core", unit, rate, None, Target::AtLeast(20.0));
    report("  lost, with a ring of 32 MiB", "events", run.lost, None, Target::AtMost(0.0));
    report("  for each second of recorder CPU", unit, run.read / run.cpu / 1e6, None, Target::None);
    Ok(())
}

fn streamed(rig: &Rig) -> Result<()> {
    let mut agent = rig.command(&rig.hvtrace, None);
    let mut agent = Killed(agent.args(["agent", "--listen", "0"]).stderr(Stdio::piped()).spawn()?);
    let mut log = BufReader::new(agent.0.stderr.take().context("no pipe")?).lines();
    let line = log.next().context("the agent did not start")??;
    let address = line.rsplit(' ').next().unwrap_or_default();
    let (mut local, mut remote) = (0f64, 0f64);
    for _ in 0..3 {
        for (best, flags) in [(&mut local, &[][..]), (&mut remote, &["--remote", address][..])] {
            let run = rig.record(&["events=100e6"], flags, false)?;
            *best = best.max(run.read / run.wall / 1e6);
        }
    }
    let peer = Some(("local", local));
    report("streamed over loopback", "M events/s", remote, peer, Target::RatioAtLeast(0.5));
    Ok(())
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Rig {
    fn command(&self, program: &Path, core: Option<&str>) -> Command {
        let mut command = command(if core.is_some() { "taskset".as_ref() } else { program });
        if let Some(core) = core {
            command.args(["-c", core]).arg(program);
        }
        command.env("HVTRACE_DIR", &self.pools).env("HVTRACE_POLICY", "discard");
        command.env("HVTRACE_CHUNKS", BUFFERS).env("HVTRACE_AWAIT_MS", "10000");
        command
    }

    fn record(&self, settings: &[&str], flags: &[&str], pinned: bool) -> Result<Figures> {
        let mut producer = self.command(&self.flood, pinned.then_some("0"));
        let mut producer = producer.args(settings).stdout(Stdio::piped()).spawn()?;
        while command(&self.hvtrace)
            .args(["mask", "flood"])
            .env("HVTRACE_DIR", &self.pools)
            .output()?
            .stdout
            .is_empty()
        {
            ensure!(producer.try_wait()?.is_none(), "the producer has ended");
        }
        let mut recorder = self.command(&self.hvtrace, pinned.then_some("1"));
        let usage = measure(
            recorder.args(["record", "-o"]).arg(&self.trace).args(flags).stderr(Stdio::null()),
        );
        let written: serde_json::Value =
            serde_json::from_slice(&producer.wait_with_output()?.stdout)?;
        let usage = usage?;
        let counts = command(&self.flood).arg("check").arg(&self.trace).json()?;
        fs::remove_file(&self.trace)?;
        let number = |value: &serde_json::Value| value.as_f64().context("a figure is missing");
        let (read, lost) = (number(&counts["read"])?, number(&counts["lost"])?);
        ensure!(read + lost == number(&written["written"])? && counts["torn"] == 0, "{counts}");
        Ok(Figures {
            read,
            lost,
            seconds: number(&written["seconds"])?,
            wall: usage.wall,
            cpu: usage.cpu,
        })
    }
}
