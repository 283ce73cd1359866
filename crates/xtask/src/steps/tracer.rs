use std::fs;

use anyhow::{Context, Result, ensure};
use xtask::{Kind, Run, Step, command, scratch};

pub const STEP: Step = Step {
    name: "tracer",
    about: "the tracer on bare metal: four targets, compiled out, and its instruction counts",
    kind: Kind::Cross,
    needs: &["bare-metal"],
    run,
};

const ARM: &str = "aarch64-unknown-none-softfloat";
/// The last has 32 bits and no 64-bit atomics.
const OTHERS: [&str; 3] =
    ["x86_64-unknown-none", "riscv64gc-unknown-none-elf", "thumbv7m-none-eabi"];

fn run() -> Result<()> {
    for target in OTHERS {
        probe(target, "on")?;
    }

    let on = probe(ARM, "on")?;
    let path = straight_path(&on, "log_two")?;
    let is_branch = |op: &&str| ["b", "cb", "tb"].iter().any(|prefix| op.starts_with(prefix));
    let branches: Vec<_> = path.iter().copied().filter(is_branch).collect();
    // With no other branch, the path to `ret` is all that an event runs.
    ensure!(branches == ["tbz", "b.hi"], "the fast path has other branches: {path:?}");
    let skipped = path.iter().position(is_branch).context("no test of the switch")? + 1;
    println!("aarch64, two u32 fields: {} instructions, {skipped} when off", path.len());
    ensure!(path.len() <= 20 && skipped <= 3, "the limits are 20 and 3: {path:?}");

    let off = probe(ARM, "off")?;
    for function in ["log_two", "log_mixed"] {
        ensure!(straight_path(&off, function)?.is_empty(), "{function} is not compiled out");
    }
    ensure!(on.contains("two_words") && !off.contains("two_words"), "the schema must go too");
    Ok(())
}

/// Builds the tracer with one feature, and returns the assembly of a kernel that uses it.
fn probe(target: &str, feature: &str) -> Result<String> {
    let out = scratch(&format!("tracer-{target}-{feature}"))?;
    let rustc = |arguments: &str| {
        let mut rustc = command("rustc");
        rustc.args(["--edition=2024", "--crate-type=lib", "-O", "-Dwarnings", "--target", target]);
        rustc.args(arguments.split(' ')).arg("-L").arg(&out).arg("--out-dir").arg(&out).run()
    };
    rustc(&format!("crates/hvtrace/src/lib.rs --crate-name=hvtrace --cfg=feature=\"{feature}\""))?;
    rustc("crates/hvtrace/tests/bare/probe.rs --extern=hvtrace --emit=asm,obj")?;
    Ok(fs::read_to_string(out.join("probe.s"))?)
}

/// The mnemonics from a function's start up to its first `ret`.
fn straight_path<'a>(assembly: &'a str, function: &str) -> Result<Vec<&'a str>> {
    // The compiler makes identical functions aliases of each other.
    let alias = assembly.lines().find_map(|line| line.strip_prefix(&format!("{function} = ")));
    let label = format!("\n{}:\n", alias.unwrap_or(function));
    let (_, body) = assembly.split_once(&label).with_context(|| format!("no {function}"))?;
    let words = body.lines().filter_map(|line| line.split_whitespace().next());
    Ok(words.filter(|word| !word.starts_with(['.', '/'])).take_while(|&op| op != "ret").collect())
}
