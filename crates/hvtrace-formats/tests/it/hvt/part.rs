//! Reading a file in parts.

use hvtrace_formats::hvt::{Codec, Part, Reader, Writer};
use hvtrace_formats::testing::OwnedEntry;
use hvtrace_formats::{Input, xen};
use hvtrace_model::{Mark, Place, Trace};

use super::recording::{bytes, events, frames};
use super::{kinds, open, tracks};

fn part(file: &[u8], part: Part) -> Trace {
    Reader::new(&Input::from_bytes("t", file)).unwrap().part(part)
}

fn between(file: &[u8], start: usize, end: usize) -> Trace {
    part(file, Part { bytes: start as u64..end as u64, times: 0..=u64::MAX })
}

fn events_and_losses(trace: &Trace) -> Vec<Vec<OwnedEntry>> {
    let mut tracks = tracks(trace);
    for track in &mut tracks {
        track.retain(|entry| !matches!(entry, OwnedEntry::Mark(_, Mark::Losing)));
    }
    tracks
}

#[test]
fn parts_add_up_to_the_whole_wherever_the_cut_and_the_damage() {
    let sound = bytes(Codec::Lz4);
    let chunks = frames(&sound);
    for damaged in 0..8 {
        let mut file = sound.clone();
        for round in (0..3).filter(|round| damaged >> round & 1 == 1) {
            file[chunks[0][round].end - 1] ^= 1;
        }
        let whole = events_and_losses(&open(&file));
        for cut in chunks.iter().flatten().flat_map(|frame| [frame.start, frame.start + 1]) {
            let [head, tail] = [(0, cut), (cut, file.len())]
                .map(|(start, end)| events_and_losses(&between(&file, start, end)));
            let joined: Vec<_> = head.into_iter().zip(tail).map(|(a, b)| [a, b].concat()).collect();
            assert_eq!(joined, whole, "rounds {damaged:03b} damaged, cut at {cut}");
        }
    }
}

#[test]
fn chunks_away_from_the_part_are_not_read() {
    let mut file = bytes(Codec::Lz4);
    let chunks = frames(&file);
    file[chunks[0][0].end - 1] ^= 1;
    file[chunks[1][2].end - 1] ^= 1;
    let late = between(&file, chunks[0][2].start, chunks[0][2].end);
    assert_eq!(tracks(&late), [events(0, |round| round == 2), Vec::new()]);
    assert!(kinds(&late).is_empty());
    let early = part(&file, Part { bytes: chunks[1][0].start as u64..u64::MAX, times: 0..=50 });
    assert_eq!(tracks(&early), [Vec::new(), events(1, |round| round == 0)]);
    assert!(kinds(&early).is_empty());
}

/// A recorder dates a chunk by its first record, and says "complete" of a moment a little past.
#[test]
fn a_chunk_that_runs_on_past_later_frames_is_read() {
    let mut writer = Writer::new(Vec::new(), Codec::Lz4).unwrap();
    let source = writer.add_source(&xen::source(&Default::default())).unwrap();
    let track = writer.add_track(source, Place::Cpu(0), xen::ENCODING.name).unwrap();
    let entry = |time: u64| [&0x8008_1001u32.to_le_bytes()[..], &time.to_le_bytes()].concat();
    for start in [100, 200, 300] {
        writer.chunk(track, start, &[start, start + 50, start + 90].map(entry).concat()).unwrap();
        writer.flush().unwrap();
        for complete in [start + 60, start + 70] {
            writer.mark(track, complete, Mark::Complete).unwrap();
            writer.flush().unwrap();
        }
    }
    let file = writer.finish().unwrap();
    let times_from = |trace: &Trace, since| -> Vec<u64> {
        let time = |entry: &OwnedEntry| match *entry {
            OwnedEntry::Event { time, .. } => Some(time).filter(|&time| time >= since),
            OwnedEntry::Mark(..) => None,
        };
        tracks(trace)[0].iter().filter_map(time).collect()
    };
    assert_eq!(times_from(&open(&file), 280), [290, 300, 350, 390]);
    for since in (0..420).step_by(5) {
        let late = part(&file, Part { bytes: 0..u64::MAX, times: since..=u64::MAX });
        assert_eq!(times_from(&late, since), times_from(&open(&file), since), "from {since}");
    }
}
