use anyhow::{Result, ensure};
use xtask::{Kind, Run, Step, command};

pub const STEP: Step = Step {
    name: "demo",
    about: "both demos, with the optimised binary that they build",
    kind: Kind::Full,
    needs: &[],
    run,
};

fn run() -> Result<()> {
    for (demo, vm) in [("xen", "VM 3 vCPU 0"), ("arm", "noisy")] {
        let text = command("scripts/demo").arg(demo).text()?;
        ensure!(text.contains("Where the CPU time went") && text.contains(vm), "{demo}: {text}");
    }
    Ok(())
}
