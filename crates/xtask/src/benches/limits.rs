//! Files of a megabyte that name as many CPUs, VMs, vCPUs, threads or devices as they can. Every
//! reading command gets each, with 1 GB of memory and 10 s of CPU time.

use std::fs;

use anyhow::{Context, Result};
use xtask::{Bench, Target, command, hvtrace_release, measure, report, scratch};

use super::scaling::{COMMANDS, reading};

pub const BENCH: Bench = Bench {
    name: "limits",
    about: "the most time and memory that a crowded file of 1 MB takes",
    needs: &[],
    run,
};

fn run() -> Result<()> {
    let (hvtrace, file) = (hvtrace_release()?, scratch("limits")?.join("crowded"));
    let lines =
        |count: u64, line: fn(u64) -> String| (1..count).map(line).collect::<String>().into();
    let files: [(_, Vec<u8>); 5] = [
        ("20,000 VMs in one queue", queue(|task| (task + 1) << 16)),
        ("20,000 vCPUs in one queue", queue(|task| 1 << 16 | task)),
        (
            "12,000 CPUs with a VM each",
            lines(12_000, |n| {
                format!(
                    "[{n}] Event vcpu_enter: pcpuid={n} seqid={n} vcpuid={n} from=65534 to={n}\n"
                )
            }),
        ),
        (
            "15,000 CPUs with a thread each",
            lines(15_000, |n| {
                format!("a-{n} [{n}] {n}.0: sched_switch: a:{n} [1] R ==> a:{} [1]\n", n + 1)
            }),
        ),
        (
            "10,000 devices",
            lines(10_000, |n| {
                format!(
                    "{n}@{n}.1:memory_region_ops_write cpu {n} mr 0x1 addr 0x{n}000 value 0x1 size 4 name 'd{n}'\n"
                )
            }),
        ),
    ];
    for (name, content) in files {
        fs::write(&file, content)?;
        let (mut slowest, mut largest) = ((0.0, ""), (0.0, ""));
        for line in COMMANDS {
            let mut capped = command("prlimit");
            capped.args(["--as=1000000000", "--cpu=10"]).arg(&hvtrace);
            let usage = measure(&mut reading(capped, line, &file)?).context(name)?;
            for (most, figure) in [(&mut slowest, usage.cpu), (&mut largest, usage.peak_mb)] {
                if figure > most.0 {
                    *most = (figure, line.split(' ').next().unwrap_or(line));
                }
            }
        }
        report(&format!("{name}: {}", slowest.1), "s", slowest.0, None, Target::AtMost(10.0));
        report(&format!("  memory: {}", largest.1), "MB", largest.0, None, Target::AtMost(1000.0));
    }
    Ok(())
}

/// Xen's records of 20,000 tasks that wake at once, and then run on one CPU in turn.
fn queue(vcpu: fn(u32) -> u32) -> Vec<u8> {
    let wakes = (0..20_000).map(|task| (0x21211, task));
    let turns = (0..20_000).flat_map(|task| [(0x21101, task), (0x21021, task)]);
    let record = |(step, (id, task)): (u64, (u32, u32))| {
        let time = step * 10_000_000;
        [9 << 28 | id, time as u32, (time >> 32) as u32, vcpu(task)]
    };
    let words: Vec<_> = (1..).zip(wakes.chain(turns)).flat_map(record).collect();
    let window = [2 << 28 | 0x1f003, 0, 4 * words.len() as u32];
    window.into_iter().chain(words).flat_map(u32::to_le_bytes).collect()
}
