use anyhow::Result;
use xtask::{Arch, Kind, Run, Step, hvtrace_static};

pub const STEP: Step = Step {
    name: "arm-long",
    about: "the tools inside Linux guests of the Arm hypervisor, and the recipe for GDB",
    kind: Kind::Full,
    needs: &["arm", "gdb"],
    run,
};

fn run() -> Result<()> {
    super::arm::tests("long:: linux::")?.env("HVTRACE_GUEST", hvtrace_static(Arch::Aarch64)?).run()
}
