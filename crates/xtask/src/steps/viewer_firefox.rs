use anyhow::Result;
use xtask::{Kind, Run, Step, command, debug_builds, scratch};

pub const STEP: Step = Step {
    name: "viewer-firefox",
    about: "following a stall in the viewer, in Firefox",
    kind: Kind::Full,
    needs: &["firefox"],
    run,
};

fn run() -> Result<()> {
    scratch("viewer")?;
    command("npm")
        .args(["--prefix", "web", "run", "--silent", "test-firefox"])
        .env("HVTRACE", debug_builds()?.join("hvtrace"))
        .run()
}
