use anyhow::Result;
use xtask::{Arch, Kind, Run, Step, command, hvtrace_dist, root, scratch, test_program};

pub const STEP: Step = Step {
    name: "tickets",
    about: "plant the faults of samples/tickets again under a Linux guest, and ask why",
    kind: Kind::Full,
    needs: &["kvm", "static"],
    run: || plant_and_test("tickets", &["tickets", "swap-ticket"], "tickets::"),
};

/// Runs the tests that fit `filter` on new recordings of `sets`, each of which is one boot of a lab.
pub fn plant_and_test(step: &str, sets: &[&str], filter: &str) -> Result<()> {
    let hvtrace = hvtrace_dist(Arch::X86_64)?;
    let folder = scratch(step)?;
    for set in sets {
        command("labs/plant-faults").arg(set).args([&hvtrace, &folder]).run()?;
    }
    let mut tests = command(test_program("crates/hvtrace-cli")?);
    tests.current_dir(root().join("crates/hvtrace-cli"));
    tests.env("HVTRACE_TICKETS", &folder).arg(filter).run()
}
