use anyhow::Result;
use xtask::{Kind, Run, Step, cargo, hvtrace_release};

pub const STEP: Step = Step {
    name: "arm",
    about: "the reference Arm hypervisor and its guests, under QEMU",
    kind: Kind::Lab,
    needs: &["arm"],
    run,
};

fn run() -> Result<()> {
    cargo("test -p arm-lab --test it -- --ignored").env("HVTRACE", hvtrace_release()?).run()
}
