use std::fs;

use anyhow::{Context, Result, ensure};
use xtask::{Kind, Run, Step, cargo, command, root, scratch};

pub const STEP: Step = Step {
    name: "integrating",
    about: "the code of docs/integrating.md is short, and compiles for bare-metal Arm",
    kind: Kind::Cross,
    needs: &["bare-metal", "c-api"],
    run,
};

fn run() -> Result<()> {
    let (page, folder) =
        (fs::read_to_string(root().join("docs/integrating.md"))?, scratch("integrating")?);
    for (language, file) in [("rust", "lib.rs"), ("c", "tracing.c")] {
        let block = page
            .split_once(&format!("```{language}\n"))
            .and_then(|(_, rest)| rest.split_once("```"));
        let (code, _) = block.with_context(|| format!("the page has no {language}"))?;
        ensure!(code.lines().count() < 30, "its {language} has 30 lines or more");
        let prelude = if language == "rust" { "#![no_std]\n#![deny(warnings)]\n" } else { "" };
        fs::write(folder.join(file), format!("{prelude}{code}"))?;
    }
    let manifest = format!(
        "[workspace]\n[package]\nname = 'integrating'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n\
         [dependencies]\nhvtrace.path = '{}'\n",
        root().join("crates/hvtrace").display()
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    cargo("build --target aarch64-unknown-none-softfloat").current_dir(&folder).run()?;
    command("aarch64-linux-gnu-gcc")
        .args(
            "-std=c11 -O2 -Wall -Wextra -Werror -ffreestanding -mgeneral-regs-only -c tracing.c -I"
                .split(' '),
        )
        .arg(root().join("crates/hvtrace-c/include"))
        .current_dir(&folder)
        .run()
}
