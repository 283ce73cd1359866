//! A simulated KVM host of 256 CPUs and 2,048 vCPUs, from `labs/busy-host.c`.
//!
//! The floor is `labs/walk-pages.c`, which reads the same file and only counts its records. Files
//! are in the page cache, and commands take turns so that they meet the same noise.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use xtask::{Bench, Run, Target, command, hvtrace_release, in_turn, measure, report, scratch};

use super::viewer::{Viewer, p95_ms};

pub const BENCH: Bench = Bench {
    name: "big-host",
    about: "whole passes, windows and the viewer on a host of 256 CPUs, beside the floor",
    needs: &["zstd"],
    run,
};

const ROUNDS: usize = 3;
/// Where the windows of a millisecond lie, as shares of the trace. Their cost is averaged, since it
/// depends on how near the next checkpoints are.
const WINDOWS: [f64; 5] = [0.13, 0.31, 0.52, 0.77, 0.94];

struct Setting {
    hvtrace: PathBuf,
    folder: PathBuf,
}

fn run() -> Result<()> {
    let setting = Setting { hvtrace: hvtrace_release()?, folder: scratch("big-host")? };
    for program in ["busy-host", "walk-pages"] {
        let mut cc = command("cc");
        cc.args(["-O2", &format!("labs/{program}.c"), "-o"]).arg(setting.path(program)).run()?;
    }
    let mut unpack = command("zstd");
    unpack.args(["-dq", "samples/kvm/known.v6.dat.zst", "-o"]).arg(setting.path("model")).run()?;

    setting.whole_passes()?;
    setting.windows("10 million events", 0.64)?;
    setting.windows("100 million events", 6.4)?;
    setting.viewer()?;
    Ok(fs::remove_dir_all(&setting.folder)?)
}

impl Setting {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Writes a host's trace.dat, and checks that it is read as it was meant.
    fn simulate(&self, name: &str, cpus: u32, seconds: f64) -> Result<PathBuf> {
        let file = self.path(name);
        let mut host = command(self.path("busy-host"));
        host.args([cpus.to_string(), seconds.to_string()]).arg(&file);
        let truth = host.stdin(File::open(self.path("model"))?).json()?;
        let summary = self.hvtrace("summary --json --strict", &file).json()?;
        let reasons = summary["exits"].as_array().into_iter().flatten();
        let exits: u64 = reasons.filter_map(|reason| reason["count"].as_u64()).sum();
        let is_whole = summary["events"] == truth["events"] && truth["exits"] == exits;
        ensure!(is_whole, "{truth} were written, and {exits} exits read");
        Ok(file)
    }

    fn hvtrace(&self, arguments: &str, file: &Path) -> Command {
        let mut hvtrace = command(&self.hvtrace);
        hvtrace.args(arguments.split(' ')).arg(file).stderr(Stdio::null());
        hvtrace.env("XDG_CACHE_HOME", self.path("cache"));
        hvtrace
    }

    /// As [`Setting::hvtrace`], but it makes checkpoints each time and cannot keep them.
    fn first_pass(&self, arguments: &str, file: &Path) -> Command {
        let mut hvtrace = self.hvtrace(arguments, file);
        hvtrace.env("XDG_CACHE_HOME", "/dev/null");
        hvtrace
    }

    fn whole_passes(&self) -> Result<()> {
        let wide = self.simulate("wide", 256, 1.0)?;
        let narrow = self.simulate("narrow", 4, 64.0)?;
        let mut floor = command(self.path("walk-pages"));
        floor.arg(&wide);
        let commands = [
            floor,
            self.first_pass("summary", &wide),
            self.first_pass("why", &wide),
            self.first_pass("summary", &narrow),
            self.first_pass("why", &narrow),
        ];
        let [floor, summary, why, narrow_summary, narrow_why] = in_turn(ROUNDS, commands)?;
        let rows = [("summary", summary, narrow_summary, 7.0), ("why", why, narrow_why, 12.0)];
        for (verb, usage, on_four, times_floor) in rows {
            let floor = Some(("floor", floor.cpu));
            let what = format!("{verb}: CPU time");
            report(&what, "s", usage.cpu, floor, Target::RatioAtMost(times_floor));
            let on_four = Some(("4 CPUs", on_four.cpu));
            report("  against few CPUs", "s", usage.cpu, on_four, Target::RatioAtMost(1.3));
            report("  cores busy", "cores", usage.cpu / usage.wall, None, Target::AtLeast(1.8));
            report("  memory", "MB", usage.peak_mb, None, Target::AtMost(200.0));
        }

        measure(&mut self.hvtrace("why", &wide))?;
        for (verb, first_pass) in [("summary", summary), ("why", why)] {
            let [again] = in_turn(ROUNDS, [self.hvtrace(verb, &wide)])?;
            let first = Some(("first pass", first_pass.wall));
            report(&format!("{verb} in pieces: wall time"), "s", again.wall, first, Target::None);
            report("  cores busy", "cores", again.cpu / again.wall, None, Target::AtLeast(1.8));
            report("  memory", "MB", again.peak_mb, None, Target::None);
        }
        fs::remove_file(wide)?;
        Ok(fs::remove_file(narrow)?)
    }

    /// Leaves the converted trace in `converted.hvt`.
    fn windows(&self, size: &str, seconds: f64) -> Result<()> {
        let original = self.simulate("original", 256, seconds)?;
        let converted = self.path("converted.hvt");
        measure(self.hvtrace("convert", &original).arg("-o").arg(&converted))?;
        let why = measure(&mut self.hvtrace("why", &original))?;
        let summary = measure(&mut self.first_pass("summary", &original))?;

        for (form, file) in [("trace.dat", &original), (".hvt", &converted)] {
            for (verb, whole) in [("summary", summary), ("why", why)] {
                let mut wall = 0.0;
                for share in WINDOWS {
                    let from = (share * seconds * 1e6) as u64;
                    let window = format!("{verb} --from {from}us --until {}us", from + 1000);
                    let [usage] = in_turn(ROUNDS, [self.hvtrace(&window, file)])?;
                    wall += usage.wall / WINDOWS.len() as f64;
                }
                let what = format!("1 ms of {size}, {form}: {verb}");
                report(&what, "s", wall, Some(("whole", whole.wall)), Target::RatioAtMost(0.05));
            }
        }
        Ok(fs::remove_file(original)?)
    }

    fn viewer(&self) -> Result<()> {
        let longest = self.path("converted.hvt");
        let (mut viewer, _) = Viewer::open(&self.hvtrace, &longest, &self.path("cache"))?;
        viewer.get("overview")?;
        viewer.get(&format!("events?from={:.0}", viewer.duration()))?;
        let track = viewer.a_vcpus_track()?;
        let mut statistics = Vec::new();
        let mut explanations = Vec::new();
        for step in 1..=20 {
            let from = (viewer.duration() * f64::from(step) / 21.0) as u64;
            let until = from + 1_000_000;
            statistics.push(viewer.time(&format!("statistics?from={from}&until={until}"))?);
            let explain = format!("explain?track={track}&start={from}&end={until}");
            explanations.push(viewer.time(&explain)?);
        }
        drop(viewer);
        for (what, times) in [("statistics", statistics), ("explanation", explanations)] {
            let what = format!("viewer: {what} of 1 ms, 95th percentile");
            report(&what, "ms", p95_ms(times), None, Target::AtMost(200.0));
        }

        let page = self.path("export.html");
        let mut export = self.hvtrace("view --no-cache", &self.simulate("wide", 256, 1.0)?);
        let usage = measure(export.arg("--export").arg(&page))?;
        let megabytes = fs::metadata(page)?.len() as f64 / 1e6;
        report("an export of one second", "MB", megabytes, None, Target::AtMost(10.0));
        report("  memory", "MB", usage.peak_mb, None, Target::AtMost(500.0));
        Ok(())
    }
}
