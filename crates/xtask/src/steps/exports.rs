use anyhow::Result;
use xtask::{Kind, Run, Step, cargo};

pub const STEP: Step = Step {
    name: "exports",
    about: "Perfetto, babeltrace2 and Python read what `convert` writes, with our totals",
    kind: Kind::Host,
    needs: &["exports"],
    run,
};

fn run() -> Result<()> {
    cargo("test --workspace --test it -- --ignored exports::").run()
}
