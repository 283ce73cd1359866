//! The method is in `labs/arm/src/cost.rs`. The peer is the same kernel with no trace points.

use anyhow::{Context, Result};
use xtask::{Bench, Run, Target, cargo, report};

pub const BENCH: Bench = Bench {
    name: "arm-hypercall",
    about: "instructions that tracing adds to a null hypercall",
    needs: &["arm"],
    run,
};

fn run() -> Result<()> {
    let figures = cargo("run --quiet -p arm-lab --example null_cost").json()?;
    for (key, what, target) in [
        ("call", "null hypercall, no trace points", Target::None),
        ("logged", "added for each event logged", Target::AtMost(25.0)),
        ("skipped", "added for each event skipped", Target::AtMost(3.0)),
        ("compiled_out", "added when compiled out", Target::AtMost(0.0)),
    ] {
        report(what, "instructions", figures[key].as_f64().context(key)?, None, target);
    }
    Ok(())
}
