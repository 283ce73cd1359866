//! From slots to events: the header, joining, time and order.

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Mark, Value};

use super::builder::Arg::{Double, Text, Word};
use super::builder::{BEGIN, CONTINUE, END, HZ, Kev, READY, RUNNING, id, words};
use super::{events, marks, open, times};

const WRAP: u64 = 1 << 32;
const USER: u32 = id(6, 5);

#[test]
fn the_header_gives_the_clock_and_properties() {
    let trace = open(&Kev::new(7, 1).event(0, 9, USER, &[]).finish());
    let properties = &trace.sources()[0].properties;
    assert_eq!(trace.clock.hz, Some(HZ));
    assert_eq!(properties["date"], "Thu Jan  1 00:00:04 1970");
    assert_eq!(properties["file_name"], "/tmp/MY_TRACE_1.kev");
}

/// ```text
/// CPU 0   B(a)  B(b)        E(b) C(a)        E(a)   B(cut off)
/// CPU 1                B(a)            E(a)
/// ```
#[test]
fn interleaved_slots_are_joined_by_cpu_id_and_clock() {
    let mut kev = Kev::new(7, 2);
    for (cpu, part, time, word) in [
        (0, END, 5, 99),
        (0, BEGIN, 10, 1),
        (0, BEGIN, 20, 11),
        (1, BEGIN, 10, 21),
        (0, END, 20, 12),
        (0, CONTINUE, 10, 2),
        (1, END, 10, 22),
        (0, END, 10, 3),
        (0, BEGIN, 30, 31),
    ] {
        kev.slot(cpu, part | cpu << 24 | USER, time, [word, 0]);
    }
    let trace = open(&kev.finish());
    let expected = [
        (10, USER, vec![1, 0, 2, 0, 3, 0]),
        (20, USER, vec![11, 0, 12, 0]),
        (30, USER, vec![31, 0]),
    ];
    assert_eq!(events(&trace, 0), expected);
    assert_eq!(events(&trace, 1), [(10, USER, vec![21, 0, 22, 0])]);
    assert_eq!(trace.diagnostics.all(), []);
}

#[test]
fn late_and_split_events_are_in_order_wherever_a_read_ends() {
    let mut kev = Kev::new(6, 1);
    // Five slots a round, so that each place in a round falls at the end of some piece.
    for time in (0..4500).map(|round| 100 * round + 100) {
        kev.slot(0, BEGIN | USER, time + 1, [1, 2]).slot(0, USER, time + 2, [0, 0]);
        kev.slot(0, END | USER, time + 1, [3, 4]).slot(0, USER, time + 2, [5, 6]);
        kev.slot(0, USER, time, [7, 8]);
    }
    let found = events(&open(&kev.finish()), 0);
    assert_eq!(found.len(), 4 * 4500);
    for (round, time) in found.chunks(4).zip((100..).step_by(100)) {
        let expected = [(0, vec![7, 8]), (1, vec![1, 2, 3, 4]), (2, vec![0, 0]), (2, vec![5, 6])];
        assert_eq!(round, expected.map(|(after, words)| (time + after, USER, words)));
    }
}

#[test]
fn time_goes_on_through_wraps_and_long_silences() {
    let quiet = [7 * WRAP + 5, 8 * WRAP - (1 << 28), 12 * WRAP + 1];
    let busy = [7 * WRAP - 5, 7 * WRAP + 9, 8 * WRAP - (1 << 25), 8 * WRAP, 11 * WRAP + 2];
    for release in [6, 8] {
        let mut all: Vec<_> =
            quiet.map(|time| (time, 1)).into_iter().chain(busy.map(|time| (time, 0))).collect();
        all.sort_unstable();
        let mut kev = Kev::new(release, 2);
        all.iter().for_each(|&(time, cpu)| _ = kev.event(cpu, time, USER, &[]));
        let trace = open(&kev.finish());
        assert_eq!((times(&trace, 0), times(&trace, 1)), (busy.into(), quiet.into()), "{release}");
    }
}

#[test]
fn since_8_the_buffer_says_whose_a_slot_is() {
    let mut kev = Kev::new(8, 2);
    kev.slot(1, RUNNING, 10, [5, 1]).slot(1, 9 << 24 | READY, 11, [5, 1]).event(0, 12, USER, &[]);
    let trace = open(&kev.finish());
    assert_eq!((times(&trace, 0), times(&trace, 1)), (vec![12], vec![10, 11]));
    assert_eq!(trace.diagnostics.all(), []);
}

#[test]
fn a_missing_buffer_is_a_gap_for_the_cpus_that_share_it() {
    for release in [7, 8] {
        let mut kev = Kev::new(release, 2);
        kev.event(0, 10, USER, &[]).event(1, 11, USER, &[]).write_buffer(0);
        kev.event(0, 20, USER, &[]).take_buffer(0);
        let later = 5 * WRAP;
        let trace = open(&kev.event(0, later, USER, &[]).event(1, later + 1, USER, &[]).finish());
        let gap = |since, until| vec![(since, Mark::Losing), (until, Mark::Lost(None))];
        assert_eq!(marks(&trace, 0), gap(10, later));
        assert_eq!(marks(&trace, 1), if release == 8 { vec![] } else { gap(11, later + 1) });
        assert_eq!(trace.diagnostics.all(), []);
    }
}

#[test]
fn overwritten_and_dropped_events_are_losses() {
    let mut kev = Kev::new(8, 1);
    kev.event(0, 10, USER, &[]).take_buffer(0);
    let trace = open(&kev.event(0, 20, USER, &[]).event(0, 50, id(1, 8), &words([17])).finish());
    let expected = [(20, Mark::LostBefore(None)), (20, Mark::Losing), (50, Mark::Lost(Some(17)))];
    assert_eq!(marks(&trace, 0), expected);
}

#[test]
fn fields_follow_mode_pointer_width_and_byte_order() {
    const LOCK: u32 = id(2, 80);
    for big_endian in [false, true] {
        let mut kev = Kev::new(7, 1);
        kev.big_endian = big_endian;
        kev.event(0, 1, LOCK, &words([0x1000, 7])).event(0, 2, LOCK, &words([0x1000, 1, 7]));
        kev.event(0, 3, LOCK | 512, &[Double(WRAP + 1)]);
        kev.event(0, 4, LOCK | 512, &[Double(WRAP + 1), Word(1), Word(-4i32 as u32)]);
        kev.event(0, 5, id(5, 2), &[Word(9), Word(1), Text("/dev/null")]);
        kev.event(0, 6, 1 << 20 | id(29, 3), &words([0xab, 0xcd]));
        let trace = open(&kev.finish());
        let (schema, mut entries, mut lines) =
            (&trace.sources()[0].schema, trace.entries(), vec![]);
        while let Some((_, hvtrace_model::Entry::Event(event))) = entries.next() {
            let kind = schema.get(event.id, event.payload.len()).unwrap();
            let show = |field: &hvtrace_model::Field| {
                let value = match field.read(event.payload, schema.big_endian)? {
                    Value::Text(text) => String::from_utf8_lossy(text).into(),
                    Value::Array(words) => format!("{:x?}", words.collect::<Vec<_>>()),
                    other => format!("{other:?}"),
                };
                Some(format!(" {}={value}", field.name))
            };
            lines
                .push(kind.name.clone() + &kind.fields.iter().filter_map(show).collect::<String>());
        }
        let expected = [
            "KER_CALL:SYNC_MUTEX_LOCK sync_p=Hex(4096) owner=Signed(7)",
            "KER_CALL:SYNC_MUTEX_LOCK sync_p=Hex(4096) count=Signed(1) owner=Signed(7)",
            "KER_CALL:SYNC_MUTEX_LOCK sync_p=Hex(4294967297)",
            "KER_CALL:SYNC_MUTEX_LOCK sync_p=Hex(4294967297) count=Signed(1) owner=Signed(-4)",
            "SYSTEM:PATHMGR_OPEN pid=Signed(9) tid=Signed(1) path=/dev/null",
            "CLASS29:EVENT:3 words=[Hex(ab), Hex(cd)]",
        ];
        assert_eq!(lines[2..], expected);
    }
}

#[test]
fn numbers_that_8_reuses_have_each_release_s_name() {
    let names = |release| {
        let trace = open(&Kev::new(release, 1).finish());
        [id(4, 7), id(2, 87)].map(|id| trace.sources()[0].schema.get(id, 8).unwrap().name.clone())
    };
    assert_eq!(names(7), ["THREAD:THSTACK", "KER_CALL:SYNC_MUTEX_REVIVE"]);
    assert_eq!(names(8), ["THREAD:THMQ_SEND", "KER_CALL:SYNC_BARRIER_WAIT"]);
}
