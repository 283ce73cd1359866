use anyhow::Result;
use xtask::{Kind, Run, Step, cargo};

pub const STEP: Step = Step {
    name: "semver",
    about: "the promised Rust crates break no program that the last release compiled",
    kind: Kind::Full,
    needs: &["semver"],
    run,
};

/// The commit of the last release.
const RELEASE: &str = "430661f";

/// The crates whose API the manual shows.
const PROMISED: [&str; 5] =
    ["hvtrace", "hvtrace-arm", "hvtrace-device", "hvtrace-parser", "hvtrace-tracing"];

fn run() -> Result<()> {
    let packages = PROMISED.map(|name| format!("--package={name}"));
    // The promise also holds while the version starts with 0, so no release counts as major.
    cargo("semver-checks --release-type minor --baseline-rev")
        .arg(RELEASE)
        .args(&packages)
        .run()?;
    cargo("doc --no-deps").args(&packages).env("RUSTDOCFLAGS", "-D warnings").run()
}
