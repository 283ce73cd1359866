use std::path::Path;

use anyhow::{Result, bail};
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
/// The emulator freezes under some boots of a nested Linux.
const TRIES: u32 = 4;
/// How the lab says that it timed out or broke down. Any other status is its script's.
const LAB_FAILURES: [i32; 2] = [124, 125];

fn run() -> Result<()> {
    let hvtrace = hvtrace_dist(Arch::X86_64)?;
    let folder = scratch("tickets")?;
    for set in SETS {
        plant(set, &hvtrace, &folder)?;
    }
    let mut tests = command(test_program("crates/hvtrace-cli")?);
    tests.current_dir(root().join("crates/hvtrace-cli"));
    tests.env("HVTRACE_TICKETS", &folder).arg("tickets::").run()
}

fn plant(set: &str, hvtrace: &Path, folder: &Path) -> Result<()> {
    for _ in 0..TRIES {
        let status = command("labs/plant-faults").arg(set).args([hvtrace, folder]).status()?;
        match status.code() {
            Some(0) => return Ok(()),
            Some(code) if LAB_FAILURES.contains(&code) => {}
            _ => bail!("planting {set} ended with {status}"),
        }
    }
    bail!("the lab failed {TRIES} times while planting {set}")
}
