//! Pools that were scribbled over, cut short, or left in a memory dump.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hvtrace::{
    Error, Header, Owner, Piece, Policy, Pool, PoolReader, Region, RingReader, Settings, Take,
};
use proptest::prelude::*;

use crate::rings::policies;
use crate::support::{Seen, config, memory, seeded, with};

const SCHEMA: &[&str] = &["group 0 g\nevent 1 e g\nfield n u32"];
const GUARD: u32 = 0xfeed_f00d;
const GUARD_WORDS: usize = 64;

/// Reads to the end, and returns the number of events.
fn drain(ring: &mut RingReader<'_>) -> usize {
    let (mut buffer, mut events) = ([0; Piece::HEADER_BYTES + 128], 0);
    for _ in 0..100 {
        let Some(piece) = ring.read(Take::All, &mut buffer) else { return events };
        let mut items = piece.items();
        assert!(items.by_ref().count() >= piece.events as usize && items.remaining_bytes() == 0);
        events += piece.events as usize;
    }
    panic!("a ring that nobody writes must come to an end");
}

/// Values near the edges of what the pool's words can validly hold, and any others.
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

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn scribbling_moves_neither_side_out_of_bounds(
        policy in policies(),
        shared in any::<bool>(),
        rounds in proptest::collection::vec(
            (proptest::collection::vec((any::<usize>(), nasty_words()), 0..40), 0..12usize),
            1..20,
        ),
    ) {
        let private = with(config(SCHEMA, policy, 3, 128), |it| it.mailbox = true);
        let config = if shared { with(private, |it| it.switches = None) } else { private };
        let layout = config.layout().unwrap();
        let all = memory(layout.bytes() + 2 * 4 * GUARD_WORDS);
        all.iter().for_each(|word| word.store(GUARD, Relaxed));
        let inner = &all[GUARD_WORDS..all.len() - GUARD_WORDS];
        let mut pool = Pool::create(Region::new(inner), &config).unwrap();
        let writer = pool.writer(Owner::cpu(0, 0)).unwrap();
        let reader = PoolReader::open(Region::new(inner)).unwrap();
        let mut ring = reader.resume(0).unwrap();

        // Most of a shared pool is its switches; the first of them are enough.
        let targets = &inner[..inner.len().min(layout.control_pages().start / 4 + 16)];
        for (scribbles, events) in rounds {
            for (at, value) in scribbles {
                targets[at % targets.len()].store(value, Relaxed);
            }
            (0..events).for_each(|i| writer.write(1, || 7, [1], [&[0xab; 44][..i * 4]]));
            pool.poll_mailbox(7);
            pool.set_mask(1, 7);
            prop_assert!(pool.switches().is_on(1) || pool.switches().settings().off[0] & 2 != 0);

            drain(&mut ring);
            drain(&mut reader.oldest(0).unwrap());
            drain(&mut reader.resume(0).unwrap());
            ring.release();
            prop_assert!(reader.changes().filter_map(|number| reader.change(number)).count() < 32);
            reader.request(&Settings::new(1), 7).unwrap();
            let _ = (reader.schema(&mut [0; 64]), reader.owner(0), PoolReader::open(Region::new(inner)));
        }
        let mut guards = all[..GUARD_WORDS].iter().chain(&all[all.len() - GUARD_WORDS..]);
        prop_assert!(guards.all(|word| word.load(Relaxed) == GUARD));

        // The writer trusted nothing that it read back, so its next lap is sound.
        if policy == Policy::Overwrite {
            (0..15).for_each(|_| writer.write(1, || 7, [0; 15], []));
            prop_assert_eq!(drain(&mut reader.oldest(0).unwrap()), 3);
        }
    }

    #[test]
    fn stored_pieces_of_any_bytes_are_safe(words in proptest::collection::vec(nasty_words(), 22..80)) {
        let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        bytes[..4].copy_from_slice(&(words.len() as u32 * 4).to_le_bytes());
        let (piece, _) = Piece::parse(&bytes).unwrap();
        prop_assert!(piece.items().count() <= words.len() / 2);
        prop_assert!(Piece::parse(&bytes[..bytes.len() - 1]).is_none());
    }

    #[test]
    fn a_forged_header_is_refused_or_safe(at in 4..20usize, value in nasty_words()) {
        let (mut dump, _) = dump();
        dump[at * 4..][..4].copy_from_slice(&value.to_le_bytes());
        let crc = crc32fast::hash(&dump[16..Header::BYTES]);
        dump[12..16].copy_from_slice(&crc.to_le_bytes());
        match PoolReader::open(Region::from_bytes(&dump)) {
            Ok(reader) => {
                let mut buffer = vec![0; reader.piece_bytes()];
                let mut ring = reader.oldest(reader.header().geometry.rings - 1).unwrap();
                prop_assert!((0..100).any(|_| ring.read(Take::All, &mut buffer).is_none()));
            }
            Err(error) => prop_assert!(matches!(error, Error::Invalid { .. }), "{error}"),
        }
    }
}

/// Three chunks of five, five and two events, and where they start.
fn dump() -> (Vec<u8>, usize) {
    let config = config(SCHEMA, Policy::Overwrite, 3, 128);
    let words = memory(config.layout().unwrap().bytes());
    let mut pool = Pool::create(Region::new(words), &config).unwrap();
    let writer = pool.writer(Owner::cpu(2, 1)).unwrap();
    (0..12).for_each(|n| writer.write(1, || 0x5_0000_0000 + u64::from(n), [n], []));
    let bytes = words.iter().flat_map(|word: &AtomicU32| word.load(Relaxed).to_ne_bytes());
    (bytes.collect(), pool.layout().ring_bytes(0).start)
}

/// The numbers here come from `docs/reference/format-pool.md`.
#[test]
fn the_bytes_are_as_documented() {
    let (dump, chunks) = dump();
    let words = |at: usize, count: usize| -> Vec<u32> {
        dump[at..][..count * 4].as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
    };
    let schema = b"group 0 g\nevent 1 e g\nfield n u32\n";
    assert_eq!(
        (&dump[..8], &dump[80..87], &dump[96..101]),
        (&b"HVTRPOOL"[..], &b"custom\0"[..], &b"test\0"[..])
    );
    assert_eq!(words(8, 2), [1, crc32fast::hash(&dump[16..192])]);
    assert_eq!(words(16, 12), [1, 3, 128, 64, 34, 2, 0, 2, 0, 0, 0, 0]);
    assert_eq!(words(64, 4), [crc32fast::hash(schema), 0, 100, 0]);
    assert_eq!(&dump[256..290], schema);
    assert_eq!(words(384, 4), [3, 0, 0x101, 2], "descriptor");
    assert_eq!(words(512, 6), [1, 100, 0, !0, !0, 0], "history");
    assert_eq!((chunks, dump.len()), (1216, 1792));
    let third =
        [21 << 16 | 2, 3, 0x101, 2, 0, 0, 0, 0, 7 << 12, 10, 5, 10, 0, 0, 0, 3 << 12 | 1, 10, 10];
    assert_eq!(words(chunks + 256, 18), third);
}

#[test]
fn a_pool_is_found_at_any_offset_of_a_dump() {
    let (pool, _) = dump();
    let dump = [b"a stray HVTRPOOL!", &pool[..100], &pool, b"HVTRPOOL"].concat();
    let found: Vec<_> = Header::find(&dump).map(|(at, _)| at).collect();
    assert_eq!(found, [117]);
    let reader = PoolReader::open(Region::from_bytes(&dump[117..])).unwrap();
    assert_eq!(Seen::all(&reader, 0).events.len(), 12);
    assert_eq!(reader.schema(&mut [0; 64]).unwrap().trim_end(), SCHEMA[0]);
}

#[test]
fn a_cut_dump_gives_every_whole_event() {
    let (dump, chunks) = dump();
    let ends = (0..12).map(|n| chunks + n / 5 * 128 + 60 + (n % 5 + 1) * 12);
    for cut in 0..dump.len() {
        match PoolReader::open(Region::from_bytes(&dump[..cut])) {
            Ok(reader) => {
                let whole = ends.clone().filter(|&end| end <= cut).count();
                assert_eq!(drain(&mut reader.oldest(0).unwrap()), whole, "cut at {cut}");
                assert_eq!(reader.missing_bytes() > 0, cut < chunks + 3 * 128);
            }
            Err(_) => assert!(cut < Header::BYTES),
        }
    }
}

#[test]
fn a_flipped_bit_in_the_header_or_schema_is_noticed() {
    let (mut dump, _) = dump();
    for bit in (0..Header::BYTES * 8).chain(256 * 8..290 * 8) {
        dump[bit / 8] ^= 1 << (bit % 8);
        let reader = PoolReader::open(Region::from_bytes(&dump));
        assert!(reader.and_then(|reader| reader.schema(&mut [0; 64]).map(drop)).is_err(), "{bit}");
        dump[bit / 8] ^= 1 << (bit % 8);
    }
}

#[test]
fn a_bad_record_costs_the_rest_of_its_chunk() {
    let (mut dump, chunks) = dump();
    dump[chunks + 60 + 2 * 12..][..4].fill(0xff);
    let reader = PoolReader::open(Region::from_bytes(&dump)).unwrap();
    let (mut ring, mut buffer) = (reader.oldest(0).unwrap(), [0; 256]);
    let summary = |piece: Piece| (piece.events, piece.lost, piece.damaged);
    let pieces = std::iter::from_fn(|| ring.read(Take::All, &mut buffer).map(summary));
    assert_eq!(pieces.collect::<Vec<_>>(), [(2, 0, true), (5, 3, false), (2, 0, false)]);
    assert_eq!((ring.damaged_chunks(), ring.next_seq()), (1, 12));
}
