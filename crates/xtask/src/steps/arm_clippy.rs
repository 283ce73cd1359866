use anyhow::Result;
use xtask::{Kind, Run, Step, cargo, root};

pub const STEP: Step = Step {
    name: "arm-clippy",
    about: "clippy on the reference Arm hypervisor, with and without tracing",
    kind: Kind::Lint,
    needs: &["bare-metal"],
    run,
};

fn run() -> Result<()> {
    for features in ["", "kernel/production,guests/production"] {
        cargo("clippy --release --features")
            .args([features, "--", "-D", "warnings"])
            .current_dir(root().join("hypervisor"))
            .run()?;
    }
    Ok(())
}
