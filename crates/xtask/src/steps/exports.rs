use anyhow::Result;
use xtask::{Kind, Run, Step, ignored_tests};

pub const STEP: Step = Step {
    name: "exports",
    about: "Perfetto, babeltrace2, DuckDB and Python read what `convert` writes, with our totals",
    kind: Kind::Host,
    needs: &["exports"],
    run,
};

fn run() -> Result<()> {
    ignored_tests("crates/hvtrace-cli", "exports::")?.run()
}
