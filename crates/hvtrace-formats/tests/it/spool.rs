//! Sorting records into tracks.

use hvtrace_formats::testing::{OwnedEntry, Random, entries_of};
use hvtrace_formats::{Input, Spool};
use hvtrace_model::{Mark, Place};

#[test]
fn any_order_and_any_memory_give_a_stable_sort() {
    for (memory, disorder) in [(1, 50), (700, 1), (700, 5_000), (1 << 20, 5_000)] {
        let (mut spool, mut random) = (Spool::with_memory(memory), Random(7));
        let mut expected = vec![Vec::new(); 3];
        for seq in 0..2_000u64 {
            let (cpu, time) = (random.below(3), seq / 4 + random.below(disorder) as u64);
            let payload = vec![seq as u8; if seq == 900 { 100_000 } else { random.below(20) }];
            spool.push(0, Place::Cpu(cpu as u32), time, 1, Some(seq), &payload);
            expected[cpu].push((time, OwnedEntry::Event { time, seq, id: 1, payload }));
        }
        let tracks = spool.finish(&Input::from_bytes("t", "")).unwrap();
        assert_eq!(tracks.len(), 3);
        for (track, mut expected) in tracks.iter().zip(expected) {
            expected.sort_by_key(|&(time, _)| time);
            assert!(entries_of(track).into_iter().eq(expected.into_iter().map(|(_, entry)| entry)));
        }
    }
}

#[test]
fn losses_and_numbers_follow_time_not_arrival() {
    let (mut spool, place) = (Spool::new(), Place::Ring(0));
    spool.push_loss(0, place, 30, Some(4));
    spool.push(0, place, 30, 1, None, &[]);
    spool.push(0, place, 10, 1, None, &[]);
    spool.push_mark(0, place, 5, Mark::Masked(false));
    let event = |time, seq| OwnedEntry::Event { time, seq, id: 1, payload: vec![] };
    let expected = [
        OwnedEntry::Mark(5, Mark::Masked(false)),
        event(10, 0),
        OwnedEntry::Mark(10, Mark::Losing),
        OwnedEntry::Mark(30, Mark::Lost(Some(4))),
        event(30, 5),
    ];
    assert_eq!(entries_of(&spool.finish(&Input::from_bytes("t", "")).unwrap()[0]), expected);
}

#[test]
fn tracks_past_the_limit_are_refused_aloud() {
    let (mut spool, input) = (Spool::new(), Input::from_bytes("t", ""));
    (0..16_390).for_each(|cpu| spool.push(0, Place::Cpu(cpu), 1, 1, None, &[]));
    assert_eq!(spool.finish(&input).unwrap().len(), 16_384);
    assert!(input.diagnostics().all()[0].message.starts_with("6 records were skipped"));
}
