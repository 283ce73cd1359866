use anyhow::Result;
use xtask::{Kind, Run, Step, ignored_tests};

pub const STEP: Step = Step {
    name: "profile",
    about: "pprof and an SVG renderer open what `profile` writes",
    kind: Kind::Host,
    needs: &["profile"],
    run,
};

fn run() -> Result<()> {
    ignored_tests("crates/hvtrace-cli", "profile::")?.run()
}
