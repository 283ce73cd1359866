//! Keeps a `.hvt` copy of a file that has to be read whole just to be opened, such as text or a
//! compressed file. Checkpoints alone would save little there.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use hvtrace_formats::{Input, OpenOptions, hvt};
use hvtrace_model::{Diagnostics, Trace};
use serde::{Deserialize, Serialize};

use crate::cache::{Cache, MOST_BYTES_OF_COPY};

/// Parts of the cache. The last is empty, and says that no sound copy could be made.
const EVENTS: &str = "copy";
const ORIGINAL: &str = "original";
const FAILED: &str = "no-copy";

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

/// A copy that is being read. Damage to a chunk shows only then, and the copy is given up afterwards.
pub(crate) struct InUse {
    pub original_name: String,
    cache: Cache,
    path: PathBuf,
    diagnostics: Diagnostics,
}

impl Drop for InUse {
    fn drop(&mut self) {
        if self.diagnostics.is_damaged() {
            let _ = fs::remove_file(&self.path);
            let _ = self.cache.write(FAILED, &[]);
        }
    }
}

/// The trace of the file called `name`, from its copy.
pub(crate) fn open(cache: &Cache, name: &str) -> Option<(Trace, InUse)> {
    let original: Original = serde_json::from_slice(&cache.read(ORIGINAL)?).ok()?;
    let path = cache.path_in_use(EVENTS)?;
    let mut trace = open_events(&path)?;
    let in_use = InUse {
        original_name: name.into(),
        cache: cache.clone(),
        path,
        diagnostics: trace.diagnostics.clone(),
    };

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
    Some((trace, in_use))
}

/// Copies `trace`, which the file called `name` has. A copy that cannot be made costs only time, and
/// is not tried again.
pub(crate) fn keep(cache: &Cache, name: &str, trace: &Trace) {
    let is_worth_trying = !trace.diagnostics.is_damaged() && cache.open(FAILED).is_none();
    if is_worth_trying && write(cache, name, trace).is_none() {
        let _ = cache.write(FAILED, &[]);
    }
}

fn write(cache: &Cache, name: &str, trace: &Trace) -> Option<()> {
    let draft = cache.create().ok()?;
    let out = Bounded { out: draft.as_file(), room: MOST_BYTES_OF_COPY };
    hvt::write_trace(trace, BufWriter::new(out), hvt::Codec::Lz4).ok()?.flush().ok()?;
    if !has_same_shape(&open_events(draft.path())?, trace) {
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

/// Fails once it has no `room` left.
struct Bounded<'a> {
    out: &'a File,
    room: u64,
}

impl Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or(ErrorKind::FileTooLarge)?;
        self.out.write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// `None` if the copy is damaged, or its original has turned out to be.
fn open_events(path: &Path) -> Option<Trace> {
    let trace =
        hvtrace_formats::open_input(&Input::open(path).ok()?, &OpenOptions::default()).ok()?;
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
