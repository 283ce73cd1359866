//! The time until the viewer shows a timeline, and until Perfetto's processor answers a query.
//!
//! The input is that of `xen-read`, or as much of it as that processor can load: its build for
//! browsers has 4 GiB. Each side reads its own format, and neither conversion is timed.

use std::fs;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use xtask::{Bench, Run, Target, command, hvtrace_release, measure, report, scratch};

use super::viewer::Viewer;
use super::xen_read::inputs;

pub const BENCH: Bench = Bench {
    name: "viewer-perfetto",
    about: "opening a trace in the viewer, beside Perfetto",
    needs: &["exports", "zstd"],
    run,
};

fn run() -> Result<()> {
    let (hvtrace, dir) = (hvtrace_release()?, scratch("viewer-perfetto")?);
    let [large, ours, theirs] = ["large", "part.hvt", "part.pftrace"].map(|name| dir.join(name));
    println!("input: {}", inputs::large(&large)?);
    let info = |file| command(&hvtrace).args(["info", "--json"]).arg(file).json();
    let duration = info(&large)?["duration"].as_u64().context("no duration")?;
    for percent in [100, 70, 50, 35, 25] {
        let until = format!("--until=+{}", duration * percent / 100 + 1);
        command(&hvtrace).arg("convert").arg(&large).args([&until, "-o"]).arg(&ours).text()?;
        let mut export = command(&hvtrace);
        export.arg("convert").arg(&ours).args(["--to=perfetto", "-o"]).arg(&theirs).text()?;
        let mut query = command("labs/perfetto-query");
        query.arg(&theirs).arg("select count(*) from slice").stderr(Stdio::null());
        let Ok(peer) = measure(&mut query) else { continue };
        println!("Perfetto loads {percent}% of it: {} events", info(&ours)?["events"]);
        let (_, seconds) = Viewer::open(&hvtrace, &ours, &dir.join("cache"))?;
        report("ready", "s", seconds, Some(("Perfetto", peer.wall)), Target::TimesBetter(10.0));
        return Ok(fs::remove_dir_all(dir)?);
    }
    bail!("Perfetto loads not even a quarter of it")
}
