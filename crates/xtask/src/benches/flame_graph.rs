//! A million samples of 5,000 stacks, 4 to 19 frames deep, each stopped at one of 16 instructions.
//! inferno gets them as `perf script` text with the names in it; hvtrace gets raw addresses and a
//! symbol map. Both must fold them into the same stacks.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use xtask::{Bench, Run, Target, best_of, command, hvtrace_release, report, scratch};

pub const BENCH: Bench = Bench {
    name: "flame-graph",
    about: "a flame graph of a million samples, against inferno",
    needs: &["inferno"],
    run,
};

const SAMPLES: u64 = 1_000_000;
const STACKS: u64 = 5000;
const FUNCTIONS: u64 = 2000;
const TEXT: u64 = 0xffff_8000_0800_0000;

fn run() -> Result<()> {
    let (hvtrace, folder) = (hvtrace_release()?, scratch("flame-graph")?);
    generate(&folder)?;
    let shell = |line: &str| {
        let mut shell = command("sh");
        shell.args(["-c", line]).env("HVTRACE", &hvtrace).current_dir(&folder);
        shell
    };
    shell("$HVTRACE convert samples.txt -o samples.hvt --compress none").run()?;
    let profile = |file: &str, format: &str| {
        format!("$HVTRACE profile {file} -s System.map --period 500 -f {format}")
    };
    let ours =
        shell(&format!("{} | sed 's/^VM 0/guest/' | sort", profile("samples.hvt", "folded")))
            .text()?;
    ensure!(ours == shell("inferno-collapse-perf perf.txt | sort").text()?, "the stacks differ");

    let peer = best_of(2, &mut shell("inferno-collapse-perf perf.txt | inferno-flamegraph"))?;
    let recorded = best_of(3, &mut shell(&profile("samples.hvt", "svg")))?;
    let imported = best_of(1, &mut shell(&profile("samples.txt", "svg")))?;
    report(
        "flame graph from .hvt",
        "s",
        recorded.wall,
        Some(("inferno", peer.wall)),
        Target::TimesBetter(2.0),
    );
    report("  its CPU time", "s", recorded.cpu, Some(("inferno", peer.cpu)), Target::None);
    report(
        "flame graph from eventlib text",
        "s",
        imported.wall,
        Some(("inferno", peer.wall)),
        Target::None,
    );
    Ok(fs::remove_dir_all(folder)?)
}

fn generate(folder: &Path) -> Result<()> {
    let mut state = 1u64;
    let mut random = |below: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % below
    };
    let (address, name) =
        (|function| TEXT + function * 256, |function| format!("kernel_function_{function}"));
    let map = (0..FUNCTIONS).map(|it| format!("{:x} T {}\n", address(it), name(it)));
    fs::write(folder.join("System.map"), map.collect::<String>())?;
    let frame = |function, offset| {
        format!(
            "\t{:x} {}+{offset:#x} ([kernel.kallsyms])\n",
            address(function) + offset,
            name(function)
        )
    };

    // Of each stack: its leaf, and its callers as perf's lines and as the keys of eventlib's events.
    let mut stacks = Vec::new();
    for _ in 0..STACKS {
        // Each function calls one of three others, so that stacks share their outer frames.
        let (mut function, mut callers) = (0, Vec::new());
        for _ in 0..3 + random(16) {
            callers.insert(0, function);
            function = (function * 7 + 1 + random(3)) % FUNCTIONS;
        }
        let keys = |piece: &[u64]| {
            let value = |n: usize| piece.get(n).map_or(0, |&it| address(it) + 64);
            (0..10).fold(format!("num_bt={}", piece.len()), |keys, n| {
                format!("{keys} bt{}={:x}", n + 1, value(n))
            })
        };
        let lines: String = callers.iter().map(|&it| frame(it, 64)).collect();
        stacks.push((function, lines, callers.chunks(10).map(keys).collect::<Vec<_>>()));
    }
    let create =
        |name| File::create(folder.join(name)).map(|file| BufWriter::with_capacity(1 << 20, file));
    let (mut perf, mut text, mut seqids) = (create("perf.txt")?, create("samples.txt")?, [0; 4]);
    for sample in 0..SAMPLES {
        let (cpu, number, offset) = (sample as usize % 4, sample / 4, 4 * random(16));
        let ((leaf, lines, pieces), time) = (&stacks[random(STACKS) as usize], number * 500);
        let (seconds, micros) = (time / 1_000_000, time % 1_000_000);
        writeln!(
            perf,
            "guest 1 [00{cpu}] {seconds}.{micros:06}: 1 cpu-clock:\n{}{lines}",
            frame(*leaf, offset)
        )?;
        for (index, keys) in pieces.iter().enumerate() {
            seqids[cpu] += 1;
            let (ending, seqid) = (if index == 0 { "" } else { "_ex" }, seqids[cpu]);
            write!(
                text,
                "[{time}] Event vm_profile{ending}: pcpuid={cpu} seqid={seqid} vm_profile_seqid={number} vmid=0"
            )?;
            match index {
                0 => writeln!(text, " pc={:x} {keys}", address(*leaf) + offset)?,
                _ => writeln!(text, " {keys}")?,
            }
        }
    }
    Ok(perf.flush().and(text.flush())?)
}
