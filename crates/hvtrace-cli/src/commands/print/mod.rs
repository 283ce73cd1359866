//! `hvtrace print`. It runs for millions of events, so whatever depends only on an event's type or
//! track is formatted once, and the rest is written as bytes without `std::fmt`.

mod buffer;
mod device_lines;
mod plan;
mod printer;
mod resolved;
mod stamp;
mod values;

#[cfg(test)]
mod tests;

use anyhow::{Context, Result};

use self::printer::Printer;
use self::stamp::TimeStyle;
use crate::args::{DeviceArgs, Filters, Input};
use crate::output::{self, CANNOT_WRITE, Stdout};
use crate::render::counted;
use crate::{Status, selection};

/// List events in time order: time, CPU, name and fields
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hvtrace print trace.bin --from 1.5s --until 1.6s --cpu 0-3
  hvtrace print trace.bin --event 'sched:*' --vm 3 -n 20
  hvtrace print trace.bin --where 'port in (0x3f8, 0x2f8)' --json | jq .fields
  hvtrace print vmm.hvt --device disk --dump --svd board.svd")]
pub struct Args {
    /// Stop after N events
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u64>,

    /// How to show each event's time
    #[arg(long, value_name = "STYLE", default_value = "offset", conflicts_with = "json")]
    time: TimeStyle,

    /// Show named values as numbers
    #[arg(long)]
    numeric: bool,

    /// Write a JSON object for each event, one a line, with times in ticks
    #[arg(long)]
    json: bool,

    /// With --json, add lines for losses, mask changes and damage, each with a `mark` key
    #[arg(long, requires = "json")]
    marks: bool,

    /// Show devices' records as they are stored: no absolute addresses, no joined transfers
    #[arg(long, conflicts_with_all = ["dump", "device", "address", "svd"])]
    raw: bool,

    /// Show the data of devices' transfers, as a hex dump
    #[arg(long)]
    dump: bool,

    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    devices: DeviceArgs,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(args: Args) -> Result<Status> {
    let session = args.input.open()?;
    let trace = session.trace();
    let selector = args.filters.resolve(&session)?;
    let mut printer = Printer::new(trace, &args, Stdout::new()?)?;
    let limit = args.limit.unwrap_or(u64::MAX);
    if resolved::is_needed(trace, &args) {
        resolved::print(trace, &args, selector, &mut printer)?;
    } else if limit > 0 {
        selection::for_each_while(trace, selector, |origin, entry| {
            printer.entry(origin, entry).context(CANNOT_WRITE)?;
            Ok(printer.events() < limit)
        })?;
    }
    let unshown_losses = printer.finish().context(CANNOT_WRITE)?;
    if unshown_losses > 0 {
        let places = counted(unshown_losses, "place");
        output::warning(format_args!("events were lost in {places}; --marks shows where"));
    }
    args.input.finish(trace)
}
