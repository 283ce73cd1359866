use anyhow::Result;
use xtask::{Arch, Kind, Run, Step, debug_builds, hvtrace_static, ignored_tests};

pub const STEP: Step = Step {
    name: "arm",
    about: "the reference Arm hypervisor and its guests, under QEMU",
    kind: Kind::Lab,
    needs: &["arm-perf"],
    run: || test("--skip long::"),
};

/// Runs those tests of the lab that `filter` selects.
pub fn test(filter: &str) -> Result<()> {
    ignored_tests("labs/arm", filter)?
        .env("HVTRACE", debug_builds()?.join("hvtrace"))
        .env("HVTRACE_GUEST", hvtrace_static(Arch::Aarch64)?)
        .run()
}
