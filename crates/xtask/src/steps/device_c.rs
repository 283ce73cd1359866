use std::fs;

use anyhow::{Result, ensure};
use xtask::{Kind, Run, Step, command, debug_builds, make, scratch};

pub const STEP: Step = Step {
    name: "device-c",
    about: "a VMM in C and its forked peer, with the installed library for device tracing",
    kind: Kind::Host,
    needs: &["c-api"],
    run,
};

const CRATE: &str = "crates/hvtrace-device-c";

fn run() -> Result<()> {
    let (debug, work) = (debug_builds()?, scratch("device-c")?);
    let mut make = make("hvtrace-device-c");
    make.arg("install").env("PREFIX", &work);
    make.env("ARCHIVE", debug.join("libhvtrace_device_c.a")).run()?;
    let mut pkg_config = command("pkg-config");
    pkg_config.env("PKG_CONFIG_PATH", work.join("lib/pkgconfig"));
    let flags = pkg_config.args(["--cflags", "--libs", "hvtrace-device"]).text()?;

    let (source, vmm, trace) =
        (format!("{CRATE}/tests/c/vmm.c"), work.join("vmm"), work.join("vmm.hvt"));
    let strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"];
    let header = work.join("include/hvtrace/device.h");
    command("c++").args(strict).args(["-fsyntax-only", "-xc++"]).arg(header).run()?;
    let mut cc = command("cc");
    cc.args(strict)
        .args(["-std=c99", &source, "-o"])
        .arg(&vmm)
        .args(flags.split_whitespace())
        .run()?;
    command(vmm).arg(&trace).run()?;

    let mut found = String::new();
    let mut print = command(debug.join("hvtrace"));
    for line in print.args(["print", "--json", "--raw", "--strict"]).arg(trace).text()?.lines() {
        let mut event: serde_json::Value = serde_json::from_str(line)?;
        if event["fields"]["duration"].as_u64().is_some_and(|ticks| ticks > 0) {
            event["fields"]["duration"] = "timed".into();
        }
        found += &format!("{} {}\n", event["name"].as_str().unwrap_or_default(), event["fields"]);
    }
    let expected = fs::read_to_string(xtask::root().join(CRATE).join("tests/c/vmm.out"))?;
    ensure!(found == expected, "the trace differs from vmm.out:\n{found}");
    Ok(())
}
