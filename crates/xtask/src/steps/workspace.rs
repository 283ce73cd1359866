use anyhow::Result;
use xtask::{Kind, Run, Step, cargo};

pub const STEP: Step = Step {
    name: "workspace",
    about: "unit, integration and doc tests of every crate",
    kind: Kind::Host,
    needs: &[],
    run,
};

fn run() -> Result<()> {
    cargo("test --workspace --no-fail-fast").run()
}
