//! Reading Xen traces, beside xenalyze.
//!
//! The input is `xen/large` of `HVTRACE_CORPUS`, or else the sample repeated to the same 100 MB.
//! Both tools read it unpacked, from the page cache, and write to `/dev/null`. They run in turn, and
//! each keeps its best time. CPU time is user and system time over all threads.

pub mod inputs;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use xtask::{
    Bench, Target, Usage, best_of, command, hvtrace_release, in_turn, measure, report, scratch,
};

pub const BENCH: Bench = Bench {
    name: "xen-read",
    about: "summary, print and convert of Xen traces, beside xenalyze",
    needs: &["xen", "zstd"],
    run,
};

pub fn quiet(program: impl AsRef<Path>, arguments: &[&str], file: &Path) -> Command {
    let mut command = command(program.as_ref());
    command.args(arguments).arg(file).stderr(Stdio::null());
    command
}

fn run() -> Result<()> {
    let (hvtrace, dir) = (hvtrace_release()?, scratch("xen-read")?);
    let [large, huge, empty, hvt] =
        ["large", "huge", "empty", "large.hvt"].map(|name| dir.join(name));
    println!("input: {}", inputs::large(&large)?);
    let ours = |verb, file: &Path| quiet(&hvtrace, &[verb, "--no-cache"], file);
    let xenalyze =
        |verb, file: &Path| quiet("labs/xen-lab", &["xenalyze", "--svm-mode", verb], file);

    // The lab's script is not xenalyze: what it costs on a trace of one record is taken off.
    inputs::one_record(&empty)?;
    let commands =
        [ours("summary", &large), xenalyze("--summary", &large), xenalyze("--summary", &empty)];
    let [summary, theirs, start_up] = in_turn(7, commands)?;
    let peer = |usage: Usage| Some(("xenalyze", usage.cpu - start_up.cpu));
    report("summary: CPU time", "s", summary.cpu, peer(theirs), Target::TimesBetter(6.0));
    let peer_wall = Some(("xenalyze", theirs.wall - start_up.wall));
    report("summary: wall time", "s", summary.wall, peer_wall, Target::None);
    report(
        "summary: peak memory",
        "MB",
        summary.peak_mb,
        Some(("xenalyze", theirs.peak_mb)),
        Target::AtMost(100.0),
    );

    let (print, dump) =
        (best_of(3, &mut ours("print", &large))?, best_of(2, &mut xenalyze("--dump-all", &large))?);
    report("print: CPU time", "s", print.cpu, peer(dump), Target::TimesBetter(8.0));

    measure(ours("convert", &large).arg("-o").arg(&hvt))?;
    let megabytes = |file| fs::metadata(file).map(|it| it.len() as f64 / 1e6);
    report(
        ".hvt: size",
        "MB",
        megabytes(&hvt)?,
        Some(("xentrace", megabytes(&large)?)),
        Target::RatioAtMost(0.3),
    );
    let from_hvt = best_of(3, &mut ours("summary", &hvt))?;
    report("summary of the .hvt: CPU time", "s", from_hvt.cpu, None, Target::None);

    inputs::repeat(&large, 10, &huge)?;
    let of_huge = measure(&mut ours("summary", &huge))?;
    report(
        "summary of ten times as much: peak memory",
        "MB",
        of_huge.peak_mb,
        None,
        Target::AtMost(100.0),
    );
    Ok(fs::remove_dir_all(dir)?)
}
