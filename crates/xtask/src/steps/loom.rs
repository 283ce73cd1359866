use anyhow::{Result, ensure};
use xtask::{Kind, Run, Step, cargo, target_dir};

pub const STEP: Step = Step {
    name: "loom",
    about: "the tracer's ring protocol under loom's model of weak memory",
    kind: Kind::Host,
    needs: &[],
    run,
};

fn run() -> Result<()> {
    let output = cargo("test -p hvtrace --test it model_check")
        .env("RUSTFLAGS", "--cfg loom")
        .env("CARGO_TARGET_DIR", target_dir().join("loom"))
        .text()?;
    print!("{output}");
    ensure!(!output.contains("ok. 0 passed"), "no model ran");
    Ok(())
}
