use anyhow::Result;
use xtask::{Kind, Run, Step, command};

pub const STEP: Step = Step {
    name: "web-lint",
    about: "prettier, tsc and eslint on all JavaScript, and the viewer's bundle is current",
    kind: Kind::Lint,
    needs: &["web"],
    run,
};

fn run() -> Result<()> {
    command("npm").args(["--prefix", "web", "run", "--silent", "lint"]).run()
}
