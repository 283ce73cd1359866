use std::path::Path;

use anyhow::{Result, ensure};
use xtask::{Kind, Run, Step, command, corpus, debug_builds, ignored_tests, scratch, target_dir};

pub const STEP: Step = Step {
    name: "xen-formats",
    about: "real xenalyze reads what `convert --to xentrace` writes",
    kind: Kind::Host,
    needs: &["xen"],
    run,
};

const SAMPLE: &str = "samples/xen/noisy-neighbour.xentrace.zst";

/// xenalyze's summary of each domain. What comes before counts bytes, which a conversion may change.
fn domains(summary: &str) -> &str {
    summary.find("|-- Domain").map_or("", |start| summary[start..].trim_end())
}

fn convert(from: &Path, format: &str, to: &Path) -> Result<()> {
    let mut hvtrace = command(target_dir().join("debug/hvtrace"));
    hvtrace.arg("convert").arg(from).args(["--to", format, "-o"]).arg(to).text().map(drop)
}

fn run() -> Result<()> {
    debug_builds()?;
    let dir = scratch("xen-formats")?;
    let original = include_str!("../../../../samples/xen/noisy-neighbour.xenalyze.txt");
    for by_way_of in ["xentrace", "hvt", "xentrace-fixed"] {
        let (between, result) = (dir.join(by_way_of), dir.join(format!("{by_way_of}.xentrace")));
        convert(SAMPLE.as_ref(), by_way_of, &between)?;
        convert(&between, "xentrace", &result)?;
        let arguments = ["xenalyze", "--summary", "--svm-mode", "--cpu-hz", "2596139000"];
        let summary = command("labs/xen-lab").args(arguments).arg(&result).text()?;
        ensure!(
            !domains(original).is_empty() && domains(&summary) == domains(original),
            "xenalyze's summary of {} is not that of the sample",
            result.display()
        );
        println!("by way of {by_way_of}: xenalyze's summary is unchanged");
    }
    if corpus().is_some() {
        ignored_tests("crates/hvtrace-cli", "xen::corpus")?.run()?;
    }
    Ok(())
}
