//! Repeats the pages of a real recording, each time later, to make a large `trace.dat`. Every
//! program reads it from the page cache and writes to /dev/null.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xtask::{Bench, Run, Target, best_of, command, hvtrace_release, in_turn, report, scratch};

pub const BENCH: Bench = Bench {
    name: "kvm-read",
    about: "summary and print of a large trace.dat, beside trace-cmd report",
    needs: &["kvm", "zstd"],
    run,
};

const SAMPLE: &str = "samples/kvm/two-vms.dat.zst";
const SAMPLE_EVENTS: u64 = 60_722;
const SAMPLE_NANOSECONDS: u64 = 4_000_000_000;
const COPIES: u64 = 50;
const PAGE: usize = 4096;

fn run() -> Result<()> {
    let (hvtrace, folder) = (hvtrace_release()?, scratch("kvm-read")?);
    let (plain, packed) = (folder.join("v6.dat"), folder.join("v7.dat"));
    write_large(&plain, COPIES)?;
    let trace_cmd = |verb: &str, file: &Path| {
        let mut trace_cmd = command("labs/kvm-lab");
        trace_cmd.args(["trace-cmd", verb, "-i"]).arg(file);
        trace_cmd
    };
    trace_cmd("convert", &plain)
        .args(["--file-version", "7", "--compression", "zstd", "-o"])
        .arg(&packed)
        .text()?;

    for (form, file) in [("version 6", &plain), ("version 7, zstd", &packed)] {
        let info = command(&hvtrace).args(["info", "--json", "--strict"]).arg(file).json()?;
        ensure!(info["events"] == SAMPLE_EVENTS * COPIES && info["backward_steps"] == 0, "{info}");
        let theirs = best_of(1, &mut trace_cmd("report", file))?;
        for (verb, times) in [("summary", 10.0), ("print", 3.0)] {
            let ours = best_of(3, command(&hvtrace).arg(verb).arg(file))?;
            let what = format!("{verb}, 3 M events, {form}");
            report(
                &what,
                "s",
                ours.wall,
                Some(("trace-cmd", theirs.wall)),
                Target::TimesBetter(times),
            );
            report(
                "  CPU time",
                "s",
                ours.cpu,
                Some(("trace-cmd", theirs.cpu)),
                Target::TimesBetter(times),
            );
        }
    }

    let text = folder.join("report.txt");
    trace_cmd("report", &plain).stdout(File::create(&text)?).run()?;
    let mut summary = command(&hvtrace);
    summary.arg("summary").arg(&text);
    let [ours, theirs] = in_turn(2, [summary, trace_cmd("report", &plain)])?;
    let peer = Some(("trace-cmd writing it", theirs.wall));
    report("summary of that report's text", "s", ours.wall, peer, Target::TimesBetter(3.0));
    window_of_text(&hvtrace, &text, &folder.join("cache"))?;
    Ok(fs::remove_dir_all(folder)?)
}

/// The first `why` leaves a copy of the text in the cache, and a window reads that.
fn window_of_text(hvtrace: &Path, text: &Path, cache: &Path) -> Result<()> {
    let why = |flags: &[&str]| {
        let mut why = command(hvtrace);
        why.arg("why").arg(text).args(flags).env("XDG_CACHE_HOME", cache);
        why
    };
    let whole = best_of(1, &mut why(&["--no-cache"]))?;
    let uncached = Some(("without a cache", whole.wall));
    let first = best_of(1, &mut why(&[]))?;
    report("why of that text, which copies it", "s", first.wall, uncached, Target::None);
    let window = best_of(3, &mut why(&["--from", "101s", "--until", "101.001s"]))?;
    report("  then 1 ms of it", "s", window.wall, uncached, Target::RatioAtMost(0.05));
    Ok(())
}

/// Writes the sample `copies` times over, as a version 6 file.
pub fn write_large(to: &Path, copies: u64) -> Result<()> {
    let sample = command("zstd").args(["-dc", SAMPLE]).output()?.stdout;
    let mut file = BufWriter::new(File::create(to)?);
    repeat(&sample, copies, &mut file).context("the sample has changed, or the disk is full")?;
    Ok(file.flush()?)
}

fn number(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Repeats the pages of each of two CPUs. They are streamed, as a child's peak memory counts ours.
fn repeat(sample: &[u8], copies: u64, out: &mut impl Write) -> Option<()> {
    let table = sample.windows(10).position(|word| word == b"flyrecord\0")? + 10;
    let mut header = sample.get(..number(sample, table)? as usize)?.to_vec();
    let (mut end, mut cpus) = (header.len() as u64, Vec::new());
    for entry in [table, table + 16] {
        let (offset, size) = (number(sample, entry)? as usize, number(sample, entry + 8)?);
        let place = [end, size * copies].map(u64::to_le_bytes);
        header[entry..entry + 16].copy_from_slice(place.as_flattened());
        end += size * copies;
        cpus.push(sample.get(offset..offset + size as usize)?);
    }
    out.write_all(&header).ok()?;
    for pages in cpus {
        for copy in 0..copies {
            for page in pages.chunks(PAGE) {
                out.write_all(&delayed(page, copy * SAMPLE_NANOSECONDS)?).ok()?;
            }
        }
    }
    Some(())
}

/// The page with `delay` added to its time, and to each absolute time stamp in it.
fn delayed(page: &[u8], delay: u64) -> Option<Vec<u8>> {
    let mut out = [page, &[0; 8]].concat();
    let add = |out: &mut Vec<u8>, at: usize, amount: u64| {
        let sum = number(out, at)? + amount;
        out[at..at + 8].copy_from_slice(&sum.to_le_bytes());
        Some(())
    };
    add(&mut out, 0, delay)?;
    let (mut at, end) = (16, 16 + (number(page, 8)? & 0xfff) as usize);
    while at < end {
        let words = number(&out, at)?;
        if words & 31 == 31 {
            add(&mut out, at, delay << 5)?;
        }
        at += match words & 31 {
            0 | 29 => 4 + (words >> 32) as usize,
            30 | 31 => 8,
            kind => 4 + 4 * kind as usize,
        };
    }
    out.truncate(page.len());
    Some(out)
}
