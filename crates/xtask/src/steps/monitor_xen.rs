//! The checks are in `labs/xen/test-monitor.sh`.

use anyhow::Result;
use xtask::{Arch, Kind, Run, Step, command, hvtrace_dist, scratch};

pub const STEP: Step = Step {
    name: "monitor-xen",
    about: "the monitor in real Xen, with a planted neighbour",
    kind: Kind::Full,
    needs: &["xen", "static"],
    run,
};

fn run() -> Result<()> {
    let mut lab = command("labs/xen-lab");
    lab.args(["--timeout", "900", "--run", "labs/xen/test-monitor.sh"]);
    lab.arg("--out").arg(scratch("monitor-xen")?);
    lab.arg("--copy").arg(hvtrace_dist(Arch::X86_64)?).run()
}
