use anyhow::{Result, ensure};
use xtask::{Kind, Run, Step, command};

pub const STEP: Step = Step {
    name: "demo",
    about: "every demo names the fault that was planted",
    kind: Kind::Full,
    needs: &[],
    run,
};

fn run() -> Result<()> {
    let tour = command("scripts/demo").text()?;
    let causes = ["throttled by the CPU quota", "the host's disk", "hfault"];
    ensure!(causes.iter().all(|cause| tour.contains(cause)), "the tour lacks a cause: {tour}");
    ensure!(tour.lines().count() < 60, "the tour is too long: {tour}");

    for (lab, culprit) in [("kvm", "/machine.slice"), ("xen", "batch"), ("arm", "noisy")] {
        let text = command("scripts/demo").arg(lab).text()?;
        let cause = text.lines().skip_while(|line| !line.starts_with("Biggest cause"));
        ensure!(cause.take(3).any(|line| line.contains(culprit)), "{lab}: {text}");
    }
    Ok(())
}
