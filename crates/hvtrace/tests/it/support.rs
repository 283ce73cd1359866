//! Small pools, and a reader that checks what every reader is promised.

#[cfg(not(loom))]
use std::sync::atomic::AtomicU32;

use hvtrace::{
    Config, Geometry, Item, Owner, Piece, Policy, Pool, PoolReader, Region, RingReader, Switches,
    Take,
};
#[cfg(loom)]
use loom::sync::atomic::AtomicU32;

pub const CREATED: u64 = 100;

/// One ring, private switches, and no padding to whole pages.
pub fn config<'t>(
    schema: &'t [&'t str],
    policy: Policy,
    chunks: u32,
    chunk_bytes: u32,
) -> Config<'static, 't> {
    extern "C" fn pause() -> u32 {
        std::thread::yield_now();
        1
    }
    let geometry = Geometry { rings: 1, chunks, chunk_bytes };
    let mut config = Config::new("test", schema, geometry, &|| CREATED);
    (config.policy, config.page_bytes) = (policy, 64);
    config.pause = Some(pause);
    config.private(Box::leak(Box::new(Switches::new())))
}

pub fn with<T>(mut value: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut value);
    value
}

/// A [`hvtrace::Loss`] that a test can spell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub count: u64,
    pub seq: u64,
    pub from: u64,
    pub until: u64,
}

pub fn memory(bytes: usize) -> &'static [AtomicU32] {
    (0..bytes / 4).map(|_| AtomicU32::new(0)).collect::<Vec<_>>().leak()
}

pub fn create(config: &Config<'static, '_>) -> (Pool<'static>, PoolReader<'static>) {
    let region = Region::new(memory(config.layout().unwrap().bytes()));
    (Pool::create_in_zeroed(region, config).unwrap(), PoolReader::open(region).unwrap())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub seq: u64,
    pub time: u64,
    pub id: u16,
    pub payload: Vec<u8>,
    pub owner: Owner,
}

/// What has been read from an undamaged ring.
#[derive(Debug, Default)]
pub struct Seen {
    pub events: Vec<Event>,
    pub losses: Vec<Loss>,
    /// Events read or lost.
    pub total: u64,
    buffer: Vec<u8>,
}

impl Seen {
    pub fn all(reader: &PoolReader<'_>, ring: u32) -> Self {
        let mut seen = Self::default();
        seen.drain(&mut reader.oldest(ring).unwrap());
        seen
    }

    pub fn lost(&self) -> u64 {
        self.total - self.events.len() as u64
    }

    pub fn drain(&mut self, ring: &mut RingReader<'_>) {
        while self.read(ring, Take::All) {}
    }

    /// Reads one piece, by way of its stored form.
    pub fn read(&mut self, ring: &mut RingReader<'_>, take: Take) -> bool {
        if self.buffer.is_empty() {
            self.buffer = vec![0; Piece::HEADER_BYTES + Geometry::MAX_CHUNK_BYTES as usize];
        }
        let Some(piece) = ring.read(take, &mut self.buffer) else { return false };
        let (piece, rest) = Piece::parse(piece.as_bytes()).unwrap();
        assert!(rest.is_empty() && !piece.damaged);
        assert_eq!(piece.first_seq(), self.total);
        let events_before = self.events.len();
        for item in piece.items() {
            match item {
                Item::Event(hvtrace::Record { time, seq, id, payload, .. }) => {
                    assert_eq!(seq, self.total);
                    assert!((piece.first_time..=piece.last_time).contains(&time));
                    let (payload, owner) = (payload.to_vec(), piece.owner);
                    self.events.push(Event { seq, time, id, payload, owner });
                    self.total += 1;
                }
                Item::Loss(loss) => {
                    assert!(loss.seq == self.total && loss.count > 0 && loss.from <= loss.until);
                    self.losses.push(Loss {
                        count: loss.count,
                        seq: loss.seq,
                        from: loss.from,
                        until: loss.until,
                    });
                    self.total += loss.count;
                }
            }
        }
        assert_eq!(piece.events as usize, self.events.len() - events_before);
        assert_eq!(piece.first_seq() + u64::from(piece.events) + piece.lost, self.total);
        assert_eq!((ring.next_seq(), ring.damaged_chunks()), (self.total, 0));
        true
    }
}

/// The same cases on every run.
#[cfg(not(loom))]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
