//! Keeps a `.hvt` copy of a file that has to be read whole just to be opened, such as text or a
//! compressed file. Checkpoints alone would save little there.

use std::io::{self, BufWriter};

use hvtrace_formats::{Input, OpenOptions, hvt};
use hvtrace_model::{Diagnostics, Trace};
use serde::{Deserialize, Serialize};

use crate::cache::{Cache, MOST_BYTES};

const EVENTS: &str = "copy";
const ORIGINAL: &str = "original";

/// What a `.hvt` does not say of the file that it was made from.
#[derive(Serialize, Deserialize)]
struct Original {
    format: String,
    notes: Vec<Note>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    /// What follows the file's name, which the next user may spell differently. `None` if the note
    /// names no file.
    after_name: Option<String>,
    kind: String,
    message: String,
}

/// The trace of the file called `name`, from its copy.
pub(crate) fn open(cache: &Cache, name: &str) -> Option<Trace> {
    let original: Original = serde_json::from_slice(&cache.read(ORIGINAL)?).ok()?;
    let mut trace = open_events(&Input::open(cache.path_in_use(EVENTS)?).ok()?)?;
    // The original's notes take their place. Damage to the copy is still told, under its own name.
    for note in trace.diagnostics.all() {
        trace.diagnostics.withdraw_note(note.kind);
    }
    trace.diagnostics = Diagnostics::join([trace.diagnostics]).for_file(name);
    for Note { after_name, kind, message } in original.notes {
        let file = after_name.map_or(String::new(), |rest| format!("{name}{rest}"));
        trace.diagnostics.for_file(&file).note(kind.leak(), || message);
    }
    trace.format = original.format;
    Some(trace)
}

/// Copies `trace`, which the file called `name` has. A copy that cannot be made costs only time.
pub(crate) fn keep(cache: &Cache, name: &str, trace: &Trace) -> Option<()> {
    if trace.diagnostics.is_damaged() {
        return None;
    }
    let draft = write_events(cache, trace).ok()?;
    let input = Input::open(draft.path()).ok()?;
    if input.len() > MOST_BYTES || !has_same_shape(&open_events(&input)?, trace) {
        return None;
    }
    let notes = trace.diagnostics.all().into_iter().map(|note| Note {
        after_name: note.file.strip_prefix(name).map(String::from),
        kind: note.kind.into(),
        message: note.message,
    });
    let original = Original { format: trace.format.clone(), notes: notes.collect() };
    cache.write(ORIGINAL, &serde_json::to_vec(&original).ok()?).ok()?;
    cache.keep(EVENTS, draft).ok()
}

fn write_events(cache: &Cache, trace: &Trace) -> io::Result<tempfile::NamedTempFile> {
    let out = hvt::write_trace(trace, BufWriter::new(cache.create()?), hvt::Codec::Lz4)?;
    Ok(out.into_inner()?)
}

/// `None` if the copy is damaged, or its original has turned out to be.
fn open_events(copy: &Input) -> Option<Trace> {
    let trace = hvtrace_formats::open_input(copy, &OpenOptions::default()).ok()?;
    (!trace.diagnostics.is_damaged()).then_some(trace)
}

fn has_same_shape(copy: &Trace, original: &Trace) -> bool {
    let places = |trace: &Trace| -> Vec<_> {
        trace.tracks().iter().map(|track| (track.source, track.place)).collect()
    };
    copy.clock == original.clock
        && copy.sources() == original.sources()
        && places(copy) == places(original)
}
