//! Prints, as JSON, the nanoseconds that an event and a span cost: in this layer, on and off, and
//! in `tracing-subscriber`'s text layer when that throws its lines away. Each figure is the best of
//! several rounds, in which the subjects take turns.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io;
use std::time::Instant;

use hvtrace::process::{Options, Provider};
use hvtrace_tracing::{Layer, SCHEMA};
use tracing::Dispatch;
use tracing_subscriber::fmt::{self, format::FmtSpan};
use tracing_subscriber::{filter::LevelFilter, prelude::*, registry};

const ROUNDS: u32 = 15;
const CALLS: u32 = 20_000;

static ON: Provider = Provider::new();
static OFF: Provider = Provider::new();

fn event(port: u32) {
    tracing::info!(port, size = 4, "an access");
}

fn span(port: u32) {
    let _entered = tracing::info_span!("access", port, size = 4).entered();
}

fn main() -> io::Result<()> {
    let mut options = Options::new("cost", &[SCHEMA]);
    let _on = ON.start(options.clone())?;
    options.mask = 0;
    let _off = OFF.start(options)?;
    let text = fmt::layer().with_writer(io::sink).with_span_events(FmtSpan::ACTIVE);
    let subjects = [
        ("on", Dispatch::new(registry().with(Layer::new(&ON).gate(LevelFilter::OFF)))),
        ("off", Dispatch::new(registry().with(Layer::new(&OFF).gate(LevelFilter::OFF)))),
        ("text", Dispatch::new(registry().with(text))),
    ];

    let mut best = BTreeMap::new();
    for _ in 0..ROUNDS {
        for (subject, dispatch) in &subjects {
            let _default = tracing::dispatcher::set_default(dispatch);
            for (what, call) in [("event", event as fn(u32)), ("span", span)] {
                let start = Instant::now();
                (0..CALLS).for_each(|port| call(black_box(port)));
                let each = start.elapsed().as_nanos() as f64 / f64::from(CALLS);
                let least = best.entry(format!("{what}_{subject}")).or_insert(each);
                *least = each.min(*least);
            }
        }
    }
    println!("{best:?}");
    Ok(())
}
