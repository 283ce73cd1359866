use std::fs::File;
use std::io::Read;

use anyhow::Result;
use xtask::{Kind, Run, Step, command, root, source_files};

pub const STEP: Step = Step {
    name: "shellcheck",
    about: "shellcheck on every shell script",
    kind: Kind::Lint,
    needs: &["lint"],
    run,
};

fn run() -> Result<()> {
    command("shellcheck")
        .arg("--external-sources")
        .args(source_files()?.iter().filter(|file| is_shell(file)))
        .run()
}

fn is_shell(file: &str) -> bool {
    let mut start = Vec::new();
    let read = File::open(root().join(file)).and_then(|file| file.take(64).read_to_end(&mut start));
    let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    file.ends_with(".sh")
        || (read.is_ok() && first_line.starts_with(b"#!") && first_line.ends_with(b"sh"))
}
