use std::fs;

use anyhow::Result;
use xtask::{Kind, Run, Step, command, root, source_files, target_dir};

pub const STEP: Step = Step {
    name: "python-lint",
    about: "ruff on every Python file, and mypy on all but tests",
    kind: Kind::Lint,
    needs: &["lint"],
    run,
};

fn run() -> Result<()> {
    let files: Vec<_> = source_files()?.into_iter().filter(|file| is_python(file)).collect();
    if files.is_empty() {
        return Ok(());
    }
    let check = command("ruff").args(["check", "--no-cache"]).args(&files).run();
    let format = command("ruff").args(["format", "--no-cache", "--diff"]).args(&files).run();
    let types = command("mypy")
        .args([
            "--disallow-untyped-defs",
            "--ignore-missing-imports",
            "--scripts-are-modules",
            "--cache-dir",
        ])
        .arg(target_dir().join("mypy"))
        .args(files.iter().filter(|file| !file.contains("/tests/")))
        .run();
    check.and(format).and(types)
}

fn is_python(file: &str) -> bool {
    let has_shebang =
        || fs::read(root().join(file)).is_ok_and(|text| text.starts_with(b"#!/usr/bin/env python"));
    file.ends_with(".py") || file.ends_with(".pyi") || (!file.contains('.') && has_shebang())
}
