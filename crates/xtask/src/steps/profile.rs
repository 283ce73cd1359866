use anyhow::Result;
use xtask::{Kind, Run, Step, cargo};

pub const STEP: Step = Step {
    name: "profile",
    about: "pprof and an SVG renderer open what `profile` writes",
    kind: Kind::Host,
    needs: &["profile"],
    run,
};

fn run() -> Result<()> {
    cargo("test -p hvtrace-cli --test it -- --ignored profile::").run()
}
