//! What a user says about the files to open.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use hvtrace_formats::OpenOptions;
use hvtrace_model::{FilterError, VmSelector, parse_duration};

use crate::error::OpenError;

/// The files of one trace.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// In any format, plain or compressed. `-` is standard input.
    pub paths: Vec<PathBuf>,
    /// One for each file after the first. None at all is [`Offset::Auto`] for each, and a lone
    /// [`Offset::Same`] holds for each.
    pub offsets: Vec<Offset>,
    /// Traces from inside the VMs of that trace.
    pub guests: Vec<GuestFile>,
    /// How to read each file.
    pub options: OpenOptions,
}

impl Files {
    /// A single file, which says its own format and clock rate.
    pub fn one(path: impl Into<PathBuf>) -> Self {
        Self { paths: vec![path.into()], ..Self::default() }
    }

    /// An offset for each of `paths`, the first included.
    pub(crate) fn offset_of_each(&self) -> Result<Vec<Offset>, OpenError> {
        let others = self.paths.len().checked_sub(1).ok_or(OpenError::NoFile)?;
        let mut offsets = match self.offsets[..] {
            [] => vec![Offset::Auto; others],
            [Offset::Same] => vec![Offset::Same; others],
            _ if self.offsets.len() == others => self.offsets.clone(),
            _ => return Err(OpenError::OffsetCount),
        };
        offsets.insert(0, Offset::Same);
        Ok(offsets)
    }
}

/// A trace from inside a VM, written `[VM=]FILE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuestFile {
    /// The VM, by its id or name. Without it, the guest goes under the one VM that it fits.
    pub vm: Option<VmSelector>,
    /// In any format.
    pub path: PathBuf,
}

impl FromStr for GuestFile {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        // A file's own name may have an equals sign.
        match text.split_once('=').filter(|(vm, _)| !vm.contains('/') && !Path::new(text).exists())
        {
            Some((vm, path)) => Ok(Self { vm: Some(vm.parse()?), path: path.into() }),
            None => Ok(Self { vm: None, path: text.into() }),
        }
    }
}

/// Where a file lies on the timeline of the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Offset {
    /// Where the clocks' readings put it: `auto`.
    #[default]
    Auto,
    /// It has the first file's clock and CPUs: `same`.
    Same,
    /// Its first event is this long after the first file's: `1.5s`.
    After(Duration),
    /// Or this long before: `-1.5s`.
    Before(Duration),
}

impl FromStr for Offset {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let offset = match (text, text.strip_prefix('-')) {
            ("auto", _) => Ok(Self::Auto),
            ("same", _) => Ok(Self::Same),
            (_, Some(duration)) => parse_duration(duration).map(Self::Before),
            (_, None) => parse_duration(text.strip_prefix('+').unwrap_or(text)).map(Self::After),
        };
        offset.map_err(|expected| format!("{expected}, or `same` or `auto`"))
    }
}
