pub mod build;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use self::build::{INCLUDE, install, instructions, make};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::{Kind, Run, Step, command, debug_builds, root, scratch, target_dir};

pub const STEP: Step = Step {
    name: "c-api",
    about: "the C API from C and C++, in a process, and in a bare-metal hypervisor under QEMU",
    kind: Kind::Lab,
    needs: &["c-api"],
    run,
};

const WARNINGS: &str = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wcast-qual -Wundef -Werror";

fn run() -> Result<()> {
    debug_builds()?;
    let work = scratch("c-api")?;
    let (hosted, freestanding) = (install(&work, "hosted")?, install(&work, "freestanding")?);
    symbols_are_private(&hosted, &freestanding)?;
    events(&work)?;
    process(&work)?;
    kernel(&work)?;
    bare_metal(&work)?;
    let (on, off) = instructions()?;
    println!("aarch64, two u32 fields from C: {on} instructions, {off} when off");
    ensure!(on <= 20 && off <= 3, "the limits are 20 and 3");
    Ok(())
}

fn hvtrace(arguments: &str, trace: impl AsRef<Path>) -> Command {
    let mut hvtrace = command(target_dir().join("debug/hvtrace"));
    hvtrace.args(arguments.split(' ')).arg("--strict").arg(trace.as_ref());
    hvtrace
}

fn symbols_are_private(hosted: &Path, freestanding: &Path) -> Result<()> {
    let symbols = |flag, library| command("nm").args(["-g", "-j", flag]).arg(library).text();
    for library in [hosted, freestanding] {
        let names = symbols("--defined-only", library)?;
        let mut names = names.lines().filter(|line| !line.is_empty() && !line.ends_with(':'));
        ensure!(names.all(|name| name.starts_with("hvtrace_")), "{library:?} exports too much");
    }
    let needed = symbols("--undefined-only", freestanding)?;
    ensure!(needed.trim().is_empty(), "the freestanding library needs {needed}");
    Ok(())
}

/// Builds `tests/c/NAME.c` with the flags of a pkg-config package, or else with no library.
fn build(work: &Path, name: &str, compiler: &str, package: Option<&str>) -> Result<PathBuf> {
    let flags = match package {
        Some(package) => command("pkg-config")
            .args(["--cflags", "--libs", package])
            .env("PKG_CONFIG_PATH", work.join("lib/pkgconfig"))
            .text()?,
        None => INCLUDE.into(),
    };
    let source = format!("crates/hvtrace-c/tests/c/{name}.c");
    let line = format!("{compiler} {WARNINGS} {source} {flags}");
    let (mut words, program) = (line.split_whitespace(), work.join(name));
    command(words.next().context("no compiler")?).args(words).arg("-o").arg(&program).run()?;
    Ok(program)
}

fn events(work: &Path) -> Result<()> {
    let expected = fs::read_to_string(root().join("crates/hvtrace-c/tests/c/events.out"))?;
    let pool = work.join("events.pool");
    for (compiler, package) in [
        ("gcc -std=c99 -O0 -fsanitize=address,undefined -fno-sanitize-recover=all", "hvtrace"),
        ("gcc -std=gnu17 -O2", "hvtrace-freestanding"),
        ("g++ -std=c++11 -O3", "hvtrace"),
    ] {
        let program = build(work, "events", compiler, Some(package))?;
        command(program).arg(&pool).env("ASAN_OPTIONS", "detect_leaks=0").run()?;
        let printed = hvtrace("print --time ticks", &pool).text()?;
        ensure!(printed == expected, "built by `{compiler}`, it logs:\n{printed}");
    }
    for compiler in ["gcc -O0 -DHVTRACE_OFF", "g++ -O2 -DHVTRACE_OFF"] {
        let program = build(work, "events", compiler, None)?;
        command(&program).arg(&pool).run()?;
        ensure!(fs::read(&pool)?.iter().all(|&byte| byte == 0), "`{compiler}` still logs");
        let has_schema = fs::read(program)?.windows(8).any(|text| text == b"all_ones");
        ensure!(!has_schema, "`{compiler}` keeps the schema");
    }
    Ok(())
}

/// `{name: count}` of the rows of a JSON table.
fn counts(table: &Value, name: &str) -> Value {
    let rows = table.as_array().into_iter().flatten();
    rows.map(|row| (row[name].as_str().unwrap_or_default(), row["count"].clone())).collect()
}

fn process(work: &Path) -> Result<()> {
    for compiler in ["gcc -std=c99 -O2", "g++ -std=c++17 -O2"] {
        let pools = command(build(work, "process", compiler, Some("hvtrace"))?).arg(work).text()?;
        let mut found = Vec::new();
        for pool in pools.lines() {
            let info = hvtrace("info --json", pool).json()?;
            found.push(json!([counts(&info["by_event"], "name"), info["lost"]]));
        }
        let expected = [
            json!([{ "step": 5000 }, 0]),
            json!([{ "step": 20_000, "signalled": 1 }, 0]),
            json!([{ "step": 5000 }, 5000]),
        ];
        ensure!(found == expected, "built by `{compiler}`, its pools hold {found:?}");
    }
    for off in ["0", "1"] {
        let build = work.join(format!("server-{off}"));
        make("examples/process").env("BUILD", &build).env("HVTRACE_OFF", off).run()?;
        command(build.join("server")).env("HVTRACE_DIR", &build).run()?;
    }
    Ok(())
}

/// The figures follow from `run_period` in `rtos.c`, and the three calls of it that are traced.
fn kernel(work: &Path) -> Result<()> {
    let pool = work.join("rtos.pool");
    for off in ["1", "0"] {
        let build = work.join(format!("kernel-{off}"));
        make("examples/kernel").env("BUILD", &build).env("HVTRACE_OFF", off).run()?;
        command(build.join("capture")).arg(&pool).run()?;
    }
    let info = hvtrace("info --json", &pool).json()?;
    let expected = json!({
        "process_info": 4, "thread_info": 4, "thread_state": 14, "thread_switch": 14,
        "interrupt_enter": 4, "interrupt_exit": 4, "call_enter": 3, "call_exit": 3,
        "message_send": 3, "message_reply": 3, "user_string": 1,
    });
    ensure!(counts(&info["by_event"], "name") == expected, "{info:#}");

    let summary = hvtrace("summary --json", &pool).json()?;
    let threads = summary["vcpus"].as_array().into_iter().flatten();
    let running: Value = threads
        .map(|it| (it["name"].as_str().unwrap_or_default(), it["running"].clone()))
        .collect();
    let expected = json!({ "client": 300, "server": 605, "batch": 8000 });
    ensure!(running == expected && summary["cpus"][0]["unknown"] == 0, "{summary:#}");

    let why = hvtrace("why --json", &pool).json()?;
    let (worst, pattern) = (&why["delays"][0], &why["patterns"][0]);
    let found =
        json!([worst["kind"], worst["duration"], worst["causes"][0]["vm"], pattern["kind"]]);
    ensure!(found == json!(["message_round_trip", 8205, 3, "priority_inversion"]), "{why:#}");
    let named = hvtrace("print", &pool).text()?;
    ensure!(named.contains("number=send") && named.contains("irq=timer"), "{named}");
    Ok(())
}

/// The counts follow from the guests in `boot.S`: 100 rounds each, and a last call to power off.
fn bare_metal(work: &Path) -> Result<()> {
    let console = make("examples/bare-metal").arg("run").env("BUILD", work).text()?;
    ensure!(console.trim() == "done", "the hypervisor said: {console}");
    let info = hvtrace("info --json", work.join("ram")).json()?;
    let expected = json!({
        "vm_create": 2, "vm_switch": 201, "vm_enter": 601, "vm_exit": 601, "hypercall": 401,
    });
    ensure!(counts(&info["by_event"], "name") == expected && info["lost"] == 0, "{info:#}");

    let summary = hvtrace("summary --json", work.join("ram")).json()?;
    let vcpus = summary["vcpus"].as_array().into_iter().flatten();
    let mut exits: Vec<_> =
        vcpus.map(|vcpu| json!([vcpu["vm"], counts(&vcpu["exits"], "reason")])).collect();
    exits.sort_by_key(|row| row[0].as_u64());
    let expected = [json!([1, { "hvc": 401 }]), json!([2, { "smc": 100, "wfi": 100 }])];
    ensure!(exits == expected && summary["hz"].is_u64(), "{summary:#}");
    Ok(())
}
