//! `hvtrace traceprinter`.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvtrace_formats::qnx::{Listing, Prefix};
use hvtrace_formats::{OpenOptions, open};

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

    /// The file to write [default: standard output]
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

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
    let trace = open(&args.file, &OpenOptions::default())?;
    let listing =
        Listing { one_line: args.one_line, raw_words: args.verbose > 0, prefix: args.prefix };
    match args.output.filter(|path| path != Path::new("-")) {
        Some(path) => {
            let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
            let input = if args.file == Path::new("-") { "/dev/stdin".into() } else { args.file };
            let overwrites = path.is_file() && identity(&path) == identity(&input);
            ensure!(!overwrites, "{} is the trace itself; give -o another name", path.display());
            let written = File::create(&path).and_then(|file| listing.write(&trace, file));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        None => output::Stdout::new()
            .and_then(|out| listing.write(&trace, out))
            .context(output::CANNOT_WRITE)?,
    }
    output::report(&trace.diagnostics);
    Ok(Status::Done)
}
