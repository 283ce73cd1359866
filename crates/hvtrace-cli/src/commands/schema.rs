//! `hvtrace schema`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hvtrace_formats::pool::{Catalog, schemas_in_image};
use hvtrace_model::Corrections;

use crate::args::MeaningsFile;
use crate::{Status, output};

/// The largest image that is read, in MiB.
const MOST_MIB: u64 = 2048;

/// Print the events in a built image, and check their meanings before it runs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hvtrace schema hypervisor.elf
  hvtrace schema firmware.bin --meanings corrections.txt

The status is 1 if a declaration or a meaning is wrong.")]
pub struct Args {
    /// A program built with the C or the Rust tracer: an ELF file or a raw image
    image: PathBuf,

    /// Check them as this file corrects them
    #[arg(long, value_name = "FILE", value_parser = MeaningsFile::read)]
    meanings: Option<MeaningsFile>,
}

pub fn run(args: Args) -> Result<Status> {
    let input = hvtrace_formats::Input::open(&args.image)?;
    let blocks = schemas_in_image(&input.bytes(MOST_MIB)?);
    ensure!(
        !blocks.is_empty(),
        "{} declares no events; was it built with tracing off, or does it never make a pool?",
        input.name()
    );
    let schema = blocks.concat();
    output::print(schema.replace(|it: char| it.is_control() && it != '\n', "\u{fffd}"))?;

    let mut problems = Vec::new();
    if let Err(error) = hvtrace::schema::check(&[&schema]) {
        let line = schema.lines().nth(error.line - 1).unwrap_or_default();
        problems.push(format!("`{line}`: {}", error.cause));
    }
    let Catalog { mut source, problems: left_out, .. } = Catalog::of_schema(&schema);
    problems.extend(left_out);
    if let Some(file) = &args.meanings {
        let corrections: Corrections = file.text.parse()?;
        corrections.apply(&mut source).context("--meanings")?;
        for name in corrections.unknown_events(std::slice::from_ref(&source)) {
            problems.push(format!("the meanings name `{name}`, which is no event here"));
        }
    }
    let (_, errors) = source.compile_usable_meanings();
    problems.extend(errors.iter().map(ToString::to_string));
    problems.iter().for_each(output::error);
    Ok(if problems.is_empty() { Status::Done } else { Status::CheckFailed })
}
