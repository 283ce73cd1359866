//! Which files to read, and how.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::{PossibleValue, PossibleValuesParser};
#[cfg(feature = "analyses")]
use hvtrace_formats::FORMATS;
use hvtrace_formats::OpenOptions;
#[cfg(not(feature = "analyses"))]
use hvtrace_formats::TARGET_FORMATS as FORMATS;
use hvtrace_model::{Offset, Trace, parse_hz};

use crate::progress::Progress;
use crate::{Status, output};

/// The files of one trace.
#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct Input {
    /// The trace, in any format, plain or compressed; - is standard input. Several are merged
    #[arg(value_name = "TRACE", required = true)]
    pub paths: Vec<PathBuf>,

    #[command(flatten)]
    pub options: InputOptions,

    /// For each file after the first: how long after the first it starts (1.5s, -20ms), `same`
    /// for one clock, or `auto`
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    pub offset: Vec<Offset>,
}

impl Input {
    /// Opens the files as one trace.
    pub fn open(&self) -> Result<Trace> {
        let [first, others @ ..] = &self.paths[..] else { bail!("name a trace") };
        let offsets = match self.offset[..] {
            [] => vec![Offset::Auto; others.len()],
            [Offset::Same] => vec![Offset::Same; others.len()],
            _ if self.offset.len() == others.len() => self.offset.clone(),
            _ => bail!("--offset takes one value for each file after the first"),
        };
        let name = |path: &Path| path.display().to_string();
        let trace = self.options.open(first)?;
        let mut opened = Vec::new();
        for (path, offset) in others.iter().zip(offsets) {
            opened.push((name(path), self.options.open(path)?, offset));
        }
        Ok(trace.combine(&name(first), opened)?)
    }

    /// See [`InputOptions::finish`].
    pub fn finish(&self, trace: &Trace) -> Result<Status> {
        self.options.finish(trace)
    }
}

/// How to read each file.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Input", about = None, long_about = None)]
pub struct InputOptions {
    /// The format, for a file that is not recognised by its content
    #[arg(long, value_name = "FORMAT", value_parser = format_names())]
    pub input_format: Option<String>,

    /// The clock rate, for a trace that states none: 2.4GHz, 31.25MHz, 19200000
    #[arg(long, value_name = "RATE", value_parser = parse_hz)]
    pub hz: Option<u64>,

    /// The CPU that names exit reasons, for a trace that does not show it
    #[arg(long, value_parser = ["intel", "amd", "arm"], ignore_case = true)]
    pub vendor: Option<String>,

    /// Exit with status 2 if part of a file cannot be read
    #[arg(long)]
    pub strict: bool,

    /// Of a memory dump, read the boot log rather than the pools.
    #[arg(skip)]
    pub prefers_boot_log: bool,
}

fn format_names() -> PossibleValuesParser {
    FORMATS.iter().map(|format| PossibleValue::new(format.name).help(format.description)).into()
}

impl InputOptions {
    /// Opens one file.
    pub fn open(&self, path: &Path) -> Result<Trace> {
        let mut options =
            OpenOptions { format: self.input_format.clone(), hz: self.hz, ..Default::default() };
        if let Some(vendor) = &self.vendor {
            options = options.with("vendor", &vendor.to_lowercase());
        }
        if self.prefers_boot_log {
            options = options.with(hvtrace_formats::boot_log::PREFERRED, "yes");
        }
        let _progress = Progress::start("Opening");
        match hvtrace_formats::open_among(FORMATS, path, &options) {
            Err(error) if !cfg!(feature = "analyses") && path.is_file() => {
                bail!(
                    "{error}\nText, trace.dat, QNX and VirtualBox logs are left out: {}",
                    crate::GET_THE_WHOLE
                )
            }
            opened => Ok(opened?),
        }
    }

    /// Ends a command that has read `trace`: tells what was wrong with it, and applies `--strict`.
    pub fn finish(&self, trace: &Trace) -> Result<Status> {
        output::report(&trace.diagnostics);
        if self.strict && trace.diagnostics.is_damaged() {
            bail!("part of the trace could not be read");
        }
        Ok(Status::Done)
    }
}
