//! Pools that the real tracer wrote, read as files and out of dumps.

use std::sync::atomic::{AtomicU32, Ordering};

use hvtrace::{Config, Geometry, Owner, Policy, Pool, PoolReader, Region, Take, Writer};
use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{Input, OpenOptions, open, open_input, pool};
use hvtrace_model::{Activity, Batch, Entry, Mark, Place, Source, TaskKey, Trace, Value};

const SCHEMA: &str = r#"group 0 sched
group 1 trap
group 2 misc
event 1 run sched
field vm u32
means running(vm = vm)
event 2 exit trap
means guest_exit()
event 3 mixed misc
field name str 16
field colour enum Colour
field delta i16
field blob bytes 8
field ok bool
field at hex8
means nonsense(a = 1)
enum Colour u8
value 7 red
declare vm(id = 1, name = "web")
"#;

/// The bytes of a pool of three rings of four small chunks, after `log`.
fn pool_of(name: &str, policy: Policy, log: impl FnOnce(&mut Pool<'_>)) -> Vec<u8> {
    let geometry = Geometry { rings: 3, chunks: 4, chunk_bytes: 256 };
    let mut config = Config::new(name, &[SCHEMA], geometry, &|| 0);
    (config.policy, config.pid, config.hz, config.page_bytes) = (policy, 40, 1000, 64);
    let words = config.layout().unwrap().bytes() / 4;
    let memory: Vec<_> = (0..words).map(|_| AtomicU32::new(0)).collect();
    log(&mut Pool::create(Region::new(&memory), &config).unwrap());
    memory.iter().flat_map(|word| word.load(Ordering::Relaxed).to_ne_bytes()).collect()
}

fn run(writer: &Writer<'_>, times: std::ops::Range<u32>) {
    times.for_each(|time| writer.write(1, || time.into(), [time], []));
}

fn counted(name: &str, policy: Policy, events: u32) -> Vec<u8> {
    pool_of(name, policy, |pool| run(&pool.writer(Owner::cpu(5, 0)).unwrap(), 0..events))
}

fn read(bytes: &[u8]) -> hvtrace_formats::Result<Trace> {
    open_input(&Input::from_bytes("memory", bytes), &OpenOptions::default())
}

fn marks(trace: &Trace) -> Vec<(u64, Mark)> {
    let (mut entries, mut marks) = (trace.entries(), Vec::new());
    while let Some((_, entry)) = entries.next() {
        if let Entry::Mark(time, mark) = entry {
            marks.push((time, mark));
        }
    }
    marks
}

#[test]
fn fields_are_placed_as_the_tracer_packs_them() {
    let trace = read(&pool_of("demo", Policy::Overwrite, |pool| {
        let writer = pool.writer(Owner::cpu(0, 0)).unwrap();
        writer.write(3, || 9, [0x01ff_fe07, 0xab], [&b"hello"[..], &[1, 2][..]]);
    }))
    .unwrap();
    let source = &trace.sources()[0];
    assert_eq!((source.name.as_str(), trace.clock.hz), ("demo", Some(1000)));
    assert_eq!(source.groups[0].name.as_deref(), Some("web"));
    let mut entries = trace.entries();
    let Some((_, Entry::Event(event))) = entries.next() else { panic!("no event") };
    let fields = &source.schema.get(event.id, event.payload.len()).unwrap().fields;
    let values: Vec<_> = fields.iter().flat_map(|it| it.read(event.payload, false)).collect();
    use Value::*;
    let (red, blob) = (Enum(7, Some("red")), Bytes(&[1, 2]));
    assert_eq!(values, [Text(b"hello"), red, Signed(-2), blob, Bool(true), Hex(0xab)]);
    assert_eq!(trace.diagnostics.all()[0].kind, "bad_meaning");
    assert!(!trace.diagnostics.is_damaged());
}

#[test]
fn read_and_lost_add_up_to_written_and_sequence_numbers_agree() {
    for policy in [Policy::Overwrite, Policy::Discard] {
        let trace = read(&counted("demo", policy, 1000)).unwrap();
        assert_eq!(trace.tracks()[0].place, Place::Cpu(5));
        let mut entries = trace.entries();
        while let Some((_, entry)) = entries.next() {
            assert!(!matches!(entry, Entry::Event(event) if event.seq != event.time));
        }
        let totals = entries.totals();
        assert!(totals.events() > 40 && totals.lost() > 900, "{totals:?}");
        assert_eq!(totals.events() + totals.lost(), 1000);
    }
}

#[test]
fn a_ring_that_changes_hands_names_each_thread() {
    let trace = read(&pool_of("demo", Policy::Overwrite, |pool| {
        let mut writer = pool.writer(Owner::thread(41, "first")).unwrap();
        run(&writer, 1..3);
        writer.set_owner(Owner::thread(42, "second"));
        run(&writer, 3..5);
        writer.set_owner(Owner::None);
        pool.count_ringless();
    }))
    .unwrap();
    let writer = |tid| Mark::Writer(TaskKey::new(40, tid));
    // The event that had no ring may have been anywhere in the trace.
    let expected = [(1, writer(41)), (1, Mark::Losing), (3, writer(42)), (4, Mark::Lost(Some(1)))];
    assert_eq!(marks(&trace), expected);
    let names: Vec<_> = trace.sources()[0].tasks.iter().flat_map(|it| it.name.clone()).collect();
    assert_eq!(names, ["first", "second"]);
}

#[test]
fn only_masking_what_says_who_runs_makes_a_gap() {
    let masked = |changes: &[(u64, u64)]| {
        let bytes = pool_of("demo", Policy::Overwrite, |pool| {
            run(&pool.writer(Owner::cpu(0, 0)).unwrap(), 10..40);
            changes.iter().for_each(|&(time, mask)| pool.set_mask(mask, time));
        });
        let mut gaps = Vec::new();
        read(&bytes).unwrap().activities(|_, time, activity| {
            gaps.extend(matches!(activity, Activity::GapBegin | Activity::GapEnd).then_some(time));
        });
        gaps
    };
    assert_eq!(masked(&[(15, 0b011)]), [0u64; 0]);
    assert_eq!(masked(&[(15, 0b101), (20, 0), (25, 0b111)]), [15, 25]);
    assert_eq!(masked(&[(5, 0b001)]), [0u64; 0], "exits are no part of this trace");
    assert_eq!(masked(&[(5, 0b001), (30, 0b011)]), [10, 30]);
}

#[test]
fn every_pool_in_a_dump_is_found_and_an_offset_chooses_one() {
    let (one, two) = (counted("one", Policy::Overwrite, 10), counted("two", Policy::Discard, 20));
    // A stray header, then a pool at an odd offset across the edge of the search window.
    let mut dump = vec![0xee; (1 << 20) - 3];
    dump[4096..][..192].copy_from_slice(&one[..192]);
    let second = dump.len() + one.len() + 100;
    dump.extend([one, vec![0; 100], two].concat());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, dump).unwrap();
    let events = |suffix: String| -> hvtrace_formats::Result<_> {
        let trace = open(format!("{}{suffix}", file.path().display()), &OpenOptions::default())?;
        assert!(!trace.diagnostics.is_damaged());
        Ok((trace.sources().len(), trace.activities(|_, _, _| {}).events()))
    };
    assert_eq!(events(String::new()).unwrap(), (2, 30));
    assert_eq!(events(format!("@{second:#x}")).unwrap(), (1, 20));
    assert!(events("@8".into()).unwrap_err().to_string().contains("no hvtrace pool starts here"));
    assert!(events(format!("@{}", u64::MAX)).is_err());
}

#[test]
fn a_cut_or_a_flipped_byte_never_panics_and_a_cut_is_named() {
    let whole = counted("demo", Policy::Overwrite, 50);
    let data = PoolReader::open(Region::from_bytes(&whole)).unwrap().layout().data_pages().end;
    let mut most = 0;
    for at in (0..data).step_by(5) {
        if let Ok(mut trace) = read(&whole[..at]) {
            trace.workers = 0;
            let events = trace.activities(|_, _, _| {}).events();
            assert!(trace.diagnostics.is_truncated() && events >= most, "cut at {at}");
            most = events;
        }
        let mut flipped = whole.clone();
        flipped[at] ^= 0x81;
        if let Ok(mut trace) = read(&flipped) {
            trace.workers = 0;
            trace.activities(|_, _, _| {});
        }
    }
    assert_eq!(most, 50);
}

#[test]
fn a_piece_left_out_of_a_recording_is_an_exact_loss() {
    let bytes = counted("demo", Policy::Discard, 60);
    let reader = PoolReader::open(Region::from_bytes(&bytes)).unwrap();
    let (mut ring, mut buffer) = (reader.oldest(0).unwrap(), vec![0; reader.piece_bytes()]);
    let mut next = || ring.read(Take::All, &mut buffer).map(|piece| piece.as_bytes().to_vec());
    let mut pieces: Vec<_> = std::iter::from_fn(&mut next).collect();
    pieces.remove(1);
    let mut batch = Batch::default();
    batch.bytes = pieces.concat();
    let (all, mut decoder) =
        (0..batch.bytes.len(), (pool::ENCODING.decoder)(&Source::default(), Place::Cpu(0)));
    decoder.decode(&mut batch, all).unwrap();
    let tally = batch.tally();
    assert_eq!((tally.events + tally.lost, tally.gaps), (60, 1));
    assert!(decoder.decode(&mut batch, 0..100).is_err());
}
