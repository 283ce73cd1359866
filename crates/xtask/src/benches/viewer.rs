//! The viewer's server on 100 million events.
//!
//! The inputs are those of `xen-read`, repeated: real records of two CPUs, and 128 CPUs with 1,000
//! vCPUs. This asks what the page would ask for a window of 1,600 pixels; drawing is not timed.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{Bench, Run, Target, command, hvtrace_release, report, scratch};

use super::xen_read::inputs;

pub const BENCH: Bench = Bench {
    name: "viewer",
    about: "opening, reopening and panning 100 million events",
    needs: &["zstd"],
    run,
};

const EVENTS: u64 = 100_000_000;
const PIXELS: f64 = 1600.0;
/// As many as a tall window shows.
const LAYERS: usize = 40;
const MOVES: usize = 200;

/// A running `hvtrace view`.
pub struct Viewer {
    child: Child,
    host: String,
    token: String,
    layout: Value,
}

impl Viewer {
    /// Also returns the seconds until it has answered for the whole trace.
    pub fn open(hvtrace: &Path, trace: &Path, cache: &Path) -> Result<(Self, f64)> {
        let start = Instant::now();
        let mut command = command(hvtrace);
        command.args(["view", "--no-open"]).arg(trace).env("XDG_CACHE_HOME", cache);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut line = String::new();
        BufReader::new(child.stdout.take().context("no output")?).read_line(&mut line)?;
        let [_, _, host, token, _] = line.split('/').collect::<Vec<_>>()[..] else {
            anyhow::bail!("no address in `{line}`");
        };
        let mut viewer =
            Self { child, host: host.into(), token: token.into(), layout: Value::Null };
        viewer.layout = serde_json::from_slice(&viewer.get("layout")?)?;
        viewer.show(0.0, 1.0, 0.0)?;
        Ok((viewer, start.elapsed().as_secs_f64()))
    }

    /// In HTTP/1.0 an answer ends with its connection, however the server sends it.
    pub fn get(&mut self, route: &str) -> Result<Vec<u8>> {
        let request = format!("GET /{}/{route} HTTP/1.0\r\nHost: localhost\r\n\r\n", self.token);
        let mut stream = BufReader::new(TcpStream::connect(&self.host)?);
        stream.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while stream.read_line(&mut head)? > 2 {}
        ensure!(head.starts_with("HTTP/1.0 200"), "{route}: {head}");
        let mut body = Vec::new();
        stream.read_to_end(&mut body)?;
        Ok(body)
    }

    pub fn duration(&self) -> f64 {
        self.layout["duration"].as_f64().unwrap_or(1.0)
    }

    pub fn a_vcpus_track(&self) -> Result<usize> {
        let tracks = self.layout["tracks"].as_array().context("no tracks")?;
        let is_vcpu = |track: &Value| track["label"].as_str().is_some_and(|it| it.contains("vCPU"));
        tracks.iter().position(is_vcpu).context("no vCPU has a track")
    }

    /// The seconds for one view. Each argument is a share: of the time, or of the tracks.
    fn show(&mut self, from: f64, length: f64, scroll: f64) -> Result<f64> {
        let tracks = self.layout["tracks"].as_array().context("no tracks")?;
        let layers = tracks.iter().filter_map(|track| track["layers"].as_array()).flatten();
        let layers: Vec<_> = layers.map(Value::to_string).collect();
        let first = (scroll * layers.len().saturating_sub(LAYERS) as f64) as usize;
        let layers = layers[first..layers.len().min(first + LAYERS)].join(",");
        let (from, length) = (from * self.duration(), length * self.duration());
        let shift = (length / PIXELS).log2().ceil() as u32;
        let (from, until) = ((from - length / 5.0) as u64, (from + length * 1.2) as u64 + 1);
        self.time(&format!("slices?layers={layers}&from={from}&until={until}&shift={shift}"))
    }

    pub fn time(&mut self, route: &str) -> Result<f64> {
        let start = Instant::now();
        self.get(route)?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn peak_mb(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
        Ok(line.trim().trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub fn p95_ms(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() * 95 / 100] * 1e3
}

fn measure(hvtrace: &Path, trace: &Path, cache: &Path) -> Result<()> {
    let (_, first) = Viewer::open(hvtrace, trace, &cache.join("first"))?;
    let (mut viewer, second) = Viewer::open(hvtrace, trace, cache)?;
    println!("events: {}", viewer.layout["events"]);
    report("first timeline", "s", first.min(second), None, Target::None);

    // At once, so that these compete with the overview's passes as a user's first moves do.
    let (start, mut seed) = (Instant::now(), 1u64);
    let mut random = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 11) as f64 / (1u64 << 53) as f64
    };
    let mut moves = Vec::new();
    for _ in 0..MOVES {
        let length = 10f64.powf(-7.0 * random());
        moves.push(viewer.show(random() * (1.0 - length), length, random().powi(3))?);
    }
    report("pan or zoom, 95th percentile", "ms", p95_ms(moves), None, Target::AtMost(50.0));
    viewer.get("overview")?;
    report(
        "the whole overview, after that timeline",
        "s",
        start.elapsed().as_secs_f64(),
        None,
        Target::None,
    );

    let (end, mut pages) = (viewer.duration(), Vec::new());
    viewer.get(&format!("events?from={end:.0}"))?;
    for _ in 0..40 {
        pages.push(viewer.time(&format!("events?from={:.0}", random() * end))?);
    }
    report("a page of events, 95th percentile", "ms", p95_ms(pages), None, Target::None);
    report("the server's peak memory", "MB", viewer.peak_mb()?, None, Target::AtMost(1000.0));

    let files = || fs::read_dir(cache.join("hvtrace/view")).into_iter().flatten().flatten();
    let index = || files().find(|file| file.path().extension().is_some_and(|it| it == "index"));
    while index().is_none() {
        ensure!(start.elapsed().as_secs() < 300, "the index was not kept");
        std::thread::sleep(Duration::from_millis(100));
    }
    let megabytes = index().context("no index")?.metadata()?.len() as f64 / 1e6;
    let of_trace = Some(("trace", fs::metadata(trace)?.len() as f64 / 1e6));
    report("the index on disk", "MB", megabytes, of_trace, Target::None);
    drop(viewer);
    let (_, again) = Viewer::open(hvtrace, trace, cache)?;
    report("first timeline on reopening", "s", again, None, Target::AtMost(1.0));
    Ok(fs::remove_dir_all(cache)?)
}

fn run() -> Result<()> {
    let (hvtrace, dir) = (hvtrace_release()?, scratch("viewer-bench")?);
    let [large, wide, huge, cache] = ["large", "wide", "huge", "cache"].map(|name| dir.join(name));
    let origin = inputs::large(&large)?;
    inputs::wide(&wide)?;
    for (name, part) in [(origin, large), ("128 CPUs, 1,000 vCPUs", wide)] {
        let mut info = command(&hvtrace);
        let events = info.args(["info", "--json"]).arg(&part).json()?["events"].as_u64();
        inputs::repeat(&part, EVENTS.div_ceil(events.context("no event count")?), &huge)?;
        println!("input: {name}, repeated");
        measure(&hvtrace, &huge, &cache)?;
    }
    Ok(fs::remove_dir_all(dir)?)
}
