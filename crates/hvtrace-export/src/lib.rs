//! Writes any trace for other tools. Each export streams, and takes the shared filters.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! ```no_run
//! let trace = hvtrace_formats::open("host.hvt", &Default::default())?;
//! let file = std::fs::File::create("host.pftrace")?;
//! hvtrace_export::perfetto(&trace, &Default::default(), file)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(feature = "arrow")]
pub mod arrow;
mod ctf;
#[cfg(feature = "parquet")]
mod parquet;
mod rows;
mod tables;
mod timeline;

pub use ctf::ctf;
#[cfg(feature = "parquet")]
pub use parquet::parquet;
pub use tables::{csv, jsonl};
pub use timeline::{chrome, perfetto};

use hvtrace_model::Trace;

const NANOSECOND_HZ: u64 = 1_000_000_000;

/// The name of an exit that has none, as in `summary`.
const NO_REASON: &str = "no reason logged";

/// The clock's rate, for a format that cannot do without one.
fn rate(trace: &Trace) -> u64 {
    trace.clock.hz.filter(|&hz| hz > 0).unwrap_or_else(|| {
        trace.diagnostics.note("no_clock_rate", || {
            "the clock's rate is not known, so a tick is written as a nanosecond; --hz gives it"
                .into()
        });
        NANOSECOND_HZ
    })
}

fn nanoseconds(ticks: u64, hz: u64) -> u64 {
    let exact = u128::from(ticks) * u128::from(NANOSECOND_HZ) / u128::from(hz);
    exact.min(i64::MAX as u128) as u64
}
