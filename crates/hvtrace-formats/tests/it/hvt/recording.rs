//! A small recording, whose chunks are known.
//!
//! ```text
//! round      0         1         2
//! CPU 0   100..104  200..204  300..304     each a frame of its own
//! CPU 1   110..114  210..214  310..314
//! ```

use std::io::{self, Write};
use std::ops::Range;

use hvtrace_formats::Input;
use hvtrace_formats::hvt::{Codec, PACKED, Reader, Writer};
use hvtrace_formats::testing::OwnedEntry;
use hvtrace_model::{Clock, DECLARED, Entry, Event, EventType, Field, Kind, Place, Source};

pub fn source() -> Source {
    let mut source = Source::new("demo", DECLARED);
    source.clock = Clock::new("tsc", Some(1_000));
    let fields = vec![Field::at("line", 0, 4, Kind::Unsigned)];
    source.schema.add(EventType::new(1, "irq", "core", fields).meaning("irq(irq = line)"));
    source
}

pub fn times(cpu: usize, round: usize) -> Range<u64> {
    let first = (100 + 100 * round + 10 * cpu) as u64;
    first..first + 5
}

pub fn write<W: Write>(out: W, codec: Codec) -> io::Result<W> {
    let mut writer = Writer::new(out, codec)?;
    let source = writer.add_source(&source())?;
    let mut add = |cpu| writer.add_track(source, Place::Cpu(cpu), PACKED.name);
    let tracks = [add(0)?, add(1)?];
    for round in 0..3 {
        for (cpu, &track) in tracks.iter().enumerate() {
            for (time, seq) in times(cpu, round).zip(5 * round as u64..) {
                let payload = &(time as u32).to_le_bytes();
                writer.entry(track, &Entry::Event(Event { time, seq, id: 1, payload }))?;
            }
        }
        writer.flush()?;
    }
    writer.finish()
}

pub fn bytes(codec: Codec) -> Vec<u8> {
    write(Vec::new(), codec).unwrap()
}

/// Where each CPU's frames lie.
pub fn frames(bytes: &[u8]) -> Vec<Vec<Range<usize>>> {
    let reader = Reader::new(&Input::from_bytes("t", bytes)).unwrap();
    let range = |it: &hvtrace_formats::hvt::ChunkInfo| {
        it.offset as usize..it.offset as usize + it.bytes as usize
    };
    reader.index().map(|(_, chunks)| chunks.iter().map(range).collect()).collect()
}

/// The events of those rounds of a CPU that `kept` takes.
pub fn events(cpu: usize, kept: impl Fn(usize) -> bool) -> Vec<OwnedEntry> {
    let event = |(time, seq): (u64, u64)| OwnedEntry::Event {
        time,
        seq,
        id: 1,
        payload: (time as u32).to_le_bytes().into(),
    };
    let round = |round| times(cpu, round).zip(5 * round as u64..).map(event);
    (0..3).filter(|&round| kept(round)).flat_map(round).collect()
}

pub fn only_events(entries: &[OwnedEntry]) -> Vec<OwnedEntry> {
    entries.iter().filter(|entry| matches!(entry, OwnedEntry::Event { .. })).cloned().collect()
}
