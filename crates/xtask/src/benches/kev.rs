//! How fast a QNX `.kev` file is summarised.
//!
//! A recording is played over and over to make some 20 million events: the corpus's busiest, on one
//! CPU and copied to eight that share one stream; and the sample, which has QNX 8.0's buffers and
//! wide events. Rates are by the wall clock, the best of three, from the page cache.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xtask::{Bench, Run, Target, best_of, command, corpus, hvtrace_release, report, root, scratch};

pub const BENCH: Bench =
    Bench { name: "kev", about: "summary of large QNX .kev files", needs: &["zstd"], run };

const SLOTS: usize = 28_000_000;
const TIME: u32 = 0x401;
const BUFFER: u32 = 0x402;

fn run() -> Result<()> {
    let (hvtrace, directory) = (hvtrace_release()?, scratch("bench-kev")?);
    let mut inputs = vec![("the 8.0 sample", root().join("samples/qnx/control-loop.kev"), 1)];
    if let Some(busy) = corpus().map(|corpus| corpus.join("qnx/q66-arm-busy.kev.zst")) {
        inputs.extend([("6.6, one CPU", busy.clone(), 1), ("6.6, eight CPUs", busy, 8)]);
    }
    for (name, recording, copies) in inputs {
        let large = directory.join("large.kev");
        enlarge(&command("zstd").arg("-dcf").arg(recording).output()?.stdout, copies, &large)?;
        let info = command(&hvtrace).args(["info", "--json", "--strict"]).arg(&large).json()?;
        ensure!(info["backward_steps"] == 0, "the enlarged file is out of order");
        let millions = info["events"].as_f64().context("no count of events")? / 1e6;
        for (question, target) in [("summary", Target::AtLeast(20.0)), ("threads", Target::None)] {
            let usage = best_of(3, command(&hvtrace).arg(question).arg(&large))?;
            report(&format!("{question}, {name}"), "M/s", millions / usage.wall, None, target);
            report(
                "  for each second of CPU time",
                "M/s",
                millions / usage.cpu,
                None,
                Target::None,
            );
            report("  memory", "MB", usage.peak_mb, None, Target::AtMost(100.0));
        }
    }
    Ok(fs::remove_dir_all(directory)?)
}

/// Repeats a little-endian recording. With several `copies`, each CPU gets one, with its own pids.
fn enlarge(recording: &[u8], copies: u32, path: &Path) -> Result<()> {
    let text = String::from_utf8_lossy(recording);
    let (header, _) = text.split_once("TRACE_HEADER_END::").context("no .kev header")?;
    let (_, length) = header.split_once("SYSPAGE_LEN::").context("no system page")?;
    let length: usize = length.split("TRACE_").next().unwrap_or_default().parse()?;
    let (syspage, body) = recording[header.len()..].split_at("TRACE_HEADER_END::".len() + length);
    let words = |slot: &[u8; 16]| {
        std::array::from_fn(|index| u32::from_le_bytes(slot.as_chunks().0[index]))
    };
    let slots: Vec<[u32; 4]> = body.as_chunks().0.iter().map(words).collect();
    let times = slots.iter().filter(|slot| slot[0] & 0x7fff == TIME);
    let first =
        times.map(|slot| u64::from(slot[2]) << 32 | u64::from(slot[1])).min().context("no time")?;
    let since_first = |clock: u32| u64::from(clock.wrapping_sub(first as u32));
    let period = slots.iter().map(|slot| since_first(slot[1])).max().unwrap_or(0) + 1000;

    let mut out = BufWriter::new(File::create(path)?);
    out.write_all(
        header.replace("CPU_NUM::1TRACE", &format!("CPU_NUM::{copies}TRACE")).as_bytes(),
    )?;
    out.write_all(syspage)?;
    let mut sequences = [0; 64];
    for round in 0..(SLOTS / slots.len() / copies as usize) as u64 {
        for &[header, clock, mut a, mut b] in &slots {
            let (time, id) = (first + round * period + since_first(clock), header & 0x7fff);
            if id == TIME {
                (a, b) = ((time >> 32) as u32, time as u32);
            } else if id == BUFFER {
                sequences[header as usize >> 24] += 1;
                a = sequences[header as usize >> 24];
            }
            for cpu in 0..if id >> 10 == 1 { 1 } else { copies } {
                let is_state = (0x1000..0x1040).contains(&id) && header >> 30 < 2;
                let (a, b) = match (a, b) {
                    (1, 1) if is_state => (1, 1 + cpu),
                    _ if is_state && copies > 1 => (a + ((cpu + 1) << 24), b),
                    _ => (a, b),
                };
                out.write_all(
                    [header | cpu << 24, time as u32, a, b].map(u32::to_le_bytes).as_flattened(),
                )?;
            }
        }
    }
    Ok(out.flush()?)
}
