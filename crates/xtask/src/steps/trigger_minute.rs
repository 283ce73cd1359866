use anyhow::Result;
use xtask::{Kind, Run, Step, cargo};

pub const STEP: Step = Step {
    name: "trigger-minute",
    about: "a trigger catches one stall in a real minute of quiet",
    kind: Kind::Full,
    needs: &[],
    run,
};

fn run() -> Result<()> {
    cargo("test --workspace --no-run").run()?;
    cargo("test --workspace in_a_real_minute -- --ignored").run()
}
