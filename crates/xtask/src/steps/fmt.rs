use anyhow::Result;
use xtask::{Kind, Run, Step, command, source_files};

pub const STEP: Step =
    Step { name: "fmt", about: "rustfmt on every Rust file", kind: Kind::Lint, needs: &[], run };

/// Goes by files, because `cargo fmt` misses other workspaces and modules that a macro declares.
/// Compile-fail tests keep the layout that their expected messages quote.
fn run() -> Result<()> {
    let files =
        source_files()?.into_iter().filter(|file| file.ends_with(".rs") && !file.contains("/ui/"));
    command("rustfmt").args(["--check", "--edition", "2024"]).args(files).run()
}
