//! The boot log of `hvtrace-arm`, by itself or anywhere in a memory dump.
//!
//! Each boot stage becomes a source, each checkpoint a marker, and what did not fit a loss.

use std::collections::BTreeMap;

use hvtrace_arm::boot::{self, Checkpoint, Dump};
use hvtrace_model::{Clock, DECLARED, EventType, Field, Kind, Place, Source, Trace, Track};
use memchr::memmem;

use crate::{Confidence, Format, Input, OpenOptions, Result};

/// A dump that also holds pools is read as those, unless this format is named.
pub const FORMAT: Format = Format {
    name: "boot-log",
    description: "a boot profiler's checkpoints, or a raw memory dump that holds them",
    probe: |input| {
        if Dump::parse(input.head()).is_some() { Confidence::Certain } else { Confidence::No }
    },
    open,
};

/// With this setting, a dump that also holds pools is read as its boot log.
pub const PREFERRED: &str = "prefer_boot_log";

const WINDOW: usize = 1 << 20;
const CHECKPOINT: u32 = 1;

/// The offset of the first table.
fn find(input: &Input) -> Option<u64> {
    let finder = memmem::Finder::new(&boot::MAGIC);
    let mut window = Vec::new();
    let mut start = 0;
    while start < input.len() {
        input.read_into(start, WINDOW + boot::bytes_for(0), &mut window);
        if let Some(at) = finder.find_iter(&window).find(|&at| Dump::parse(&window[at..]).is_some())
        {
            return Some(start + at as u64);
        }
        start = input.skip_zeros(start + WINDOW as u64);
    }
    None
}

fn open(input: &Input, _: &OpenOptions) -> Result<Trace> {
    let absent = || input.invalid("there is no boot log in it");
    let (offset, mut bytes) = (find(input).ok_or_else(absent)?, Vec::new());
    input.read_into(offset, boot::bytes_for(boot::MAX_ENTRIES), &mut bytes);
    let dump = Dump::parse(&bytes).ok_or_else(absent)?;

    // CPUs read the time before they claim an entry, so the table is not quite in order.
    let mut checkpoints: Vec<_> = dump.checkpoints().collect();
    checkpoints.sort_by_key(|checkpoint| checkpoint.time);
    let unreadable = (dump.begun - checkpoints.len()) as u64;
    if bytes.len() < boot::bytes_for(dump.begun) {
        input.diagnostics().truncated(offset, || {
            format!("the boot log at offset {offset:#x} is cut short, and lacks {unreadable} of its entries")
        });
    } else if unreadable > 0 {
        input.diagnostics().damage("bad_checkpoint", offset, || {
            format!("the boot log at offset {offset:#x} has {unreadable} unfinished entries")
        });
    }

    let mut trace = input.new_trace(FORMAT.name);
    let (mut sources, mut tracks) = (BTreeMap::new(), BTreeMap::<_, Vec<&Checkpoint>>::new());
    let mut last_track = None;
    for checkpoint in &checkpoints {
        let stage = String::from_utf8_lossy(checkpoint.stage).trim_end_matches('\0').to_owned();
        let add = |stage: &String| add_stage(&mut trace, stage, dump.hz);
        let track = (*sources.entry(stage).or_insert_with_key(add), checkpoint.cpu);
        tracks.entry(track).or_default().push(checkpoint);
        last_track = Some(track);
    }
    let last_track = last_track.unwrap_or_else(|| (add_stage(&mut trace, "boot", dump.hz), 0));
    tracks.entry(last_track).or_default();
    for (track @ (source, cpu), checkpoints) in tracks {
        trace.add_track(Track::in_memory(source, Place::Cpu(cpu), |batch| {
            checkpoints.iter().for_each(|it| batch.push_copy(it.time, CHECKPOINT, it.name));
            // The table does not say whose entries they were.
            if track == last_track && dump.dropped > 0 {
                batch.push_loss(None, dump.last_drop, Some(dump.dropped));
            }
        }));
    }
    Ok(trace)
}

fn add_stage(trace: &mut Trace, name: &str, hz: u64) -> usize {
    let mut source = Source::new(name, DECLARED);
    // The hypervisor's pools have the same counter, under this name.
    source.clock = Clock::new("cntvct", Some(hz));
    let fields = vec![Field::at("name", 0, boot::NAME_BYTES as u32, Kind::Text)];
    let event = EventType::new(CHECKPOINT, "boot_checkpoint", "boot", fields);
    source.schema.add(event.meaning("marker(name = name)"));
    let interpreters = crate::interpreters(&mut source, &trace.diagnostics);
    trace.add_source(source, interpreters)
}
