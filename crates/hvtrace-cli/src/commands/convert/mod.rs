//! `hvtrace convert`.

mod destination;
mod targets;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use hvtrace_formats::hvt::Codec;
use serde_json::json;

use crate::args::{Filters, Input};
use crate::progress::Progress;
use crate::{Status, output};
pub(super) use destination::Destination;
use targets::{Job, TARGETS, Target};

/// Write a trace in another format, or part of one, or several as one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hvtrace convert trace.bin -o trace.hvt --hz 2.4GHz
  hvtrace convert long.hvt -o spike.hvt --from 61.5s --until 62s
  hvtrace convert host.hvt guest.hvt -o both.hvt")]
pub struct Args {
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// The format to write
    #[arg(long, value_name = "FORMAT", default_value = "hvt", value_parser = target_parser())]
    to: &'static Target,

    /// How a .hvt file is compressed: zstd is smallest, lz4 is read faster, or none
    #[arg(long, default_value = "zstd")]
    codec: Codec,

    /// Say what was written, and the warnings, as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    filters: Filters,
}

fn target_parser() -> impl TypedValueParser<Value = &'static Target> {
    let names = TARGETS.iter().map(|it| PossibleValue::new(it.name).help(it.description));
    let named = |name: String| TARGETS.iter().find(|it| it.name == name).ok_or("no such format");
    PossibleValuesParser::new(names).try_map(named)
}

pub fn run(args: Args) -> Result<Status> {
    ensure!(!args.json || args.output != *"-", "--json needs standard output: give -o a file");
    let extension = args.output.extension().filter(|&it| args.to.name == "hvt" && it != "hvt");
    if let Some(extension) = extension {
        output::note(format_args!(
            "writing .hvt, not .{}; --to chooses the format",
            extension.display()
        ));
    }
    let mut destination = Destination::open(&args.output, &args.input.paths, args.to.binary)?;
    let trace = args.input.open()?;
    let job = Job { trace: &trace, selector: args.filters.resolve(&trace)?, codec: args.codec };
    let progress = Progress::start("Converting");
    let written = (args.to.write)(job, destination.writer());
    drop(progress);
    let failure = destination.failure();
    written.context(failure.clone())?;
    // With --strict this fails, and then no file appears.
    let status = args.input.finish(&trace)?;
    destination.commit().context(failure)?;
    if args.json {
        let result = json!({ "output": args.output.to_string_lossy(), "format": args.to.name });
        output::print_json_with(&result, &trace.diagnostics)?;
    }
    Ok(status)
}
