//! Arguments that commands share, each a struct to `#[command(flatten)]`.

mod devices;
mod filters;
mod input;
mod reading;
mod sources;

pub use devices::DeviceArgs;
pub use filters::Filters;
pub use input::MeaningsFile;
pub use input::{Input, InputOptions};
pub use reading::Reading;
pub use sources::{RemoteArgs, SourceArgs, SwitchArgs};

use hvtrace_model::Trace;

use crate::output;
use crate::render::Page;

/// `--json`, and how many rows tables show.
#[derive(clap::Args, Clone, Copy, Debug, Default)]
#[command(next_help_heading = "Output", about = None, long_about = None)]
pub struct Report {
    /// Write JSON, with every row and with times in ticks
    #[arg(long)]
    pub json: bool,

    /// Show the first N rows of each table
    #[arg(long, value_name = "N", conflicts_with = "all")]
    top: Option<usize>,

    /// Show every row
    #[arg(long)]
    all: bool,
}

impl Report {
    /// Whether the user has said how many rows to show.
    pub fn has_row_count(&self) -> bool {
        self.all || self.top.is_some()
    }

    /// The rows to show of a table that shows `usual` unless asked.
    pub fn rows(&self, usual: usize) -> usize {
        if self.all { usize::MAX } else { self.top.unwrap_or(usual) }
    }

    /// Prints `result` as JSON, with the diagnostics of its `traces`; or else prints the `page`.
    pub fn print<const N: usize>(
        &self,
        result: &impl serde::Serialize,
        traces: [&Trace; N],
        page: impl FnOnce() -> Page,
    ) -> anyhow::Result<()> {
        if self.json {
            output::print(output::json_with(result, &traces.map(|trace| &trace.diagnostics))?)
        } else {
            page().print()
        }
    }
}

/// Reads `5` or `5%`, for clap.
pub fn percent(text: &str) -> anyhow::Result<f64> {
    let value = text.trim_end_matches('%').parse()?;
    anyhow::ensure!((0.0..=100.0).contains(&value), "expected 0 to 100");
    Ok(value)
}
