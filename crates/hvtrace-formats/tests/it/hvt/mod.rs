//! The `.hvt` file.

mod damage;
mod golden;
mod part;
mod recording;
mod round_trip;
mod stream;

use hvtrace_formats::testing::{OwnedEntry, entries_of};
use hvtrace_formats::{Input, OpenOptions, open_input};
use hvtrace_model::Trace;

pub fn try_open(bytes: &[u8]) -> hvtrace_formats::Result<Trace> {
    open_input(&Input::from_bytes("test.hvt", bytes), &OpenOptions::default())
}

pub fn open(bytes: &[u8]) -> Trace {
    try_open(bytes).unwrap()
}

pub fn tracks(trace: &Trace) -> Vec<Vec<OwnedEntry>> {
    trace.tracks().iter().map(entries_of).collect()
}

pub fn kinds(trace: &Trace) -> Vec<&'static str> {
    trace.diagnostics.all().iter().map(|found| found.kind).collect()
}
