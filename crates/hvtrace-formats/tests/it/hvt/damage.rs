//! Whatever happens to a file, every whole chunk is read and the damage is named.

use std::io::{self, Write};

use hvtrace_formats::hvt::{Codec, PACKED, Writer, write_trace};
use hvtrace_formats::testing::{OwnedEntry, assert_survives_mutation};
use hvtrace_model::{Entry, Event, Mark, Place, TaskKey, Trace};

use super::recording::{self, bytes, events, frames, only_events};
use super::{kinds, open, tracks, try_open};

/// Checks that exactly the frames that are `whole` were read, and that others left a gap.
#[track_caller]
pub fn check(read: &[Vec<OwnedEntry>], whole: impl Fn(usize, usize) -> bool, case: usize) {
    for cpu in 0..2 {
        let track = read.get(cpu).map_or(&[][..], Vec::as_slice);
        assert_eq!(only_events(track), events(cpu, |round| whole(cpu, round)), "case {case}");
        let has_gap = track.iter().any(|it| matches!(it, OwnedEntry::Mark(_, Mark::Losing)));
        assert!(
            has_gap || track.is_empty() || (0..3).all(|round| whole(cpu, round)),
            "case {case}"
        );
    }
}

fn marks(trace: &Trace, track: usize) -> Vec<(u64, Mark)> {
    let mark =
        |entry| if let OwnedEntry::Mark(time, mark) = entry { Some((time, mark)) } else { None };
    tracks(trace).swap_remove(track).into_iter().filter_map(mark).collect()
}

#[test]
fn a_file_cut_at_any_byte() {
    let whole = bytes(Codec::Lz4);
    let frames = frames(&whole);
    for length in 0..whole.len() {
        let Ok(trace) = try_open(&whole[..length]) else {
            assert!(length < frames[0][0].start, "refused at {length}");
            continue;
        };
        check(&tracks(&trace), |cpu, round| frames[cpu][round].end <= length, length);
        assert_eq!(kinds(&trace), ["truncated"], "cut at {length}");
    }
}

#[test]
fn a_flipped_bit_in_any_byte_with_and_without_the_index() {
    let whole = bytes(Codec::Zstd);
    let frames = frames(&whole);
    for length in [whole.len(), whole.len() - 64] {
        for at in 0..length {
            let mut flipped = whole[..length].to_vec();
            flipped[at] ^= 1 << (at % 8);
            let trace = open(&flipped);
            check(&tracks(&trace), |cpu, round| !frames[cpu][round].contains(&at), at);
            assert!(trace.diagnostics.is_damaged(), "byte {at} goes untold");
            assert_eq!(trace.sources()[0].name, "demo", "byte {at} loses the metadata");
        }
    }
}

#[test]
fn bytes_dropped_or_inserted_cost_only_their_chunk() {
    let whole = bytes(Codec::None);
    for at in frames(&whole)[0][1].clone().skip(4) {
        let dropped = [&whole[..at - 3], &whole[at..]].concat();
        let inserted =
            [&whole[..at], &[0xaa; 70_000][..1 + at % 2 * 69_999], &whole[at..]].concat();
        for changed in [dropped, inserted] {
            let trace = open(&changed);
            check(&tracks(&trace), |cpu, round| (cpu, round) != (0, 1), at);
            assert!(trace.diagnostics.is_damaged() && !trace.diagnostics.is_truncated());
        }
    }
}

#[test]
fn a_gap_runs_from_the_event_before_to_the_event_after() {
    let whole = bytes(Codec::Lz4);
    let gaps = [
        vec![(0, Mark::Losing), (200, Mark::Lost(None))],
        vec![(104, Mark::Losing), (300, Mark::Lost(None))],
        vec![(204, Mark::Losing)],
    ];
    for (frame, gap) in frames(&whole)[0].iter().zip(gaps) {
        let removed = open(&[&whole[..frame.start], &whole[frame.end..]].concat());
        assert_eq!((marks(&removed, 0), marks(&removed, 1)), (gap.clone(), vec![]));
        assert_eq!(kinds(&removed), ["missing_chunk"]);

        let mut flipped = whole.clone();
        flipped[frame.end - 1] ^= 1;
        let flipped = open(&flipped);
        assert_eq!(marks(&flipped, 0), gap);
        let told = flipped.diagnostics.all()[0].to_string();
        assert!(
            told.starts_with(&format!("test.hvt: the chunk of CPU 0 at offset {}", frame.start))
        );
    }
}

#[test]
fn marks_in_a_lost_chunk_are_made_good() {
    let thread = TaskKey::new(7, 8);
    let mut writer = Writer::new(Vec::new(), Codec::None).unwrap();
    let source = writer.add_source(&recording::source()).unwrap();
    let track = writer.add_track(source, Place::Ring(0), PACKED.name).unwrap();
    let rounds: [&[Mark]; 3] =
        [&[Mark::Masked(true)], &[Mark::Masked(false), Mark::Writer(thread)], &[]];
    for (marks, time) in rounds.into_iter().zip([10, 20, 30]) {
        writer.entry(track, &Entry::Event(Event { time, seq: 0, id: 1, payload: &[] })).unwrap();
        marks.iter().for_each(|&mark| writer.mark(track, time + 1, mark).unwrap());
        writer.flush().unwrap();
    }
    let mut bytes = writer.finish().unwrap();
    let lost = frames(&bytes)[0][1].start;
    bytes[lost] = 0;
    let marks: Vec<_> = marks(&open(&bytes), 0).into_iter().map(|(_, mark)| mark).collect();
    let made_good = [Mark::Masked(true), Mark::Masked(false), Mark::Writer(thread)];
    assert_eq!(marks, [&made_good[..], &[Mark::Losing, Mark::Lost(None)]].concat());
}

#[test]
fn a_killed_writer_leaves_a_quiet_track_known_until_its_last_flush() {
    let mut writer = Writer::new(Vec::new(), Codec::Lz4).unwrap();
    let source = writer.add_source(&recording::source()).unwrap();
    let track = writer.add_track(source, Place::Cpu(0), PACKED.name).unwrap();
    writer.entry(track, &Entry::Event(Event { time: 5, seq: 0, id: 1, payload: &[] })).unwrap();
    writer.mark(track, 900, Mark::Complete).unwrap();
    writer.flush().unwrap();
    assert_eq!(marks(&open(writer.get_ref()), 0), [(900, Mark::Complete), (900, Mark::Losing)]);
}

/// Takes a few bytes a write, until it is full.
struct Disk {
    content: Vec<u8>,
    room: usize,
}

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match bytes.len().min(7).min(self.room - self.content.len()) {
            0 => Err(io::ErrorKind::StorageFull.into()),
            taken => self.content.write(&bytes[..taken]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_full_disk_is_an_error_and_leaves_a_cut_file() {
    let whole = bytes(Codec::Lz4);
    for room in (0..whole.len()).step_by(13) {
        let mut disk = Disk { content: Vec::new(), room };
        let failure = recording::write(&mut disk, Codec::Lz4).err().unwrap();
        assert_eq!((failure.kind(), &*disk.content), (io::ErrorKind::StorageFull, &whole[..room]));
    }
    let mut writer = Writer::new(Disk { content: Vec::new(), room: 3 }, Codec::Lz4).unwrap();
    assert!(writer.flush().is_err());
    assert!(writer.finish().err().unwrap().to_string().contains("an earlier write failed"));
}

#[test]
fn without_any_metadata_events_are_still_read() {
    let whole = bytes(Codec::Lz4);
    let frames = frames(&whole);
    let trace = open(&whole[frames[0][0].start..frames[1][2].end]);
    check(&tracks(&trace), |_, _| true, 0);
    assert_eq!(kinds(&trace), ["truncated", "no_metadata"]);
}

#[test]
fn joined_files_give_the_first_and_say_so() {
    let whole = bytes(Codec::Lz4);
    for first in [&whole[..], &whole[..whole.len() - 64]] {
        let trace = open(&[first, &whole].concat());
        check(&tracks(&trace), |_, _| true, first.len());
        assert_eq!(kinds(&trace).last(), Some(&"trailing_bytes"));
    }
}

#[test]
fn a_later_version_or_an_unknown_encoding_asks_for_a_newer_reader() {
    let mut later = bytes(Codec::Lz4);
    later[8] = 2;
    let checksum = crc32fast::hash(&later[..12]);
    later[12..16].copy_from_slice(&checksum.to_le_bytes());
    assert!(try_open(&later).err().unwrap().to_string().contains("version 2"));

    let mut writer = Writer::new(Vec::new(), Codec::Lz4).unwrap();
    let source = writer.add_source(&recording::source()).unwrap();
    let track = writer.add_track(source, Place::Cpu(0), "future").unwrap();
    writer.chunk(track, 1, b"data").unwrap();
    let trace = open(&writer.finish().unwrap());
    assert_eq!(marks(&trace, 0), [(0, Mark::Losing)]);
    assert!(trace.diagnostics.all()[0].message.contains("future, needs a newer hvtrace"));
}

#[test]
fn converting_does_not_make_a_cut_file_look_whole() {
    let whole = bytes(Codec::Lz4);
    let cut = open(&whole[..frames(&whole)[1][1].end + 9]);
    let copy = open(&write_trace(&cut, Vec::new(), Codec::Lz4).unwrap());
    assert_eq!(tracks(&copy), tracks(&cut));
    assert!(copy.diagnostics.is_truncated());
}

#[test]
fn mutants_with_right_checksums_never_panic() {
    assert_survives_mutation("hvt", &bytes(Codec::None), 1500);
    assert_survives_mutation("hvt", super::golden::VERSION_1_PLAIN, 500);
}
