//! The cost of the `tracing` layer. `crates/hvtrace-tracing/examples/layer_cost.rs` has the method.

use anyhow::Result;
use xtask::{Bench, Run, Target, cargo, command, report, target_dir};

pub const BENCH: Bench = Bench {
    name: "tracing",
    about: "an event and a span of the tracing crate, against its own text layer",
    needs: &[],
    run,
};

fn run() -> Result<()> {
    cargo("build --release -p hvtrace-tracing --example layer_cost").run()?;
    let figures = command(target_dir().join("release/examples/layer_cost")).json()?;
    for (what, name) in [("an event of two fields", "event"), ("a span of two, entered", "span")] {
        let figure = |subject| figures[format!("{name}_{subject}")].as_f64().unwrap_or(f64::NAN);
        let peer = Some(("fmt layer", figure("text")));
        report(what, "ns", figure("on"), peer, Target::None);
        report("the same, masked", "ns", figure("off"), None, Target::None);
    }
    Ok(())
}
