//! `hvtrace man`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use hvtrace_formats::output::Guard;

use crate::destination::{Destination, Kind};
use crate::{Status, output};

/// Write the man pages: one for hvtrace, and one for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace man ~/.cargo/share/man/man1      # where man looks, if ~/.cargo/bin is on PATH
  hvtrace man /usr/local/share/man/man1")]
pub struct Args {
    /// The folder, which is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(Args { folder }: Args, definition: fn() -> Command) -> Result<Status> {
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let mut hvtrace = definition().disable_help_subcommand(true);
    hvtrace.build();
    let commands = Vec::from_iter([&hvtrace].into_iter().chain(hvtrace.get_subcommands()));
    for &command in &commands {
        let name = command.get_display_name().unwrap_or(command.get_name());
        let path = folder.join(format!("{name}.1"));
        let mut destination = Destination::open(&path, &Guard::default(), Kind::Text)?;
        destination.write_all(&page(command, name)?)?;
        destination.commit()?;
    }
    output::note(format_args!("wrote {} pages into {}", commands.len(), folder.display()));
    Ok(Status::Done)
}

/// clap_mangen's own page would run the examples together as prose.
fn page(command: &Command, name: &str) -> io::Result<Vec<u8>> {
    let (man, mut page) = (Man::new(command.clone()), Vec::new());
    let version = env!("CARGO_PKG_VERSION");
    writeln!(page, r#".TH {} 1 "" "hvtrace {version}""#, name.to_uppercase())?;
    man.render_name_section(&mut page)?;
    let usage = command.clone().render_usage().to_string();
    let usage = usage.trim_start_matches("Usage: ");
    Roff::new().control("SH", ["SYNOPSIS"]).text([bold(usage)]).to_writer(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]);
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    for line in examples.lines().skip(1) {
        roff.control(if line.starts_with(' ') { "nf" } else { "fi" }, [])
            .text([roman(line.trim())]);
    }
    if !command.has_subcommands() {
        roff.control("SH", ["SEE ALSO"]).text([bold("hvtrace"), roman("(1)")]);
    }
    roff.to_writer(&mut page).map(|()| page)
}
