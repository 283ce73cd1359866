//! `cargo xtask`: every test, benchmark and release build of the project.

/// Declares a module for each name, and lists their `$item` constants in `ALL`.
macro_rules! register {
    ($item:ident: $type:ty; $($module:ident,)*) => {
        $(pub mod $module;)*
        pub const ALL: &[$type] = &[$($module::$item),*];
    };
}

mod benches;
mod steps;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use xtask::{Kind, Step, Tally};

const USAGE: &str = "\
usage: cargo xtask COMMAND

  test [KIND|STEP...]   every step but the long runs, or those named; `all` adds the long runs
  lint|host|cross|lab   the steps of one kind
  full                  the long runs
  bench [NAME...]       every benchmark, or those named
  dist                  static x86_64 and aarch64 binaries and their .deb files, in target/dist
  list                  the steps and benchmarks";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let passed = match arguments[..] {
        ["test", ref names @ ..] => test(names),
        ["lint" | "host" | "cross" | "lab" | "full" | "dist"] => test(&arguments),
        ["bench", ref names @ ..] => bench(names),
        ["list"] => {
            list();
            Ok(true)
        }
        _ => Err(anyhow::anyhow!(USAGE)),
    };
    match passed {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::from(2)
        }
    }
}

fn steps_in_order() -> Vec<&'static Step> {
    let mut steps: Vec<_> = steps::ALL.iter().collect();
    steps.sort_by_key(|step| step.kind);
    steps
}

fn test(names: &[&str]) -> Result<bool> {
    let selects = |name: &str, step: &Step| [step.name, step.kind.name(), "all"].contains(&name);
    if let Some(name) = names.iter().find(|name| !steps::ALL.iter().any(|step| selects(name, step)))
    {
        bail!("no step matches '{name}'; see `cargo xtask list`");
    }
    let mut tally = Tally::default();
    for step in steps_in_order() {
        if (names.is_empty() && step.kind != Kind::Full)
            || names.iter().any(|name| selects(name, step))
        {
            tally.run(step.name, step.needs, step.run);
        }
    }
    Ok(tally.finish())
}

fn bench(names: &[&str]) -> Result<bool> {
    for name in names {
        ensure!(
            benches::ALL.iter().any(|bench| bench.name == *name),
            "no benchmark '{name}'; see `cargo xtask list`"
        );
    }
    let mut tally = Tally::default();
    for bench in benches::ALL.iter().filter(|bench| names.is_empty() || names.contains(&bench.name))
    {
        tally.run(bench.name, bench.needs, bench.run);
    }
    Ok(tally.finish())
}

fn list() {
    for step in steps_in_order() {
        println!("{:<6} {:<20} {}", step.kind.name(), step.name, step.about);
    }
    for bench in benches::ALL {
        println!("{:<6} {:<20} {}", "bench", bench.name, bench.about);
    }
}
