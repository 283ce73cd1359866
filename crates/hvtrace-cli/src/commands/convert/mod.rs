//! `hvtrace convert`.

mod targets;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use hvtrace_formats::hvt::Codec;
use hvtrace_model::Trace;
use hvtrace_session::{Copying, Files, Session};
use serde_json::json;

use crate::args::{Filters, Input};
use crate::asking::ask;
use crate::destination::{self, Destination, Force, Kind};
use crate::{Status, output};
use targets::{Job, TARGETS, Target, Writer};

/// Write a trace in another format, or part of one, or several as one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hvtrace convert trace.bin -o trace.hvt --hz 2.4GHz
  hvtrace convert long.hvt -o spike.hvt --from 61.5s --until 62s
  hvtrace convert host.hvt --guest guest.hvt -o both.hvt
  hvtrace convert host.hvt --to perfetto -o host.pftrace --vm web")]
pub struct Args {
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    #[command(flatten)]
    force: Force,

    /// The format to write
    #[arg(long, value_name = "FORMAT", default_value = "hvt", value_parser = target_parser())]
    to: &'static Target,

    /// How a .hvt file is compressed: zstd is smallest, lz4 is read faster, or none
    #[arg(long = "compress", value_name = "CODEC", default_value = "zstd")]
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
    let (trace, status) = match args.to.write {
        Writer::Trace(write) => to_file(&args, Kind::Trace, write)?,
        Writer::Binary(write) => to_file(&args, Kind::Binary, write)?,
        Writer::Text(write) => to_file(&args, Kind::Text, write)?,
        Writer::Folder(write) => {
            let guard = args.force.guard(args.input.all_paths());
            let (folder, _leftover) = destination::open_folder(&args.output, &guard)?;
            let failure = destination::cannot_write(&args.output);
            let outcome = convert(&args, |job| write(job, folder.draft_path()).context(failure))?;
            folder.commit()?;
            outcome
        }
    };
    if args.to.name == "hvt" && args.output.is_file() && !args.input.options.no_cache {
        leave_checkpoints(&args.output)?;
    }
    if args.json {
        let result = json!({ "output": args.output.to_string_lossy(), "format": args.to.name });
        output::print_json_with(&result, &trace.diagnostics)?;
    }
    Ok(status)
}

/// Reads a large new file once, so that even the first window of it is answered at once.
fn leave_checkpoints(path: &Path) -> Result<()> {
    // The file is written and whole. If it cannot be read back now, that costs only time later.
    let Ok(session) = Session::open_cached(&Files::one(path), Copying::Never) else {
        return Ok(());
    };
    ask(&session, "Indexing", hvtrace_analysis::why::leave_checkpoints)
}

fn to_file(
    args: &Args,
    kind: Kind,
    write: fn(Job<'_>, &mut (dyn Write + Send)) -> Result<()>,
) -> Result<(Trace, Status)> {
    let guard = args.force.guard(args.input.all_paths());
    let mut destination = Destination::open(&args.output, &guard, kind)?;
    let failure = destination.failure();
    let outcome = convert(args, |job| write(job, destination.writer()).context(failure))?;
    destination.commit()?;
    Ok(outcome)
}

fn convert(args: &Args, write: impl FnOnce(Job<'_>) -> Result<()>) -> Result<(Trace, Status)> {
    let session = args.input.open()?;
    let selector = args.filters.resolve(&session)?;
    ask(&session, "Converting", |trace| write(Job { trace, selector, codec: args.codec }))??;
    // With --strict this fails, and then no file appears.
    let status = args.input.finish(session.trace())?;
    Ok((session.trace().clone(), status))
}
