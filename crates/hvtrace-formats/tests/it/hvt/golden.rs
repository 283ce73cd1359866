//! A file of each version stays readable. It is never written again: a new version adds a file.

use std::io;

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::hvt::{Codec, PACKED, Writer};
use hvtrace_formats::testing::OwnedEntry;
use hvtrace_model::{Activity, Entry, Event, Mark, Place, TaskKey};

use super::{kinds, open, recording, tracks};

const VERSION_1: &[u8] = include_bytes!("../../../../../samples/hvt/version-1.hvt");
pub const VERSION_1_PLAIN: &[u8] = include_bytes!("../../../../../samples/hvt/version-1-plain.hvt");

/// Every kind of frame and part, a packed track, and one in a producer's own encoding.
fn write(codec: Codec) -> io::Result<Vec<u8>> {
    let mut writer = Writer::new(Vec::new(), codec)?;
    let source = writer.add_source(&recording::source())?;
    let packed = writer.add_track(source, Place::Ring(2), PACKED.name)?;
    writer.mark(packed, 90, Mark::Writer(TaskKey::new(7, 8)))?;
    for (time, seq) in [(100, 4), (400, 5), (399, 9)] {
        writer.entry(packed, &Entry::Event(Event { time, seq, id: 1, payload: &[27, 0, 0, 0] }))?;
    }
    writer.entry(packed, &Entry::Mark(410, Mark::Masked(true)))?;
    writer.flush()?;
    let raw = writer.add_track(source, Place::Cpu(1), "xen")?;
    // A Xen record: event 0x28005 with a time stamp and one word.
    writer.chunk(raw, 200, &[0x9002_8005, 200, 0, 3].map(u32::to_le_bytes).concat())?;
    writer.loss(raw, Some(210), 220, Some(6))?;
    writer.finish()
}

fn check(bytes: &[u8]) {
    let irq = |time, seq| OwnedEntry::Event { time, seq, id: 1, payload: vec![27, 0, 0, 0] };
    let packed = vec![
        OwnedEntry::Mark(90, Mark::Writer(TaskKey::new(7, 8))),
        irq(100, 4),
        irq(400, 5),
        irq(399, 9),
        OwnedEntry::Mark(410, Mark::Masked(true)),
    ];
    let raw = vec![
        OwnedEntry::Event { time: 200, seq: 0, id: 0x28005, payload: vec![3, 0, 0, 0] },
        OwnedEntry::Mark(210, Mark::Losing),
        OwnedEntry::Mark(220, Mark::Lost(Some(6))),
    ];
    let trace = open(bytes);
    assert_eq!(tracks(&trace), [packed, raw]);
    let places: Vec<_> = trace.tracks().iter().map(|track| track.place).collect();
    assert_eq!((places, trace.clock.hz), (vec![Place::Ring(2), Place::Cpu(1)], Some(1_000)));
    let mut lines = Vec::new();
    trace.activities(|_, _, activity| {
        if let Activity::Irq { irq, .. } = activity {
            lines.push(irq.value);
        }
    });
    assert_eq!((lines, kinds(&trace)), (vec![27; 3], vec![]));
}

#[test]
fn version_1_is_read() {
    check(VERSION_1);
    check(VERSION_1_PLAIN);
}

#[test]
fn every_codec_writes_the_same_trace() {
    for codec in [Codec::None, Codec::Lz4, Codec::Zstd] {
        check(&write(codec).unwrap());
    }
}
