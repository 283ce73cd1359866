//! What a reader is promised: each event is read whole, or counted as lost, exactly once.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hvtrace::{Geometry, Owner, Policy, Take, Writer};
use proptest::prelude::*;

use crate::support::{CREATED, Event, Loss, Seen, config, create, seeded, with};

pub fn policies() -> impl Strategy<Value = Policy> {
    proptest::sample::select(&[Policy::Overwrite, Policy::Discard, Policy::Wait { limit_us: 2 }])
}

#[derive(Clone, Debug)]
enum Action {
    Log {
        bytes: usize,
    },
    /// An event with others inside it.
    Interrupted {
        inner: u64,
    },
    SetTime(u64),
    HandOn(u32),
    Read(Take),
    Release,
    /// The consumer is replaced by a new one.
    Restart,
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    let action = prop_oneof![
        20 => (0..24usize).prop_map(|bytes| Action::Log { bytes }),
        3 => (0..260usize).prop_map(|bytes| Action::Log { bytes }),
        1 => (1..3u64).prop_map(|inner| Action::Interrupted { inner }),
        1 => prop_oneof![any::<u64>(), Just(u64::MAX - 2), Just(0xffff_fffe)].prop_map(Action::SetTime),
        1 => any::<u32>().prop_map(Action::HandOn),
        2 => prop_oneof![Just(Take::Whole), Just(Take::All)].prop_map(Action::Read),
        1 => Just(Action::Release),
        1 => Just(Action::Restart),
    ];
    proptest::collection::vec(action, 0..300)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_schedule_reads_or_counts_every_event(
        policy in policies(),
        chunks in 2..6u32,
        actions in actions(),
    ) {
        let (mut pool, reader) = create(&config(&[], policy, chunks, 256));
        let (mut owner, mut time) = (Owner::cpu(3, 1), CREATED);
        let mut writer = pool.writer(owner).unwrap();
        let (mut ring, mut seen) = (reader.resume(0).unwrap(), Seen::default());
        let (mut logged, mut written) = (Vec::new(), 0);
        for action in actions {
            let mut log = |bytes: usize, inner: u64| {
                let index = logged.len() as u32;
                let data: Vec<u8> = (0..bytes).map(|i| (i as u32 + index) as u8).collect();
                let interrupted = || {
                    (0..inner).for_each(|_| writer.write(2, || 0, [], []));
                    time
                };
                writer.write(1, interrupted, [index], [&data]);
                let mut payload = [&index.to_le_bytes(), &(bytes as u32).to_le_bytes(), &*data].concat();
                payload.resize(payload.len().next_multiple_of(4), 0);
                written += inner + 1;
                logged.push(Event { seq: written - 1, time, id: 1, payload, owner });
                time = time.wrapping_add(1);
            };
            match action {
                Action::Log { bytes } => log(bytes, 0),
                Action::Interrupted { inner } => log(4, inner),
                Action::SetTime(new) => time = new,
                Action::HandOn(tid) => {
                    owner = Owner::thread(tid, "worker");
                    writer.set_owner(owner);
                }
                Action::Read(take) => drop(seen.read(&mut ring, take)),
                Action::Release => ring.release(),
                Action::Restart => {
                    ring.release();
                    ring = reader.resume(0).unwrap();
                }
            }
        }
        seen.drain(&mut ring);
        prop_assert!(ring.is_caught_up());
        prop_assert_eq!(seen.total, written);
        for event in &seen.events {
            let index = u32::from_le_bytes(*event.payload.first_chunk().unwrap());
            prop_assert_eq!(event, &logged[index as usize]);
        }
        prop_assert_eq!(Seen::all(&reader, 0).total, written);
    }
}

/// Four of these fill a chunk of 128 bytes.
fn log(writer: &Writer<'_>, seq: u64) {
    writer.write(1, || 1000 + seq, [seq as u32, !seq as u32], []);
}

fn sequence(seen: &Seen) -> Vec<u64> {
    seen.events.iter().map(|event| event.seq).collect()
}

#[test]
fn overwrite_keeps_the_newest_events() {
    let (mut pool, reader) = create(&config(&[], Policy::Overwrite, 2, 128));
    let writer = pool.writer(Owner::cpu(0, 0)).unwrap();
    (0..18).for_each(|seq| log(&writer, seq));
    let seen = Seen::all(&reader, 0);
    assert_eq!(sequence(&seen), [12, 13, 14, 15, 16, 17]);
    assert_eq!(seen.losses, [Loss { count: 12, seq: 0, from: CREATED, until: 1012 }]);
}

#[test]
fn discard_keeps_the_oldest_events_and_dates_the_loss() {
    let (mut pool, reader) = create(&config(&[], Policy::Discard, 2, 128));
    let writer = pool.writer(Owner::cpu(0, 0)).unwrap();
    let (mut ring, mut seen) = (reader.resume(0).unwrap(), Seen::default());
    (0..11).for_each(|seq| log(&writer, seq));
    seen.drain(&mut ring);
    log(&writer, 11);
    ring.release();
    log(&writer, 12);
    seen.drain(&mut ring);
    assert_eq!(sequence(&seen), [0, 1, 2, 3, 4, 5, 6, 7, 12]);
    let trailing = Loss { count: 3, seq: 8, from: 1007, until: 1010 };
    assert_eq!(seen.losses, [trailing, Loss { count: 1, seq: 11, from: 1010, until: 1012 }]);
}

#[test]
fn a_dead_reader_costs_one_wait() {
    static PAUSES: AtomicU32 = AtomicU32::new(0);
    extern "C" fn pause() -> u32 {
        PAUSES.fetch_add(1, Relaxed);
        100
    }
    let config = config(&[], Policy::Wait { limit_us: 1000 }, 2, 128);
    let (mut pool, reader) = create(&with(config, |it| it.pause = Some(pause)));
    let writer = pool.writer(Owner::cpu(0, 0)).unwrap();
    let (mut ring, mut seen) = (reader.resume(0).unwrap(), Seen::default());
    (0..100).for_each(|seq| log(&writer, seq));
    assert_eq!(PAUSES.load(Relaxed), 10);

    seen.drain(&mut ring);
    ring.release();
    (100..200).for_each(|seq| log(&writer, seq));
    assert_eq!(PAUSES.load(Relaxed), 20, "a reader that has come back is waited for again");
}

#[test]
fn take_whole_leaves_the_open_chunk() {
    let (mut pool, reader) = create(&config(&[], Policy::Overwrite, 4, 128));
    let writer = pool.writer(Owner::cpu(0, 0)).unwrap();
    let (mut ring, mut seen) = (reader.oldest(0).unwrap(), Seen::default());
    (0..6).for_each(|seq| log(&writer, seq));
    while seen.read(&mut ring, Take::Whole) {}
    assert_eq!((seen.total, ring.is_caught_up()), (4, false));
}

#[test]
fn an_event_takes_eight_bytes_beyond_its_fields() {
    let bytes = Geometry::MAX_CHUNK_BYTES;
    let (mut pool, reader) = create(&config(&[], Policy::Discard, 2, bytes));
    let writer = pool.writer(Owner::cpu(0, 0)).unwrap();
    (0..40_000).for_each(|time| writer.write(1, || time, [], []));
    assert_eq!(Seen::all(&reader, 0).events.len() as u32, 2 * ((bytes - 60) / 8));
}

#[test]
fn the_largest_event_fits_and_larger_ones_are_counted() {
    let (mut pool, reader) = create(&config(&[], Policy::Discard, 2, Geometry::MAX_CHUNK_BYTES));
    let writer = pool.writer(Owner::cpu(0, 0)).unwrap();
    let data: Vec<u8> = (0..1 << 19).map(|i| (i % 251) as u8).collect();
    let largest = &data[1..hvtrace::MAX_PAYLOAD_BYTES - 3];
    for data in [largest, &data[..largest.len() + 1], &data] {
        writer.write(1, || 1000, [], [data]);
    }
    let seen = Seen::all(&reader, 0);
    assert_eq!((seen.events.len(), seen.lost()), (1, 2));
    assert!(seen.events[0].payload[4..] == *largest);
}

#[test]
fn a_racing_reader_sees_no_torn_event() {
    const EVENTS: u64 = 100_000;
    for policy in [Policy::Overwrite, Policy::Discard, Policy::Wait { limit_us: u32::MAX }] {
        let (mut pool, reader) = create(&config(&[], policy, 8, 4096));
        let writer = pool.writer(Owner::cpu(0, 0)).unwrap();
        let (mut ring, mut seen) = (reader.resume(0).unwrap(), Seen::default());
        let writing = std::thread::spawn(move || (0..EVENTS).for_each(|seq| log(&writer, seq)));
        while !writing.is_finished() {
            if !seen.read(&mut ring, Take::All) {
                std::thread::yield_now();
            }
            ring.release();
        }
        seen.drain(&mut ring);
        assert_eq!(seen.total, EVENTS);
        assert!(seen.lost() == 0 || !matches!(policy, Policy::Wait { .. }));
        for Event { seq, time, payload, .. } in seen.events {
            assert_eq!(payload, (!seq << 32 | seq).to_le_bytes());
            assert_eq!(time, 1000 + seq);
        }
    }
}
