use anyhow::Result;
use xtask::{Kind, Run, Step, command, debug_builds, scratch};

pub const STEP: Step = Step {
    name: "viewer",
    about: "the viewer in Chromium, beside the command line",
    kind: Kind::Host,
    needs: &["web"],
    run,
};

fn run() -> Result<()> {
    scratch("viewer")?;
    command("npm")
        .args(["--prefix", "web", "run", "--silent", "test"])
        .env("HVTRACE", debug_builds()?.join("hvtrace"))
        .run()
}
