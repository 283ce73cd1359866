use anyhow::Result;
use xtask::{Kind, Run, Step, command};

pub const STEP: Step = Step {
    name: "web-lint",
    about: "prettier, tsc and eslint on the viewer's page, and its bundle is current",
    kind: Kind::Lint,
    needs: &["web"],
    run,
};

fn run() -> Result<()> {
    command("npm").args(["--prefix", "web", "run", "--silent", "lint"]).run()
}
