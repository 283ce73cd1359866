//! What goes in comes out.

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::hvt::{Codec, PACKED, Writer, write_excerpt, write_trace};
use hvtrace_formats::testing::{OwnedEntry, Random, assert_survives_hvt};
use hvtrace_formats::{Input, OpenOptions, interpreters};
use hvtrace_model::{Batch, CpuSet, Entry, Event, Mark, Place, TaskKey, Trace, Track, Window};

use super::recording;
use super::{kinds, open, tracks};

fn trace_of(fill: impl FnOnce(&mut Batch)) -> Trace {
    let (mut trace, mut source) = (Trace::new("test"), recording::source());
    let interpreters = interpreters(&mut source, &trace.diagnostics);
    trace.add_source(source, interpreters);
    trace.add_track(Track::in_memory(0, Place::Cpu(4), fill));
    trace.add_track(Track::in_memory(0, Place::Ring(0), |_| {}));
    trace
}

#[test]
fn any_entries_survive() {
    for (seed, count, ids) in [(1, 1, 1), (2, 300, 3), (3, 9_000, 5), (4, 3_000, 2_000)] {
        let mut random = Random(seed);
        assert_survives_hvt(&trace_of(|batch| {
            let mut time = random.number();
            for _ in 0..count {
                // Steps of every size, backwards too.
                time = time.wrapping_add(random.number() >> random.below(64).max(ids % 60));
                match random.below(40) {
                    0 => batch.set_seq(random.number()),
                    1 => batch.push_loss(None, time, Some(random.number() >> 40)),
                    2 => batch.push_mark(time, Mark::Writer(TaskKey::new(1, u32::MAX))),
                    3 => batch.push_mark(time, Mark::LostBefore(None)),
                    _ => {}
                }
                let payload = &random.number().to_le_bytes()[..random.below(9)];
                batch.push_copy(time, random.below(ids) as u32, payload);
            }
        }));
    }
}

#[test]
fn a_payload_larger_than_a_frame_survives() {
    assert_survives_hvt(&trace_of(|batch| batch.push_copy(1, 9, &vec![7; 300_000])));
}

#[test]
fn a_real_capture_survives_and_shrinks() {
    let path =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/xen/noisy-neighbour.xentrace.zst");
    let input = Input::open(path).unwrap();
    let trace = hvtrace_formats::open_input(&input, &OpenOptions::default()).unwrap();
    assert_survives_hvt(&trace);
    let stored = write_trace(&trace, Vec::new(), Codec::Zstd).unwrap().len() as u64;
    let percent = if cfg!(feature = "zstd") { 30 } else { 50 };
    assert!(stored * 100 <= input.len() * percent, "{stored} of {} bytes", input.len());
}

#[test]
fn the_last_metadata_applies_and_late_tracks_are_read() {
    let mut writer = Writer::new(Vec::new(), Codec::Lz4).unwrap();
    let mut source = recording::source();
    let id = writer.add_source(&source).unwrap();
    writer.flush().unwrap();
    let track = writer.add_track(id, Place::Cpu(9), PACKED.name).unwrap();
    writer.entry(track, &Entry::Event(Event { time: 1, seq: 0, id: 1, payload: &[] })).unwrap();
    source.clock.hz = Some(42);
    writer.update_source(id, &source).unwrap();
    let trace = open(&writer.finish().unwrap());
    assert_eq!((trace.clock.hz, trace.lanes()[0].cpu, tracks(&trace)[0].len()), (Some(42), 9, 1));
}

#[test]
fn an_excerpt_starts_with_the_marks_in_force() {
    let trace = trace_of(|batch| {
        batch.push_copy(10, 1, &[]);
        batch.push_loss(None, 12, Some(5));
        batch.push_mark(15, Mark::Masked(true));
        (20..23).for_each(|time| batch.push_copy(time, 1, &[]));
        batch.push_mark(30, Mark::Masked(false));
    });
    let (window, cpus) = (Window { from: Some(18), until: Some(22) }, CpuSet::from_iter([4]));
    let later = |_: &_, entry: &Entry<'_>| entry.time() != 20;
    let bytes = write_excerpt(&trace, Vec::new(), Codec::Lz4, (window, &cpus), later).unwrap();
    let kept = OwnedEntry::Event { time: 21, seq: 7, id: 1, payload: vec![] };
    assert_eq!(tracks(&open(&bytes)), [[OwnedEntry::Mark(18, Mark::Masked(true)), kept]]);
}

#[test]
fn what_packs_best_is_not_taken_for_a_bomb() {
    let zeros = vec![0; 1 << 20];
    let trace = trace_of(|batch| (0..40).for_each(|time| batch.push_copy(time, 1, &zeros)));
    let copy = open(&write_trace(&trace, Vec::new(), Codec::Zstd).unwrap());
    assert_eq!((copy.activities(|_, _, _| {}).events(), kinds(&copy)), (40, vec![]));
}
