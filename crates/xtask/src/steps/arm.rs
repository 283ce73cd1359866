use std::process::Command;

use anyhow::Result;
use xtask::{Kind, Run, Step, debug_builds, ignored_tests};

pub const STEP: Step = Step {
    name: "arm",
    about: "the reference Arm hypervisor and its guests, under QEMU",
    kind: Kind::Lab,
    needs: &["arm-perf"],
    run: || tests("--skip long:: --skip linux::")?.run(),
};

/// Those tests of the lab that `filter` selects.
pub fn tests(filter: &str) -> Result<Command> {
    let mut tests = ignored_tests("labs/arm", filter)?;
    tests.env("HVTRACE", debug_builds()?.join("hvtrace"));
    Ok(tests)
}
