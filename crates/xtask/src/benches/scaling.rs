//! Every reading command on a trace, and on ten times as much of it. Results go to /dev/null.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use xtask::{Bench, Run, Target, best_of, command, hvtrace_release, report, scratch};

use super::kvm_read;
use super::xen_read::inputs;

pub const BENCH: Bench = Bench {
    name: "scaling",
    about: "time and memory of every reading command, at one and ten times the size",
    needs: &["zstd"],
    run,
};

/// The commands that any trace can be given. `IN` stands for it, and `OUT` for a new path.
pub const COMMANDS: &[&str] = &[
    "info IN",
    "print IN",
    "summary IN",
    "threads IN",
    "exits IN",
    "devices IN",
    "intervals IN",
    "concurrency IN",
    "why IN",
    "diff IN IN",
    "check IN fuzz/seeds/settings/any-trace.toml",
    "traceprinter -f IN",
    "eventlib_format IN",
    "view IN --no-cache --export OUT",
    "convert IN --to hvt -o -",
    "convert IN --to perfetto -o -",
    "convert IN --to chrome -o -",
    "convert IN --to ctf -o OUT",
    "convert IN --to parquet -o OUT",
    "convert IN --to csv -o -",
    "convert IN --to jsonl -o -",
];

/// The size of the smaller Xen trace and of the smaller texts.
const BYTES: u64 = 20_000_000;
/// Buffers of a fixed size that the smaller trace may leave empty.
const SLACK_MB: f64 = 50.0;

/// `line`, one of [`COMMANDS`], after `program`.
pub fn reading(mut program: Command, line: &str, input: &Path) -> Result<Command> {
    let out = input.with_file_name("out");
    command("rm").arg("-rf").arg(&out).run()?;
    for word in line.split(' ') {
        match word {
            "IN" => program.arg(input),
            "OUT" => program.arg(&out),
            _ => program.arg(word),
        };
    }
    program
        .args((!line.starts_with("traceprinter")).then_some("--hz=2.6GHz"))
        // Every pass is a first one.
        .env("XDG_CACHE_HOME", "/dev/null")
        .stderr(Stdio::null());
    Ok(program)
}

fn run() -> Result<()> {
    let (hvtrace, dir) = (hvtrace_release()?, scratch("scaling")?);
    let [sample, small, large] = ["sample", "small", "large"].map(|name| dir.join(name));
    let sizes = [(1, &small), (10, &large)];
    let compare = |source: &str, lines: &[&str]| {
        lines.iter().try_for_each(|line| {
            let usage = |file| best_of(1, &mut reading(command(&hvtrace), line, file)?);
            let (once, tenfold) = (usage(&small)?, usage(&large)?);
            let is_name = |word: &&str| word.starts_with(char::is_lowercase) && !word.contains('/');
            let words: Vec<_> = line.split(' ').filter(is_name).collect();
            let what = format!("{source}: {}", words.join(" "));
            report(&what, "s", tenfold.cpu, Some(("a tenth", once.cpu)), Target::RatioAtMost(13.0));
            let flat = Target::AtMost((once.peak_mb + SLACK_MB).round());
            report("  memory", "MB", tenfold.peak_mb, Some(("a tenth", once.peak_mb)), flat);
            anyhow::Ok(())
        })
    };
    let unpack = |path| command("zstd").args(["-dcf", path]).output().map(|it| it.stdout);

    fs::write(&sample, unpack("samples/xen/noisy-neighbour.xentrace.zst")?)?;
    let copies = BYTES / fs::metadata(&sample)?.len();
    sizes.iter().try_for_each(|(times, file)| inputs::repeat(&sample, times * copies, file))?;
    compare("Xen", COMMANDS)?;
    let own = ["convert IN --to xentrace -o -", "convert IN --to xentrace-fixed -o -"];
    compare("Xen", &own)?;

    for (_, file) in sizes {
        let mut convert = command(&hvtrace);
        convert.arg("convert").arg(file).args(["--to=hvt", "-o"]).arg(&sample).text()?;
        fs::rename(&sample, file)?;
    }
    compare(".hvt", &["summary IN", "why IN"])?;

    // Each copy starts new VMs and threads, which have a row each.
    sizes.iter().try_for_each(|(times, file)| kvm_read::write_large(file, times * 5))?;
    compare("trace.dat", &["summary IN", "threads IN", "exits IN", "profile IN", "why IN"])?;

    let texts: [(_, _, _, &[&str]); 3] = [
        (
            "QEMU",
            "samples/qemu/linux-arm64.log.zst",
            "@",
            &["devices IN", "print IN", "convert IN --to virtualbox -o -"],
        ),
        ("ftrace's text", "samples/kvm/known.report.txt.zst", "] ", &["summary IN"]),
        ("eventlib's text", "samples/eventlib/two-cpus.txt", "[", &["summary IN"]),
    ];
    for (source, path, before_time, lines) in texts {
        let text = String::from_utf8(unpack(path)?)?;
        for (times, file) in sizes {
            repeat_text(&text, before_time, times * BYTES / text.len() as u64, file)?;
        }
        compare(source, lines)?;
    }
    Ok(fs::remove_dir_all(dir)?)
}

/// Writes `copies` of a text, each later than the one before. A line's time follows `before_time`.
fn repeat_text(text: &str, before_time: &str, copies: u64, to: &Path) -> Result<()> {
    let split = |line| {
        let (front, rest) = str::split_once(line, before_time)?;
        let rest = rest.trim_start();
        let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        Some((front, digits.parse::<u64>().ok()?, rest))
    };
    let lines: Vec<_> = text.lines().filter_map(split).collect();
    let (first, last) = lines.first().zip(lines.last()).context("no line has a time")?;
    let mut out = BufWriter::new(File::create(to)?);
    for shift in (0..copies).map(|copy| copy * (last.1 - first.1 + 1)) {
        for (front, time, rest) in &lines {
            writeln!(out, "{front}{before_time}{}{rest}", time + shift)?;
        }
    }
    Ok(out.flush()?)
}
