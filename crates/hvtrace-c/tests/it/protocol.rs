//! One protocol, two writers.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hvtrace::{Item, PoolReader, RingReader, Settings, Take};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::producer::{Control, Language, Producer, SENTENCE, Shape, seeded, shapes};

#[derive(Clone, Debug)]
enum Step {
    Tell(String),
    /// Chooses a ring, modulo their number.
    Ring(u32),
    /// The consumer reads this many pieces of each ring, and releases them.
    Consume(usize),
    /// A reader asks for this mask, with this event switched off.
    Request(u64, u16),
}

fn masks() -> impl Strategy<Value = u64> {
    prop_oneof![3 => Just(u64::MAX), 1 => any::<u64>()]
}

fn commands() -> impl Strategy<Value = String> {
    let calls = ["start", "stop", "start", "flush", "poll", "poll", "lost"];
    prop_oneof![
        8 => any::<u32>().prop_map(|n| format!("pair {n}")),
        4 => any::<u64>().prop_map(|n| format!("mixed {n}")),
        4 => (0..=SENTENCE.len(), 0..30).prop_map(|(start, bytes)| {
            format!("text {} {bytes}", SENTENCE.floor_char_boundary(start))
        }),
        2 => (0..40).prop_map(|count| format!("flood {count}")),
        2 => any::<u32>().prop_map(|n| format!("interrupted {n}")),
        3 => (0..4, 0..4).prop_map(|(pid, tid)| format!("of {pid} {tid}")),
        4 => prop_oneof![0..100u64, 0..1u64 << 33].prop_map(|ticks| format!("wait {ticks}")),
        1 => masks().prop_map(|mask| format!("mask {mask}")),
        1 => (1..=3, 0..3).prop_map(|(id, on)| format!("switch {id} {on}")),
        1 => (0..=8, any::<u64>()).prop_map(|(count, bits)| format!("tasks {count} {bits}")),
        3 => proptest::sample::select(calls.to_vec()).prop_map(String::from),
    ]
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        30 => commands().prop_map(Step::Tell),
        3 => (0..3u32).prop_map(Step::Ring),
        1 => (1..4usize).prop_map(Step::Consume),
        1 => (masks(), 1..8u16).prop_map(|(mask, id)| Step::Request(mask, id)),
    ]
}

fn consumers(pool: &PoolReader<'static>) -> Vec<RingReader<'static>> {
    (0..pool.header().geometry.rings).map(|ring| pool.resume(ring).unwrap()).collect()
}

/// Runs a script, and returns the pool's words.
fn run(producer: &Producer, shape: Shape, script: &[Step]) -> Vec<u32> {
    let pool = producer.create(shape);
    let mut rings = consumers(&pool);
    let mut buffer = vec![0; pool.piece_bytes()];
    for step in script {
        match *step {
            Step::Tell(ref command) => producer.tell(command),
            Step::Ring(ring) => producer.tell(&format!("ring {}", ring % shape.rings)),
            Step::Consume(pieces) => {
                producer.sync();
                for ring in &mut rings {
                    for _ in 0..pieces {
                        ring.read(Take::All, &mut buffer);
                    }
                    ring.release();
                }
            }
            Step::Request(mask, id) => {
                producer.sync();
                let mut settings = Settings::new(mask);
                settings.switch(id.min(4), id > 3);
                assert_eq!(pool.request(&settings, 7).is_ok(), shape.control != Control::Locked);
            }
        }
    }
    producer.tell("close");
    producer.sync();
    assert!(producer.stayed_in(&pool, shape));
    producer.words(&pool).iter().map(|word| word.load(Relaxed)).collect()
}

#[test]
fn the_same_script_gives_the_same_pool() {
    let in_c = Producer::start(Language::C);
    let in_rust = Producer::start(Language::Rust);
    let outcome = seeded(200).run(&(shapes(), vec(steps(), 0..200)), |(shape, script)| {
        let of_c = run(&in_c, shape, &script);
        let of_rust = run(&in_rust, shape, &script);
        prop_assert_eq!(of_c.len(), of_rust.len());
        for (at, (c, rust)) in of_c.iter().zip(&of_rust).enumerate() {
            prop_assert_eq!(c, rust, "at byte {}", at * 4);
        }
        Ok(())
    });
    outcome.unwrap();
}

/// Reads all that a ring holds now, and checks that each event is the pair that `flood` numbered.
/// Returns how many events were read.
fn read_flood(ring: &mut RingReader<'_>, buffer: &mut [u8]) -> u64 {
    let mut events = 0;
    let mut next = ring.next_seq();
    while let Some(piece) = ring.read(Take::All, buffer) {
        for item in piece.items() {
            match item {
                Item::Event(event) => {
                    let n = next as u32;
                    assert_eq!((event.seq, event.time), (next, 100 + next));
                    assert_eq!(event.payload, [n.to_le_bytes(), (!n).to_le_bytes()].as_flattened());
                    next += 1;
                    events += 1;
                }
                Item::Loss(loss) => next += loss.count,
            }
        }
        ring.release();
    }
    events
}

#[test]
fn a_reader_in_another_process_reads_or_counts_every_event() {
    const EVENTS: u64 = 400_000;
    for language in [Language::C, Language::Rust] {
        let producer = Producer::start(language);
        for discards in [false, true] {
            let pool = producer.create(Shape {
                rings: 1,
                chunks: 7,
                chunk_bytes: 512,
                page_bytes: 64,
                discards,
                control: Control::Locked,
                bytes: 8192,
            });
            let mut ring = pool.resume(0).unwrap();
            let mut buffer = vec![0; pool.piece_bytes()];
            producer.tell(&format!("flood {EVENTS}"));
            producer.tell("close");
            let started = Instant::now();
            let mut read = 0;
            while !pool.is_closed() {
                assert!(started.elapsed() < Duration::from_secs(120), "the producer has died");
                read += read_flood(&mut ring, &mut buffer);
            }
            read += read_flood(&mut ring, &mut buffer);
            assert_eq!((ring.next_seq(), ring.damaged_chunks()), (EVENTS, 0), "{language:?}");
            assert!(read >= 6 * 28, "it holds six full chunks at the end");
        }
    }
}

/// Values near the edges of what a pool's words can validly hold, and any others.
fn nasty_words() -> impl Strategy<Value = u32> {
    prop_oneof![
        any::<u32>(),
        0..12u32,
        (0..40u32).prop_map(|words| words << 16),
        (0..40u32, 0..2u32).prop_map(|(words, id)| words << 12 | id),
        (0..8u32).prop_map(|below| u32::MAX - below),
        (0..8u32).prop_map(|below| (1 << 31) - below),
    ]
}

fn scribbling_does_no_harm(language: Language) {
    let producer = Producer::start(language);
    let round = (vec((any::<usize>(), nasty_words()), 0..200), vec(commands(), 0..20));
    let outcome = seeded(100).run(&(shapes(), vec(round, 1..8)), |(shape, rounds)| {
        let shape = Shape { page_bytes: 64, chunks: shape.chunks.max(2), ..shape };
        let pool = producer.create(shape);
        let words = producer.words(&pool);
        for (scribbles, commands) in rounds {
            for (at, value) in scribbles {
                words[at % words.len()].store(value, Relaxed);
            }
            for command in commands {
                producer.tell(&command);
            }
            if let Language::C = language {
                producer.tell("send 30 255");
            }
            producer.sync();
        }
        prop_assert!(producer.stayed_in(&pool, shape));

        // The writer trusted nothing that it read back, so its next lap is sound.
        if !shape.discards && shape.control == Control::Locked {
            for command in ["mask 1", "switch 1 1", "flood 1000"] {
                producer.tell(command);
            }
            producer.sync();
            let mut ring = pool.oldest(0).unwrap();
            let mut buffer = vec![0; pool.piece_bytes()];
            let mut last = None;
            while let Some(piece) = ring.read(Take::All, &mut buffer) {
                for item in piece.items() {
                    if let Item::Event(event) = item {
                        last = Some(event.payload[..4].to_vec());
                    }
                }
            }
            prop_assert_eq!(last, Some(999u32.to_le_bytes().to_vec()));
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn scribbling_does_no_harm_to_the_c_writer() {
    scribbling_does_no_harm(Language::C);
}

#[test]
fn scribbling_does_no_harm_to_the_rust_writer() {
    scribbling_does_no_harm(Language::Rust);
}
