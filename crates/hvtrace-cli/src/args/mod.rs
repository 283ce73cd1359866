//! Arguments that commands share, each a struct to `#[command(flatten)]`.

mod devices;
mod filters;
mod input;
mod sources;

pub use devices::DeviceArgs;
pub use filters::Filters;
pub use input::{Input, InputOptions};
pub use sources::{RemoteArgs, SourceArgs, SwitchArgs};

/// `--json`, and how many rows tables show.
#[derive(clap::Args, Clone, Copy, Debug)]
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
    /// The rows to show of a table that shows `usual` unless asked.
    pub fn rows(&self, usual: usize) -> usize {
        if self.all { usize::MAX } else { self.top.unwrap_or(usual) }
    }
}

/// Reads `5` or `5%`, for clap.
pub fn percent(text: &str) -> anyhow::Result<f64> {
    let value = text.trim_end_matches('%').parse()?;
    anyhow::ensure!((0.0..=100.0).contains(&value), "expected 0 to 100");
    Ok(value)
}
