use anyhow::Result;
use xtask::{Arch, Kind, Run, Step, command, hvtrace_dist, root, scratch, test_program};

pub const STEP: Step = Step {
    name: "tickets",
    about: "plant the faults of samples/tickets again under a Linux guest, and ask why",
    kind: Kind::Full,
    needs: &["kvm", "static"],
    run,
};

/// Each is one boot of the lab.
const SETS: [&str; 3] = ["tickets", "swap-ticket", "kvm-pair"];

fn run() -> Result<()> {
    let hvtrace = hvtrace_dist(Arch::X86_64)?;
    let folder = scratch("tickets")?;
    for set in SETS {
        command("labs/plant-faults").arg(set).args([&hvtrace, &folder]).run()?;
    }
    let mut tests = command(test_program("crates/hvtrace-cli")?);
    tests.current_dir(root().join("crates/hvtrace-cli"));
    tests.env("HVTRACE_TICKETS", &folder).arg("tickets::").run()
}
