use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use xtask::{Kind, Run, Step, cargo, command, root, scratch};

pub const STEP: Step = Step {
    name: "integrating",
    about: "the code of the guides for Rust and C hypervisors compiles for bare-metal Arm",
    kind: Kind::Cross,
    needs: &["bare-metal", "c-api"],
    run,
};

/// What the C guide leaves to its reader, before its code and after it.
const C_BEFORE: &str = "#define CPUS 4\nunsigned this_cpu(void);\nvoid print(const char *);\n";
const C_AFTER: &str = "void run(void) { HVTRACE(hv, enter, 1, 0); HVTRACE(hv, leave, 0x16, 0); }\n";

fn run() -> Result<()> {
    let folder = scratch("integrating")?;
    rust(&folder)?;
    c(&folder)
}

/// The first `count` blocks of code in a page.
fn code_of(page: &str, language: &str, count: usize) -> Result<String> {
    let text = fs::read_to_string(root().join(page))?;
    let opening = format!("```{language}\n");
    let blocks = text.split(&opening).skip(1).filter_map(|rest| Some(rest.split_once("```")?.0));
    let blocks: Vec<_> = blocks.take(count).collect();
    ensure!(blocks.len() == count, "{page} has too little {language}");
    Ok(blocks.concat())
}

fn rust(folder: &Path) -> Result<()> {
    let code = code_of("docs/instrument/hypervisor.md", "rust", 1)?;
    fs::write(folder.join("lib.rs"), format!("#![no_std]\n#![deny(warnings)]\n{code}"))?;
    let manifest = format!(
        "[workspace]\n[package]\nname = 'integrating'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n\
         [dependencies]\nhvtrace.path = '{}'\n",
        root().join("crates/hvtrace").display()
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    cargo("build --target aarch64-unknown-none-softfloat").current_dir(folder).run()
}

fn c(folder: &Path) -> Result<()> {
    let code = code_of("docs/instrument/c.md", "c", 2)?;
    fs::write(folder.join("trace.c"), [C_BEFORE, &code, C_AFTER].concat())?;
    let flags =
        "-std=c99 -O2 -Wall -Wextra -Werror -ffreestanding -mgeneral-regs-only -c trace.c -I";
    let mut gcc = command("aarch64-linux-gnu-gcc");
    gcc.args(flags.split(' ')).arg(root().join("crates/hvtrace-c/include"));
    gcc.current_dir(folder).run()
}
