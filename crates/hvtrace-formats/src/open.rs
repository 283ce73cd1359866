//! From a path to a trace, whatever the format.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use hvtrace_model::{DECLARED, Diagnostics, Field, Interpreters, Kind, Source, Trace};

use crate::ration::rationed;
use crate::{Confidence, DIALECTS, Error, FORMATS, Format, Input, Result, pool};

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

/// Opens an input of any format.
pub fn open_input(input: &Input, options: &OpenOptions) -> Result<Trace> {
    let mut trace = match &options.format {
        Some(name) => open_as(format_named(name)?, input, options)?,
        None => open_by_content(input, options)?,
    };
    if label_bytes(&trace) > input.allowance().at_once() {
        return Err(input.invalid(input.allowance().refusal()));
    }
    let stored = trace.sources().iter().find_map(|source| source.properties.get("vendor"));
    if let Some((given, own)) =
        options.get("vendor").zip(stored).filter(|(given, own)| given != own)
    {
        input.diagnostics().note("vendor_ignored", || {
            format!("--vendor {given} is ignored: the file stores {own}; give it when converting")
        });
    }
    match (trace.clock.hz, options.hz.filter(|&hz| hz > 0)) {
        (None, given) => trace.clock.hz = given,
        (Some(own), Some(given)) if own != given => input.diagnostics().note("hz_ignored", || {
            format!("--hz {given} is ignored: the file gives its clock rate, {own} Hz")
        }),
        _ => {}
    }
    Ok(rationed(&trace, input))
}

fn open_by_content(input: &Input, options: &OpenOptions) -> Result<Trace> {
    let format = recognise(input);
    let in_dumps = match options.get(crate::boot_log::PREFERRED) {
        None => [pool::FORMAT, crate::boot_log::FORMAT],
        Some(_) => [crate::boot_log::FORMAT, pool::FORMAT],
    };
    // Telling a memory dump takes a search of the whole file, so it comes last.
    if format.is_none_or(|format| (format.probe)(input) <= Confidence::Possible)
        && let Some(trace) = in_dumps.iter().find_map(|it| (it.open)(input, options).ok())
    {
        return Ok(trace);
    }
    open_as(format.ok_or_else(|| unrecognised(input))?, input, options)
}

fn open_as(format: &Format, input: &Input, options: &OpenOptions) -> Result<Trace> {
    // Zeros were let through cheaply, in case they are a dump's. Other formats would parse them.
    let is_dump = [pool::FORMAT.name, crate::boot_log::FORMAT.name].contains(&format.name);
    if !is_dump && input.len() > input.allowance().unpacked() {
        return Err(input.invalid(input.allowance().refusal()));
    }
    (format.open)(input, options)
}

/// The size of the tables of names when each field has a copy, as it has in every file written.
fn label_bytes(trace: &Trace) -> u64 {
    let events = trace.sources().iter().flat_map(|source| source.schema.iter());
    let mut sizes = HashMap::new();
    let size = |field: &Field| match &field.kind {
        Kind::Enum(labels) => *sizes
            .entry(Arc::as_ptr(labels))
            .or_insert_with(|| labels.values().map(|name| name.len() as u64 + 8).sum()),
        _ => 0,
    };
    events.flat_map(|event| &event.fields).map(size).sum()
}

/// The format that is surest that `input` is its own.
fn recognise(input: &Input) -> Option<&'static Format> {
    let mut best = (Confidence::No, None);
    for format in FORMATS {
        let confidence = (format.probe)(input);
        if confidence > best.0 {
            best = (confidence, Some(format));
        }
        if confidence == Confidence::Certain {
            break;
        }
    }
    best.1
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

fn format_named(name: &str) -> Result<&'static Format> {
    let unknown = || Error::Usage(format!("no input format {name:?}; there are: {}", names()));
    FORMATS.iter().find(|format| format.name == name).ok_or_else(unknown)
}

fn unrecognised(input: &Input) -> Error {
    match input.diagnostics().all().first() {
        Some(cause) => input.invalid(format!("no trace could be read: {}", cause.message)),
        None if input.is_empty() => input.invalid("the file is empty"),
        None => input.invalid(format!(
            "not a trace in a known format; if it is one, name it with --input-format ({})",
            names()
        )),
    }
}

fn names() -> String {
    FORMATS.iter().map(|format| format.name).collect::<Vec<_>>().join(", ")
}
