//! The method is in `labs/arm/src/profile_cost.rs`.

use anyhow::{Context, Result};
use xtask::{Bench, Run, Target, cargo, report};

pub const BENCH: Bench = Bench {
    name: "arm-profiling",
    about: "instructions of a stack sample and of a PMU switch",
    needs: &["arm"],
    run,
};

fn run() -> Result<()> {
    let figures = cargo("run --quiet -p arm-lab --example profile_cost").json()?;
    for (key, what, target) in [
        ("sample", "a sample of 10 frames, exit and entry included", Target::AtMost(1500.0)),
        ("switch", "sleeping and waking, with no PMU in use", Target::None),
        ("without_pmu", "added by another VM's PMU", Target::AtMost(0.0)),
        ("with_pmu", "added by a PMU of its own", Target::None),
    ] {
        report(what, "instructions", figures[key].as_f64().context(key)?, None, target);
    }
    Ok(())
}
