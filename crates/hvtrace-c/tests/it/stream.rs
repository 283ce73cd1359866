//! The C tracer's stream, as the host's receiver reads it.

use std::collections::BTreeMap;

use hvtrace::{Item, Owner, Piece, PoolReader, Take};
use hvtrace_formats::pool::stream::{Arrival, Progress, Receiver};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::producer::{Control, Language, Producer, Shape, seeded};

const ROOMY: Shape = Shape {
    rings: 3,
    chunks: 0,
    chunk_bytes: 1024,
    page_bytes: 64,
    discards: false,
    control: Control::Locked,
    bytes: 250_000,
};
const SEND_ALL: &str = "send 100000 255";

#[derive(Clone, Debug, PartialEq, Eq)]
struct Event {
    owner: Owner,
    time: u64,
    id: u16,
    payload: Vec<u8>,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Seen {
    /// By ring and sequence number.
    events: BTreeMap<(u32, u64), Event>,
    /// Events read or lost, by ring.
    totals: [u64; 3],
}

impl Seen {
    fn add(&mut self, piece: &Piece<'_>) {
        let total = &mut self.totals[piece.ring as usize];
        assert_eq!(piece.first_seq(), *total);
        *total += u64::from(piece.events) + piece.lost;
        for item in piece.items() {
            if let Item::Event(record) = item {
                let payload = record.payload.to_vec();
                let event = Event { owner: piece.owner, time: record.time, id: record.id, payload };
                self.events.insert((piece.ring, record.seq), event);
            }
        }
    }

    fn in_pool(pool: &PoolReader<'_>) -> Self {
        let mut seen = Self::default();
        let mut buffer = vec![0; pool.piece_bytes()];
        for mut ring in (0..).map_while(|ring| pool.oldest(ring)) {
            while let Some(piece) = ring.read(Take::All, &mut buffer) {
                seen.add(&piece);
            }
        }
        seen
    }

    fn on_line(line: &[u8], block_bytes: usize) -> (Self, Receiver) {
        let mut seen = Self::default();
        let mut receiver = Receiver::default();
        line.chunks(block_bytes).for_each(|block| receiver.push(block));
        for arrival in receiver.take_arrivals() {
            if let Arrival::Piece(made) = arrival {
                seen.add(&made.piece());
            }
        }
        (seen, receiver)
    }

    fn is_part_of(&self, whole: &Self) -> bool {
        self.events.iter().all(|(key, event)| whole.events.get(key) == Some(event))
    }
}

fn scripts() -> impl Strategy<Value = Vec<String>> {
    let command = prop_oneof![
        4 => any::<u64>().prop_map(|n| format!("mixed {n}")),
        3 => (0..60).prop_map(|count| format!("flood {count}")),
        2 => (0..=700).prop_map(|bytes| format!("blob {bytes}")),
        1 => Just("interrupted 1".to_owned()),
        1 => Just("lost".to_owned()),
        2 => (0..3).prop_map(|ring| format!("ring {ring}")),
        3 => prop_oneof![0..100u64, 0..1u64 << 33].prop_map(|ticks| format!("wait {ticks}")),
        4 => (1..12, prop_oneof![Just(255), 0..40]).prop_map(|(calls, bytes)| format!("send {calls} {bytes}")),
    ];
    vec(command, 0..120)
}

/// Runs a script to the end of its stream.
fn run(producer: &Producer, shape: Shape, script: &[String]) -> (PoolReader<'static>, Vec<u8>) {
    let pool = producer.create(shape);
    script.iter().for_each(|command| producer.tell(command));
    producer.tell("close");
    producer.tell(SEND_ALL);
    (pool, producer.take_line())
}

#[test]
fn a_clean_line_carries_all_that_the_pool_holds() {
    let producer = Producer::start(Language::C);
    let outcome = seeded(60).run(&(scripts(), 1..500usize), |(script, block_bytes)| {
        let (pool, line) = run(&producer, ROOMY, &script);
        let (seen, receiver) = Seen::on_line(&line, block_bytes);
        prop_assert_eq!(seen, Seen::in_pool(&pool));
        prop_assert_eq!((receiver.progress(), receiver.missing_frames()), (Progress::Ended, 0));
        let received = receiver.pool().unwrap();
        prop_assert_eq!(received.header(), pool.header());
        prop_assert_eq!(received.ringless_lost(), pool.ringless_lost());
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn small_rings_and_noise_lose_only_what_is_counted() {
    let producer = Producer::start(Language::C);
    let faults = vec((any::<usize>(), 0..600usize, vec(any::<u8>(), 0..3)), 0..12);
    let outcome =
        seeded(80).run(&(scripts(), any::<bool>(), faults), |(script, discards, faults)| {
            let whole = Seen::in_pool(&run(&producer, ROOMY, &script).0);
            let (_, mut line) = run(&producer, Shape { chunks: 2, discards, ..ROOMY }, &script);
            // The last round, which has the description and the final counts, stays whole.
            let last_round = line.split_off(line.len() - 1600);
            for (at, dropped, inserted) in faults {
                // So does the first frame, or the host would take itself to have joined late.
                let at = 60 + at % (line.len() - 59);
                line.splice(at..line.len().min(at + dropped), inserted);
            }
            line.extend(last_round);

            let (seen, _) = Seen::on_line(&line, 4096);
            prop_assert_eq!(seen.totals, whole.totals);
            // An event that a full ring dropped is numbered before an inner one that it interrupted.
            if !script.iter().any(|command| command.starts_with("interrupted")) || !discards {
                prop_assert!(seen.is_part_of(&whole));
            }
            Ok(())
        });
    outcome.unwrap();
}

/// Lets time pass until the stream has repeated everything.
fn idle(producer: &Producer) {
    for _ in 0..30 {
        producer.tell("wait 2000000");
        producer.tell(SEND_ALL);
    }
}

#[test]
fn a_host_that_joins_late_learns_the_schema_the_mask_and_each_last_event() {
    let producer = Producer::start(Language::C);
    producer.create(ROOMY);
    for command in ["flood 50", "ring 2", "pair 9", "mask 5", "wait 1000000000", SEND_ALL] {
        producer.tell(command);
    }
    idle(&producer);
    producer.take_line();
    idle(&producer);

    let (seen, receiver) = Seen::on_line(&producer.take_line(), 64);
    assert!(receiver.catalog().unwrap().source.schema.named("blob").next().is_some());
    assert_eq!(receiver.pool().unwrap().settings().unwrap().mask, 5);
    assert_eq!(seen.totals, [50, 0, 1]);
    assert!(seen.events.keys().eq(&[(0, 49), (2, 0)]));
    assert!(seen.events.values().all(|event| event.time > 1_000_000_000), "they start the trace");
}

#[test]
fn a_restart_ends_the_stream() {
    let producer = Producer::start(Language::C);
    for count in ["flood 3", "flood 40"] {
        producer.create(ROOMY);
        producer.tell(count);
        producer.tell(SEND_ALL);
    }
    let line = producer.take_line();
    let (seen, receiver) = Seen::on_line(&line, 100);
    assert_eq!(seen.totals, [3, 0, 0]);
    let Progress::Restarted(at) = receiver.progress() else { panic!("{:?}", receiver.progress()) };
    assert_eq!(Seen::on_line(&line[at as usize..], 100).0.totals, [40, 0, 0]);
}

/// Checksums keep noise out, so this mends them after changing a frame's words.
#[test]
fn frames_with_any_contents_are_safe() {
    let producer = Producer::start(Language::C);
    let script =
        ["flood 30", "blob 700", "mask 7", SEND_ALL, "ring 1", "mixed 1"].map(String::from);
    let (_, line) = run(&producer, ROOMY, &script);
    let frames = line.split(|&byte| byte == 0).filter(|frame| !frame.is_empty());
    let frames: Vec<_> = frames.map(|frame| cobs::decode_vec(frame).unwrap()).collect();
    let words = prop_oneof![any::<u32>(), 0..70u32, Just(0x7000), Just(u32::MAX)];
    let edits = vec((0..frames.len(), prop_oneof![0..12usize, 0..62usize], words), 1..12);
    let outcome = seeded(500).run(&edits, |edits| {
        let mut frames = frames.clone();
        for (frame, word, value) in edits {
            let (words, _) = frames[frame].as_chunks_mut::<4>();
            let (checksum, checked) = words.split_last_mut().unwrap();
            checked[word % checked.len()] = value.to_le_bytes();
            *checksum = crc32fast::hash(checked.as_flattened()).to_le_bytes();
        }
        let line = frames.iter().flat_map(|frame| cobs::encode_vec(frame).into_iter().chain([0]));
        let input = hvtrace_formats::Input::from_bytes("line", line.collect::<Vec<_>>());
        if let Ok(trace) = hvtrace_formats::open_input(&input, &Default::default()) {
            for mut cursor in trace.tracks().iter().map(|track| track.cursor()) {
                prop_assert!((0..10).any(|_| !cursor.next_batch(&mut Default::default())));
            }
        }
        Ok(())
    });
    outcome.unwrap();
}
