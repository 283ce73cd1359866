use anyhow::Result;
use xtask::{Kind, Run, Step, cargo, command, scratch, target_dir};

pub const STEP: Step = Step {
    name: "arm-faults",
    about: "records samples/arm again, and has `why` find the planted faults",
    kind: Kind::Full,
    needs: &["arm"],
    run,
};

fn run() -> Result<()> {
    cargo("build -p hvtrace-cli").run()?;
    let out = scratch("arm-faults")?;
    for fault in ["noisy-neighbour", "interrupt-storm", "priority-inversion"] {
        for name in [fault.into(), format!("{fault}-quiet")] {
            let (platform, image) = (format!("hypervisor/platforms/{name}.toml"), out.join(&name));
            command("labs/arm-lab").args(["--quiet", &platform, "--out"]).arg(&image).run()?;
            let mut convert = command(target_dir().join("debug/hvtrace"));
            convert.args(["convert", "--strict"]).arg(image.join("memory"));
            convert.arg("-o").arg(image.with_extension("hvt")).run()?;
        }
    }
    cargo("test -p hvtrace-cli --test it arm_faults::").env("HVTRACE_ARM_FAULTS", out).run()
}
