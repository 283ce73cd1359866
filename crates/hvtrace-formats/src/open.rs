//! From a path to a trace, whatever the format.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use hvtrace_model::{DECLARED, Diagnostics, Interpreters, Kind, Source, Trace};

use crate::batch_limit::limit_batches;
use crate::input::Cost;
use crate::registry::{format_named, format_names, recognise};
use crate::{Confidence, DIALECTS, Error, Foreign, Format, Input, Refusal, Result};
use crate::{boot_log, clock_rate, container, pool};

/// What a user can say about a file that it does not say itself.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// The format's name, if it is not to be recognised by content.
    pub format: Option<String>,
    /// The clock rate, for a file that states none. It outranks a rate that is only inferred.
    pub hz: Option<u64>,
    /// Options that only some formats know, such as `vendor`.
    pub settings: BTreeMap<String, String>,
}

impl OpenOptions {
    /// The format-specific option `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    /// Adds a format-specific option.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }
}

/// Opens a file of any format, plain or compressed. `-` is standard input, and
/// `FILE@OFFSET` is one pool in a memory dump.
pub fn open(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Trace> {
    let path = path.as_ref();
    if let Some(name) = &options.format {
        // A misspelt name should not wait for the end of a pipe.
        format_named(name)?;
    }
    if let Some((path, offset)) = pool::split_offset(path) {
        let format = Some(pool::FORMAT.name.into());
        let options = OpenOptions { format, ..options.clone() }.with("offset", &offset.to_string());
        return open_input(&Input::open(path)?, &options);
    }
    open_input(&Input::open(path)?, options)
}

/// Opens an input of any format, or the one trace in an archive.
pub fn open_input(input: &Input, options: &OpenOptions) -> Result<Trace> {
    let input = &container::unwrap(input)?;
    let mut trace = match &options.format {
        Some(name) => open_as(format_named(name)?, input, options)?,
        None => open_by_content(input, options)?,
    };
    crate::corrections::apply(&mut trace, input, options)?;
    input.afford(label_bytes(&trace), Cost::Parsed)?;
    note_ignored_vendor(&trace, options);
    let mut trace = limit_batches(&trace, input);
    clock_rate::supply(&mut trace, options.hz);
    Ok(trace)
}

fn open_by_content(input: &Input, options: &OpenOptions) -> Result<Trace> {
    let recognised = recognise(input);
    let is_doubtful = recognised.is_none_or(|(_, confidence)| confidence <= Confidence::Possible);
    // Telling a memory dump takes a search of the whole file, so it comes last.
    if is_doubtful && let Some(trace) = open_memory_dump(input, options) {
        return Ok(trace);
    }
    let opened = match recognised {
        Some((format, _)) => open_as(format, input, options),
        None => Err(unrecognised(input)),
    };
    if (is_doubtful || opened.is_err())
        && let Some(foreign) = Foreign::of(input)
    {
        return Err(input.refuse(Refusal::Foreign(foreign)));
    }
    opened
}

fn open_memory_dump(input: &Input, options: &OpenOptions) -> Option<Trace> {
    let formats = match options.get(boot_log::PREFERRED) {
        None => [pool::FORMAT, boot_log::FORMAT],
        Some(_) => [boot_log::FORMAT, pool::FORMAT],
    };
    formats.iter().find_map(|format| (format.open)(input, options).ok())
}

fn open_as(format: &Format, input: &Input, options: &OpenOptions) -> Result<Trace> {
    // Zeros were let through cheaply, in case they are a dump's. Other formats would parse them.
    if ![pool::FORMAT.name, boot_log::FORMAT.name].contains(&format.name) {
        input.afford(input.len(), Cost::Unpacked)?;
    }
    (format.open)(input, options)
}

fn unrecognised(input: &Input) -> Error {
    match input.diagnostics().all().first() {
        Some(cause) => input.invalid(format!("no trace could be read: {}", cause.message)),
        None if input.is_empty() => input.refuse(Refusal::Empty),
        None => input.refuse(Refusal::UnknownFormat { known: format_names() }),
    }
}

fn note_ignored_vendor(trace: &Trace, options: &OpenOptions) {
    let stored = trace.sources().iter().find_map(|source| source.properties.get("vendor"));
    if let (Some(given), Some(stored)) = (options.get("vendor"), stored)
        && given != stored
    {
        trace.diagnostics.note("vendor_ignored", || {
            format!(
                "the given vendor, {given}, is ignored: the file stores {stored}; \
                 give it when converting"
            )
        });
    }
}

/// The size of the tables of names when each field has a copy, as it has in every file written.
fn label_bytes(trace: &Trace) -> u64 {
    let mut table_sizes = HashMap::new();
    let mut total = 0;
    let events = trace.sources().iter().flat_map(|source| source.schema.iter());
    for field in events.flat_map(|event| &event.fields) {
        if let Kind::Enum(labels) = &field.kind {
            total += *table_sizes
                .entry(Arc::as_ptr(labels))
                .or_insert_with(|| labels.values().map(|name| name.len() as u64 + 8).sum::<u64>());
        }
    }
    total
}

/// The interpreters of the source's dialect. Meanings that cannot be used are noted and left out.
pub fn interpreters(source: &mut Source, diagnostics: &Diagnostics) -> Interpreters {
    if let Some(dialect) = DIALECTS.iter().find(|dialect| dialect.name == source.dialect) {
        return (dialect.interpreters)(source, diagnostics);
    }
    if source.dialect != DECLARED {
        diagnostics.note("unknown_dialect", || {
            format!(
                "events of dialect {:?} can be printed but not analysed; a newer hvtrace may know it",
                source.dialect
            )
        });
    }
    if let Some(tasks) = source.properties.get(crate::pool::TASKS) {
        diagnostics.note("task_filter", || {
            format!("at times, calls, messages and user events were logged only for tasks {tasks}")
        });
    }
    let (interpreters, errors) = source.compile_usable_meanings();
    if let Some(error) = errors.first() {
        diagnostics.note("bad_meaning", || format!("a meaning is ignored: {error}"));
    }
    interpreters
}
