//! The `.hvt` file: its size, how fast it is read, and how fast a recorder can write it.
//!
//! Size and reading use the corpus's `xen/large`, or else the sample. Times are CPU times, the
//! best of three; the peer is the same `summary` of the uncompressed xentrace file.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::Result;
use xtask::{
    Bench, Run, Target, best_of, cargo, command, corpus, hvtrace_release, report, root, scratch,
    target_dir,
};

pub const BENCH: Bench =
    Bench { name: "hvt", about: "size, reading and writing of .hvt files", needs: &["zstd"], run };

fn run() -> Result<()> {
    let directory = scratch("bench-hvt")?;
    size_and_reading(&directory)?;
    writing(&directory)?;
    Ok(fs::remove_dir_all(directory)?)
}

fn size_and_reading(directory: &Path) -> Result<()> {
    let hvtrace = hvtrace_release()?;
    let sample = root().join("samples/xen/noisy-neighbour.xentrace.zst");
    let packed = corpus().map_or(sample, |corpus| corpus.join("xen/large.xentrace.zst"));
    println!("input: {}", packed.display());
    let (plain, stored) = (directory.join("plain.xentrace"), directory.join("stored.hvt"));
    command("zstd").arg("-dc").arg(&packed).stdout(File::create(&plain)?).run()?;
    let megabytes = |path: &Path| io::Result::Ok(fs::metadata(path)?.len() as f64 / 1e6);
    let summary = |path: &Path| {
        best_of(3, command(&hvtrace).arg("summary").arg(path).stderr(std::process::Stdio::null()))
    };
    let peer = summary(&plain)?;
    for (codec, target) in [("zstd", Target::RatioAtMost(0.3)), ("lz4", Target::None)] {
        let mut convert = command(&hvtrace);
        convert.arg("convert").arg(&plain).args(["--compress", codec, "-o"]).arg(&stored);
        let converting = best_of(1, convert.stderr(std::process::Stdio::null()))?;
        let original = Some(("xentrace", megabytes(&plain)?));
        report(&format!("size, {codec}"), "MB", megabytes(&stored)?, original, target);
        report(&format!("convert, {codec}"), "s", converting.cpu, None, Target::None);
        let (ours, theirs) = (summary(&stored)?, Some(("of the xentrace file", peer.cpu)));
        report(&format!("summary, {codec}"), "s", ours.cpu, theirs, Target::None);
        report(
            &format!("summary's memory, {codec}"),
            "MB",
            ours.peak_mb,
            None,
            Target::AtMost(100.0),
        );
    }
    Ok(())
}

fn writing(directory: &Path) -> Result<()> {
    cargo("build --release -p hvtrace-formats --example write_speed").run()?;
    let enough = Target::AtLeast(20.0);
    for (codec, target) in [("none", enough), ("lz4", enough), ("zstd", Target::None)] {
        let write = || {
            let mut write = command(target_dir().join("release/examples/write_speed"));
            write.arg(directory.join("written.hvt")).arg(codec);
            write
        };
        let millions = write().text()?.trim().parse::<f64>()? / 1e6;
        let rate = millions / best_of(3, &mut write())?.cpu;
        report(&format!("writing 16-byte events, {codec}"), "M/s", rate, None, target);
    }
    Ok(())
}
