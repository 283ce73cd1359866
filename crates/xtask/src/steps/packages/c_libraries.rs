//! `make install` of each C library, staged as a distribution's package is.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use xtask::{Run, make, root};

use super::run_in;

/// A program for each pkg-config package.
const PROGRAMS: [(&str, &str); 3] = [
    ("hvtrace", "hvtrace-c/examples/process/server.c"),
    ("hvtrace-device", "hvtrace-device-c/tests/c/vmm.c"),
    ("hvtrace-parser", "hvtrace-parser/examples/list.c"),
];

pub fn install(work: &Path, hvtrace: &Path, device_archive: &Path) -> Result<()> {
    let (stage, prefix) = (work.join("stage"), work.join("prefix"));
    for library in ["hvtrace-c", "hvtrace-device-c", "hvtrace-parser"] {
        let mut make = make(library);
        make.arg("install").env("DESTDIR", &stage).env("PREFIX", &prefix);
        make.env("ARCHIVE", device_archive).env("PROFILE", "dev").run()?;
    }
    // This fails if a file went past DESTDIR, and the builds fail if one names it.
    fs::rename(stage.join(prefix.strip_prefix("/")?), &prefix)?;

    for compiler in ["gcc", "clang"] {
        for (package, source) in PROGRAMS {
            fs::copy(root().join("crates").join(source), work.join("main.c"))?;
            let mut pkg_config = run_in(work, "pkg-config", &format!("--cflags --libs {package}"));
            let flags = pkg_config.env("PKG_CONFIG_LIBDIR", prefix.join("lib/pkgconfig")).text()?;
            let line = format!("-O2 -Wall -Wextra -Werror main.c -o {package} {flags}");
            run_in(work, compiler, &line).run()?;
        }
        run_programs(work, hvtrace, &prefix)?;
        println!("the C libraries work with {compiler}");
    }
    Ok(())
}

fn run_programs(work: &Path, hvtrace: &Path, prefix: &Path) -> Result<()> {
    run_in(work, hvtrace, "record -o server.hvt -- ./hvtrace").text()?;
    let info = run_in(work, hvtrace, "info --json --strict server.hvt").json()?;
    ensure!(info["events"] == 8000 && info["lost"] == 0, "the server logs 8,000 events: {info:#}");

    let mut list = run_in(work, work.join("hvtrace-parser"), "server.hvt request_end found==0");
    let listed = list.env("LD_LIBRARY_PATH", prefix.join("lib")).text()?;
    let missing = listed.lines().filter(|line| line.contains("request_end")).count();
    ensure!(missing == 400, "400 requests find nothing, but the parser lists {missing}");

    run_in(work, work.join("hvtrace-device"), "vmm.hvt").run()?;
    let report = run_in(work, hvtrace, "devices --json --strict vmm.hvt").json()?;
    ensure!(report["devices"][0]["writes"].as_u64() > Some(0), "no device was written: {report:#}");
    Ok(())
}
