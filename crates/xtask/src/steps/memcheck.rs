//! Stands in for Miri, which needs a nightly toolchain. `docs/internals/testing.md` says what it misses.

use anyhow::{Result, ensure};
use xtask::{Kind, Run, Step, command, root, test_program};

pub const STEP: Step = Step {
    name: "memcheck",
    about: "the tests of the tracer's and the device tracer's unsafe code, under valgrind",
    kind: Kind::Full,
    needs: &["valgrind"],
    run,
};

/// Each crate with the tests to run. The others start compilers, run no unsafe code, or only move
/// more data.
const TESTS: [(&str, &str); 2] = [
    ("crates/hvtrace", "--skip compile_errors:: --skip schema::"),
    ("crates/hvtrace-device", "adapters:: events::"),
];

fn run() -> Result<()> {
    for (folder, filter) in TESTS {
        let mut valgrind = command("valgrind");
        // Pools are leaked on purpose. Threads that spin need fair turns.
        valgrind.args(["--quiet", "--error-exitcode=9", "--leak-check=no", "--fair-sched=yes"]);
        valgrind.arg(test_program(folder)?).args(filter.split(' '));
        let output = valgrind.current_dir(root().join(folder)).text()?;
        print!("{output}");
        ensure!(!output.contains("ok. 0 passed"), "no test of {folder} ran");
    }
    Ok(())
}
