//! `hvtrace eventlib_format`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hvtrace_analysis::Selection;
use hvtrace_formats::{Input, eventlib};

use crate::{Status, args, output};

const MOST_SCHEMA_MIB: u64 = 64;

/// Print events as NVIDIA's eventlib_format does
#[derive(clap::Args)]
#[command(after_help = "Examples:
  eventlib_format -json hv_events.json events.bin | sort -n -k1.2 > sorted_events.json
  eventlib_format -schema events.bin > hv_events.json")]
pub struct Args {
    /// A schema from -schema, for events that the trace does not describe itself. Also -json
    #[arg(long, value_name = "SCHEMA")]
    json: Option<PathBuf>,

    /// Print the trace's schema instead of its events. Also -schema
    #[arg(long, conflicts_with = "json")]
    schema: bool,

    #[command(flatten)]
    input: args::Input,
    #[command(flatten)]
    filters: args::Filters,
}

pub fn run(args: Args) -> Result<Status> {
    let session = args.input.open()?;
    let trace = session.trace();
    if args.schema {
        output::print(eventlib::export_schema(trace))?;
        return args.input.finish(trace);
    }
    let mut sources = trace.sources().to_vec();
    if let Some(path) = &args.json {
        let json = Input::open(path).and_then(|input| input.text(MOST_SCHEMA_MIB));
        let json = json.map_err(|cause| cause.to_string());
        let key = br#""hvtrace_schema""#;
        let is_ours = json.as_ref().is_ok_and(|json| json.windows(key.len()).any(|it| it == key));
        // Scripts pass NVIDIA's schema, or a path that is not there, and need neither.
        if let Err(cause) = json.and_then(|json| eventlib::apply_schema(&json, &mut sources)) {
            ensure!(!is_ours, "{}: the schema cannot be read: {cause}", path.display());
            output::note(format_args!(
                "using the trace's own schema, since {} is not one of ours: {cause}",
                path.display()
            ));
        }
    }
    let mut selection = Selection::new(trace, args.filters.resolve(&session)?);
    let mut out = output::Stdout::new().context(output::CANNOT_WRITE)?;
    eventlib::write_text(trace, &sources, &mut out, |origin, entry| {
        selection.accepts(origin, entry)
    })
    .context(output::CANNOT_WRITE)?;
    args.input.finish(trace)
}
