//! Which files to read, and how.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::builder::{PossibleValue, PossibleValuesParser};
use hvtrace_formats::{Error as FileError, FORMATS, Refusal};
use hvtrace_model::{Trace, parse_hz};
use hvtrace_session::{
    Copying, Files, GuestFile, Offset, OpenError, OpenOptions, Session, Unaligned, Unplaced,
};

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

    /// A trace from inside a VM, to put under that VM on the host's clock
    #[arg(long, value_name = "[VM=]FILE")]
    pub guest: Vec<GuestFile>,
}

impl Input {
    /// Opens the files as one trace.
    pub fn open(&self) -> Result<Session> {
        self.open_with(Copying::Never)
    }

    /// As [`Input::open`], for a question that may leave checkpoints.
    pub fn open_with(&self, copying: Copying) -> Result<Session> {
        self.options.open_files(&self.files(), copying)
    }

    /// Their place in the cache folder `name`.
    #[cfg(feature = "view")]
    pub fn cache(&self, name: &str) -> Option<hvtrace_session::Cache> {
        hvtrace_session::Cache::of(&self.files(), name).filter(|_| !self.options.no_cache)
    }

    fn files(&self) -> Files {
        Files {
            paths: self.paths.clone(),
            offsets: self.offset.clone(),
            guests: self.guest.clone(),
            options: self.options.for_formats(),
        }
    }

    /// Every file that is read, the guests' and the meanings too.
    pub fn all_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let meanings = self.options.meanings.iter().map(|file| &file.path);
        self.paths.iter().chain(self.guest.iter().map(|guest| &guest.path)).chain(meanings)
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

    /// Correct or add to the meanings of a pool's events, with the lines of this file
    #[arg(long, value_name = "FILE", value_parser = MeaningsFile::read)]
    pub meanings: Option<MeaningsFile>,

    /// Exit with status 2 if part of a file cannot be read
    #[arg(long)]
    pub strict: bool,

    /// Neither use nor keep checkpoints, copies and indexes in ~/.cache/hvtrace
    #[arg(long)]
    pub no_cache: bool,

    /// Of a memory dump, read the boot log rather than the pools.
    #[arg(skip)]
    pub prefers_boot_log: bool,
}

/// A file of meanings, whose form has been checked.
#[derive(Clone, Debug)]
pub struct MeaningsFile {
    path: PathBuf,
    pub text: String,
}

impl MeaningsFile {
    pub fn read(path: &str) -> Result<Self, String> {
        const MOST_MIB: u64 = 16;
        let bytes = hvtrace_formats::Input::open(path).and_then(|file| file.bytes(MOST_MIB));
        let bytes = bytes.map_err(|error| error.to_string())?;
        let text = String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")?;
        text.parse::<hvtrace_model::Corrections>().map_err(|error| error.to_string())?;
        Ok(Self { path: path.into(), text })
    }
}

fn format_names() -> PossibleValuesParser {
    FORMATS.iter().map(|format| PossibleValue::new(format.name).help(format.description)).into()
}

impl InputOptions {
    /// Opens one file.
    pub fn open(&self, path: &Path, copying: Copying) -> Result<Session> {
        self.open_files(&Files { options: self.for_formats(), ..Files::one(path) }, copying)
    }

    fn open_files(&self, files: &Files, copying: Copying) -> Result<Session> {
        let _progress = Progress::start("Opening");
        let opened =
            if self.no_cache { Session::open(files) } else { Session::open_cached(files, copying) };
        opened.map_err(with_advice)
    }

    fn for_formats(&self) -> OpenOptions {
        let mut options =
            OpenOptions { format: self.input_format.clone(), hz: self.hz, ..Default::default() };
        if let Some(vendor) = &self.vendor {
            options = options.with("vendor", &vendor.to_lowercase());
        }
        if let Some(file) = &self.meanings {
            options = options.with(hvtrace_formats::corrections::MEANINGS, &file.text);
        }
        if self.prefers_boot_log {
            options = options.with(hvtrace_formats::boot_log::PREFERRED, "yes");
        }
        options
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

/// Adds the flags that mend an error.
fn with_advice(error: OpenError) -> anyhow::Error {
    match &error {
        OpenError::File(FileError::Invalid { cause: Refusal::UnknownFormat { .. }, .. }) => {
            anyhow!("{error}; if it is one, name it with --input-format")
        }
        OpenError::OffsetCount => anyhow!("--offset takes one value for each file after the first"),
        OpenError::Timeline { why: Unplaced::UnrelatedClocks(_), .. } => anyhow!(
            "{error}. If both have one clock, add --offset same; or say how long after the first \
             it starts, as in --offset 0 or --offset 1.5s; or if it is a guest's, name it with --guest"
        ),
        OpenError::Timeline { why: Unplaced::UnknownRate, .. }
        | OpenError::Guest { why: Unaligned::UnknownRate, .. } => {
            anyhow!("{error}; give it with --hz")
        }
        OpenError::Guest { why: Unaligned::SeveralVms(_), .. } => {
            anyhow!("{error}; say which, as in --guest VM=FILE")
        }
        OpenError::Guest { why: Unaligned::Ambiguous, .. } => anyhow!(
            "{error}. Record both again with `hvtrace record`, which stores the offset on x86"
        ),
        _ => error.into(),
    }
}
