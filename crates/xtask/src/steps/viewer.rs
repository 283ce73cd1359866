use anyhow::Result;
use xtask::{Kind, Run, Step, cargo, command, scratch, target_dir};

pub const STEP: Step = Step {
    name: "viewer",
    about: "the viewer in Chromium, beside the command line",
    kind: Kind::Host,
    needs: &["web"],
    run,
};

fn run() -> Result<()> {
    scratch("viewer")?;
    cargo("build -p hvtrace-cli").run()?;
    command("npm")
        .args(["--prefix", "web", "run", "--silent", "test"])
        .env("HVTRACE", target_dir().join("debug/hvtrace"))
        .run()
}
