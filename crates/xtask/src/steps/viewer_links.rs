use anyhow::Result;
use xtask::{Kind, Run, Step, command, debug_builds, scratch};

pub const STEP: Step = Step {
    name: "viewer-links",
    about: "the links of the viewer's overview, on five traces",
    kind: Kind::Full,
    needs: &["web"],
    run,
};

fn run() -> Result<()> {
    scratch("viewer")?;
    command("npm")
        .args(["--prefix", "web", "run", "--silent", "test-links"])
        .env("HVTRACE", debug_builds()?.join("hvtrace"))
        .run()
}
