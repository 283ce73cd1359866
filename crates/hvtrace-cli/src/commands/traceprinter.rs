//! `hvtrace traceprinter`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use hvtrace_formats::qnx::{Listing, Prefix};
use hvtrace_session::{Files, Session};

use crate::destination::{Destination, Force, Kind};
use crate::{Status, output};

/// List a trace with the flags and in the form of QNX's traceprinter
#[derive(clap::Args)]
#[command(after_help = "Examples:
  traceprinter -f trace.kev
  traceprinter -n -f trace.kev -o trace.txt
  traceprinter -n -p '%8t us CPU %C %Z:%z' -f trace.hvt")]
pub struct Args {
    /// The trace, in any format; - is standard input
    #[arg(short, value_name = "FILE", default_value = "/dev/shmem/tracebuffer.kev")]
    file: PathBuf,

    /// The file to write; - is standard output
    #[arg(short, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    #[command(flatten)]
    force: Force,

    /// Keep each event on one line
    #[arg(short = 'n')]
    one_line: bool,

    /// What starts each event: %c cycles, %C CPU, %e its number, %t microseconds since the first,
    /// %Z its class, %z its name. Widths are as in printf
    #[arg(short, value_name = "FORMAT", allow_hyphen_values = true)]
    prefix: Option<Prefix>,

    /// Add each event's raw words
    #[arg(short, action = clap::ArgAction::Count)]
    verbose: u8,
}

pub fn run(args: Args) -> Result<Status> {
    let session = Session::open(&Files::one(&args.file))?;
    let trace = session.trace();
    let listing =
        Listing { one_line: args.one_line, raw_words: args.verbose > 0, prefix: args.prefix };
    let guard = args.force.guard([&args.file]);
    let mut destination = Destination::open(&args.output, &guard, Kind::Text)?;
    listing.write(trace, destination.writer()).with_context(|| destination.failure())?;
    destination.commit()?;
    output::report(&trace.diagnostics);
    Ok(Status::Done)
}
