use anyhow::Result;
use xtask::{Kind, Run, Step, ignored_tests};

pub const STEP: Step = Step {
    name: "trigger-minute",
    about: "a trigger catches one stall in a real minute of quiet",
    kind: Kind::Full,
    needs: &[],
    run,
};

fn run() -> Result<()> {
    ignored_tests("crates/hvtrace-cli", "in_a_real_minute")?.run()
}
