//! What the tests of every format and the fuzzer share.

pub mod seeking;

use std::panic;

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Batch, Entry, Mark, Ticks, Topic, Trace, Track};

use crate::{FORMATS, Input, OpenOptions, hvt, open_input, virtualbox};

pub use crate::hvt::reseal::reseal as reseal_hvt;

/// An [`Entry`] that owns its payload.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum OwnedEntry {
    Event { time: Ticks, seq: u64, id: u32, payload: Vec<u8> },
    Mark(Ticks, Mark),
}

impl From<Entry<'_>> for OwnedEntry {
    fn from(entry: Entry<'_>) -> Self {
        match entry {
            Entry::Event(it) => {
                Self::Event { time: it.time, seq: it.seq, id: it.id, payload: it.payload.into() }
            }
            Entry::Mark(time, mark) => Self::Mark(time, mark),
        }
    }
}

/// Every entry of a track.
pub fn entries_of(track: &Track) -> Vec<OwnedEntry> {
    let (mut reader, mut batch, mut all) = (track.reader(), Batch::default(), Vec::new());
    while reader.read(&mut batch) {
        all.extend(batch.iter().map(OwnedEntry::from));
    }
    all
}

/// Opens `bytes` as the format named, and reads every field and activity. Any bytes at all must
/// give a trace or an error: a panic or a hang here is a bug.
pub fn exercise(format: &str, bytes: &[u8]) -> Option<Trace> {
    let input = Input::from_bytes("mutant", bytes);
    FORMATS.iter().for_each(|format| _ = (format.probe)(&input));
    let options = OpenOptions { format: Some(format.into()), ..OpenOptions::default() };
    let mut trace = open_input(&input, &options).ok()?;
    trace.workers = 0;
    let mut entries = trace.entries();
    while let Some((origin, entry)) = entries.next() {
        let (schema, Entry::Event(event)) = (&trace.sources()[origin.source].schema, entry) else {
            continue;
        };
        for field in schema.get(event.id, event.payload.len()).iter().flat_map(|it| &it.fields) {
            std::hint::black_box(field.read(event.payload, schema.big_endian));
        }
    }
    assert_eq!(trace.activities(|_, _, _| {}), entries.totals(), "two readings differ");
    if trace.how_to_enable(Topic::Devices).is_some() || format == virtualbox::FORMAT.name {
        trace.device_operations(|_, _| {});
        _ = virtualbox::write(&trace, &mut std::io::sink(), |_, _| true);
    }
    Some(trace)
}

/// Checks that a `.hvt` file keeps every source, entry and activity of `trace`.
#[track_caller]
pub fn assert_survives_hvt(trace: &Trace) {
    let bytes = hvt::write_trace(trace, Vec::new(), hvt::Codec::Lz4).expect("it can be written");
    let copy = open_input(&Input::from_bytes("copy", bytes), &OpenOptions::default());
    let copy = copy.expect("the copy opens");
    assert_eq!((&copy.clock, copy.origins()), (&trace.clock, trace.origins()));
    assert!(copy.sources() == trace.sources(), "the sources differ");
    for (index, (ours, theirs)) in copy.tracks().iter().zip(trace.tracks()).enumerate() {
        assert!(entries_of(ours) == entries_of(theirs), "track {index} differs");
    }
    let activities = |trace: &Trace| {
        let mut all = Vec::new();
        trace.activities(|origin, time, activity| all.push((*origin, time, activity.clone())));
        all
    };
    assert!(activities(&copy) == activities(trace), "the activities differ");
}

/// [`exercise`]s `rounds` mutants of a small `sample`, the same ones on every run.
/// `HVTRACE_MUTATIONS` asks for more.
pub fn assert_survives_mutation(format: &str, sample: &[u8], rounds: u64) {
    assert!(exercise(format, sample).is_some(), "the sample itself is refused");
    let more = std::env::var("HVTRACE_MUTATIONS").ok().and_then(|text| text.parse().ok());
    for seed in 0..more.unwrap_or(rounds) {
        let mut mutant = mutate(sample, seed);
        if format == hvt::FORMAT.name {
            reseal_hvt(&mut mutant);
        }
        let outcome = panic::catch_unwind(|| drop(exercise(format, &mutant)));
        assert!(outcome.is_ok(), "{format} panics on `testing::mutate(sample, {seed})`");
    }
}

/// `sample` with a few flipped bits, extreme numbers, and pieces dropped, repeated or cut off.
pub fn mutate(sample: &[u8], seed: u64) -> Vec<u8> {
    const EXTREMES: [&[u8]; 7] = [
        &[0; 4],
        &[0xff; 4],
        &[0xff; 8],
        &[0xff, 0xff, 0xff, 0x7f],
        &[0, 0, 1, 0],
        b"99999999999999999999",
        b"\n-",
    ];
    let (mut bytes, mut random) = (sample.to_vec(), Random(seed));
    for _ in 0..=random.below(4) {
        if bytes.is_empty() {
            break;
        }
        // Headers are at the start, and decide the most.
        let reach = if random.below(4) == 0 { bytes.len().min(512) } else { bytes.len() };
        let at = random.below(reach);
        let end = bytes.len().min(at + 1 + random.below(64));
        match random.below(10) {
            0..=2 => bytes[at] ^= 1 << random.below(8),
            3 => bytes[at] = random.number() as u8,
            4..=6 => {
                let extreme = EXTREMES[random.below(EXTREMES.len())];
                let place = &mut bytes[at & !(3 * random.below(2))..];
                place.iter_mut().zip(extreme).for_each(|(byte, &new)| *byte = new);
            }
            7 => drop(bytes.drain(at..end)),
            8 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            _ => bytes.truncate(at),
        }
    }
    bytes
}

/// A seeded generator (SplitMix64), whose numbers never change with a library's version.
pub struct Random(pub u64);

impl Random {
    /// The next number.
    pub fn number(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A number below `limit`, which is not 0.
    pub fn below(&mut self, limit: usize) -> usize {
        (self.number() % limit as u64) as usize
    }
}
