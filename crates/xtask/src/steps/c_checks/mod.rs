mod stack;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xtask::{Kind, Run, Step, command, root, scratch};

use super::c_api::build::INCLUDE;

pub const STEP: Step = Step {
    name: "c-checks",
    about: "the C tracer's size, stack, strict warnings, cppcheck, MISRA deviations and CMake file",
    kind: Kind::Cross,
    needs: &["c-boards"],
    run,
};

const TRACER: &str = "crates/hvtrace-c/freestanding/hvtrace.c";
/// A use of every macro.
const USER: &str = "crates/hvtrace-c/tests/c/checked.c";
const STRICT: &str = "-std=c99 -ffreestanding -fno-pie -Werror -Wall -Wextra -Wpedantic -Wshadow \
    -Wconversion -Wsign-conversion -Wcast-qual -Wcast-align -Wundef -Wmissing-prototypes \
    -Wstrict-prototypes -Wvla -Wdeclaration-after-statement";

const CORTEX_M3: &str = "arm-linux-gnueabi-gcc -mcpu=cortex-m3 -mthumb";
/// The compilers whose frames are measured.
const GCC: [&str; 4] = [
    CORTEX_M3,
    "aarch64-linux-gnu-gcc -mgeneral-regs-only",
    "riscv64-linux-gnu-gcc",
    "gcc -mgeneral-regs-only -mno-red-zone",
];
/// Among them are the other clocks, and a big-endian processor.
const CLANG: [&str; 8] = [
    "--target=thumbv7m-none-eabi",
    "--target=armv7r-none-eabi",
    "--target=armv8r-none-eabi",
    "--target=aarch64-none-elf",
    "--target=aarch64_be-none-elf",
    "--target=riscv64-none-elf",
    "--target=riscv32-none-elf",
    "--target=i386-none-elf",
];

const MOST_CODE_BYTES: u64 = 6 << 10;
const MOST_FRAME_BYTES: u64 = 256;
const MOST_STACK_BYTES: u64 = 512;

fn run() -> Result<()> {
    let work = scratch("c-checks")?;
    for target in CLANG {
        compile(&work, &format!("clang {target} -Os"))?;
    }
    for compiler in GCC {
        for level in ["-Os", "-O2"] {
            let object = compile(&work, &format!("{compiler} {level} -fcallgraph-info=su"))?;
            let usage = stack::measure(&fs::read_to_string(object.with_extension("ci"))?)?;
            println!(
                "{compiler} {level}: frames of {} bytes, calls of {}",
                usage.frame, usage.call
            );
            ensure!(
                usage.frame <= MOST_FRAME_BYTES && usage.call <= MOST_STACK_BYTES,
                "too much stack"
            );
        }
    }
    let sizes = command("size").arg(compile(&work, &format!("{CORTEX_M3} -Os"))?).text()?;
    let code: u64 =
        sizes.split_whitespace().find_map(|word| word.parse().ok()).context("no size")?;
    println!("Cortex-M3: {code} bytes of code and constants");
    ensure!(code <= MOST_CODE_BYTES, "the limit is {MOST_CODE_BYTES}");

    cppcheck_sees_through_the_macros()?;
    misra_deviations_are_listed(&work)?;
    cmake(&work)
}

/// Compiles the tracer, which must need nothing from outside, and checks the macros too.
fn compile(work: &Path, compiler: &str) -> Result<PathBuf> {
    let words: Vec<_> =
        compiler.split(' ').chain(STRICT.split_whitespace()).chain([INCLUDE]).collect();
    let object = work.join("hvtrace.o");
    let checking = words[1..].iter().filter(|word| !word.starts_with("-fcallgraph"));
    command(words[0]).args(checking).args(["-fsyntax-only", USER]).run()?;
    command(words[0]).args(&words[1..]).args(["-c", TRACER, "-o"]).arg(&object).run()?;
    let needed = command("nm").arg("--undefined-only").arg(&object).text()?;
    ensure!(needed.trim().is_empty(), "built by `{compiler}`, it needs {needed}");
    Ok(object)
}

/// The kinds of thing that cppcheck finds.
fn cppcheck(flags: &[&str]) -> Result<BTreeSet<String>> {
    let mut cppcheck = command("cppcheck");
    cppcheck.args(["--std=c99", "--platform=unix32", "--quiet", "--template={id}", INCLUDE]);
    let output = cppcheck.args(flags).args([TRACER, USER]).output()?;
    ensure!(
        output.status.success(),
        "cppcheck failed: {}",
        String::from_utf8_lossy(&output.stdout)
    );
    Ok(String::from_utf8(output.stderr)?.lines().map(String::from).collect())
}

fn cppcheck_sees_through_the_macros() -> Result<()> {
    let found = cppcheck(&["-DPLANT_FAULT", "--enable=warning,portability,performance"])?;
    ensure!(
        found.iter().eq(["arrayIndexOutOfBounds"]),
        "one fault is planted; cppcheck finds {found:?}"
    );
    Ok(())
}

fn misra_deviations_are_listed(work: &Path) -> Result<()> {
    let page = fs::read_to_string(root().join("docs/instrument/c-assurance.md"))?;
    let (_, table) = page.split_once("## MISRA").context("the page has no list")?;
    let first_cells = table.lines().filter_map(|row| row.strip_prefix("| ")?.split(" |").next());
    let rules = first_cells.flat_map(|cell| cell.split(", ")).filter(|rule| rule.contains('.'));
    let listed: BTreeSet<_> = rules.map(|rule| format!("misra-c2012-{rule}")).collect();
    // Any -D keeps it to one configuration: that of a compiler without extensions.
    let folder = format!("--cppcheck-build-dir={}", work.display());
    let found = cppcheck(&["-DPLAIN_C99", "--addon=misra", &folder])?;
    let differences: Vec<_> = found.symmetric_difference(&listed).collect();
    ensure!(differences.is_empty(), "the page and cppcheck differ in {differences:?}");
    Ok(())
}

fn cmake(work: &Path) -> Result<()> {
    let build = work.join("cmake");
    let pool = work.join("events.pool");
    command("cmake").args(["-S", "crates/hvtrace-c/tests/cmake", "-B"]).arg(&build).text()?;
    command("cmake").arg("--build").arg(&build).text()?;
    command(build.join("events")).arg(&pool).run()?;
    ensure!(fs::read(pool)?.starts_with(b"HVTRPOOL"), "built by CMake, it makes no pool");
    Ok(())
}
