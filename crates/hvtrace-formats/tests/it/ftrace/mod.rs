//! `trace.dat` and Linux's texts, in shapes that no sample has. The samples are tried through the
//! command line.

mod builder;
mod dat;
mod text;

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{Input, OpenOptions, Result, open_input};
use hvtrace_model::{Activity, Entry, Trace};

fn try_open(bytes: impl Into<Vec<u8>>) -> Result<Trace> {
    let mut trace = open_input(&Input::from_bytes("test", bytes), &OpenOptions::default())?;
    trace.workers = 0;
    Ok(trace)
}

fn open(bytes: impl Into<Vec<u8>>) -> Trace {
    try_open(bytes).unwrap()
}

fn activities(trace: &Trace) -> Vec<Activity> {
    let mut all = Vec::new();
    trace.activities(|_, _, activity| all.push(activity.clone()));
    all
}

/// Each exit's name, and its number unless that is made up.
fn exits(trace: &Trace) -> Vec<(Option<&str>, Option<u32>)> {
    let source = &trace.sources()[0];
    let reason = |activity| match activity {
        Activity::GuestExit { reason: Some(code), .. } => {
            let real = !source.code_sets[usize::from(code.set)].synthetic;
            Some((source.label(code), real.then_some(code.value)))
        }
        _ => None,
    };
    activities(trace).into_iter().filter_map(reason).collect()
}

/// Each event's CPU, time and name.
fn events(trace: &Trace) -> Vec<(u32, u64, String)> {
    let (mut entries, mut all) = (trace.entries(), Vec::new());
    while let Some((origin, entry)) = entries.next() {
        if let Entry::Event(event) = entry {
            let kind = trace.sources()[0].schema.get(event.id, event.payload.len());
            all.push((origin.cpu, event.time, kind.map_or("?".into(), |kind| kind.name.clone())));
        }
    }
    all
}

/// Reads all of whatever `bytes` has become. It must neither panic nor hang.
fn survive(bytes: Vec<u8>) {
    if let Ok(trace) = try_open(bytes) {
        activities(&trace);
    }
}
