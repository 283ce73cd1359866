//! QNX's `.kev` files, from a builder. The command line's tests read the real ones.

mod builder;
mod damage;
mod framing;
mod listing;
mod meaning;
mod sample;

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::testing::{OwnedEntry, entries_of};
use hvtrace_formats::{Input, OpenOptions, open_input};
use hvtrace_model::{Activity, Mark, Ticks, Trace};

fn open(bytes: &[u8]) -> Trace {
    let trace = open_input(&Input::from_bytes("test.kev", bytes), &OpenOptions::default()).unwrap();
    assert_eq!(trace.format, "kev");
    trace
}

/// CPU, time and meaning.
fn activities(trace: &Trace) -> Vec<(u32, Ticks, Activity)> {
    let mut all = Vec::new();
    trace.activities(|origin, time, activity| all.push((origin.cpu, time, activity.clone())));
    all
}

/// The time, id and little-endian words of a track's events, but for the CONTROL class.
fn events(trace: &Trace, track: usize) -> Vec<(Ticks, u32, Vec<u32>)> {
    let event = |entry| match entry {
        OwnedEntry::Event { time, id, payload, .. } if id >> 10 != 1 => {
            Some((time, id, payload.as_chunks().0.iter().map(|&w| u32::from_le_bytes(w)).collect()))
        }
        _ => None,
    };
    entries_of(&trace.tracks()[track]).into_iter().filter_map(event).collect()
}

fn times(trace: &Trace, track: usize) -> Vec<Ticks> {
    events(trace, track).iter().map(|event| event.0).collect()
}

fn marks(trace: &Trace, track: usize) -> Vec<(Ticks, Mark)> {
    let mark =
        |entry| if let OwnedEntry::Mark(time, mark) = entry { Some((time, mark)) } else { None };
    entries_of(&trace.tracks()[track]).into_iter().filter_map(mark).collect()
}
