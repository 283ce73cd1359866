//! A `perf.data` of a million tracepoints: a real recording of KVM and the scheduler, whose events
//! are repeated at later times. `perf script` and hvtrace must count the same events, wake-ups aside.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xtask::{Bench, Run, Target, best_of, command, hvtrace_release, report, scratch};

pub const BENCH: Bench = Bench {
    name: "perf-read",
    about: "reading a perf.data of a million events, against perf script",
    needs: &["perf", "zstd"],
    run,
};

const SEED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/perf/pipe.data.zst");
const REPEATS: u64 = 1300;
/// Longer than the recording.
const STEP_NS: u64 = 1_000_000_000;
const PIPE_HEADER_BYTES: usize = 16;
const SAMPLE: u32 = 9;
const TRACING_DATA: u32 = 66;
/// A whole record, which lets perf sort and print what came before.
const FINISHED_ROUND: [u8; 8] = [68, 0, 0, 0, 0, 0, 8, 0];
/// After the record's header, its id, its instruction and its thread.
const TIME_OFFSET: usize = 32;

fn run() -> Result<()> {
    let hvtrace = hvtrace_release()?;
    let folder = scratch("perf-read")?;
    let shell = |line: &str| {
        let mut shell = command("sh");
        shell.args(["-c", line]).env("HVTRACE", &hvtrace).env("SEED", SEED).current_dir(&folder);
        shell
    };
    shell(r#"zstd -dqf "$SEED" -o seed.data"#).run()?;
    repeat(&fs::read(folder.join("seed.data"))?, &folder.join("perf.data"))?;
    // `perf script` hides the wake-ups by interrupts that struck a guest.
    let count = |listing: &str| shell(&format!("{listing} | grep -vc sched_waking")).text();
    let ours = count("$HVTRACE print --json perf.data")?;
    ensure!(ours == count("perf script -i perf.data")?, "the counts differ");

    let peer = best_of(2, &mut shell("perf script -i perf.data"))?;
    for name in ["summary", "print"] {
        let time = best_of(3, &mut shell(&format!("$HVTRACE {name} perf.data")))?;
        report(name, "s", time.cpu, Some(("perf script", peer.cpu)), Target::TimesBetter(5.0));
    }
    Ok(fs::remove_dir_all(folder)?)
}

fn repeat(seed: &[u8], path: &Path) -> Result<()> {
    let mut samples = samples_of(seed).context("the seed is damaged")?;
    let mut out = BufWriter::new(File::create(path)?);
    out.write_all(seed)?;
    for _ in 0..REPEATS {
        for sample in &mut samples {
            let time = sample[TIME_OFFSET..].first_chunk_mut().context("a sample has no time")?;
            *time = (u64::from_le_bytes(*time) + STEP_NS).to_le_bytes();
            out.write_all(sample)?;
        }
        out.write_all(&FINISHED_ROUND)?;
    }
    Ok(out.flush()?)
}

fn samples_of(pipe: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut samples = Vec::new();
    let mut rest = pipe.get(PIPE_HEADER_BYTES..)?;
    while let Some(&kind) = rest.first_chunk() {
        let mut size = usize::from(u16::from_le_bytes(*rest.get(6..)?.first_chunk()?));
        match u32::from_le_bytes(kind) {
            SAMPLE => samples.push(rest.get(..size)?.to_vec()),
            TRACING_DATA => size += u32::from_le_bytes(*rest.get(8..)?.first_chunk()?) as usize,
            _ => {}
        }
        rest = rest.get(size..)?;
    }
    Some(samples)
}
