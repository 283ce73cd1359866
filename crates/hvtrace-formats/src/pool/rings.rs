//! From all the pieces of a pool's rings to the tracks of a trace.

use std::collections::BTreeSet;
use std::sync::Arc;

use hvtrace::{Change, Item, Owner, Piece, PoolReader};
use hvtrace_model::{Batch, Cursor, Diagnostics, Mark, Place, Source, Ticks, Trace, Track};

use super::decode::Decoder;
use super::{Catalog, Masking, Unwrapper, describe_masks, name_thread, place_of};
use crate::ChunkDecoder;

const BATCH_BYTES: usize = 48 << 10;

/// The pieces of one ring.
pub(super) struct RingCopy {
    ring: u32,
    /// Each is a run of pieces.
    batches: Vec<Vec<u8>>,
    /// Each owner that it has had, in order.
    owners: Vec<Owner>,
    first_time: Ticks,
    last_time: Ticks,
    /// Damage follows the last piece, so no mark says how many events that cost.
    pub ends_in_damage: bool,
}

impl RingCopy {
    pub fn new(ring: u32) -> Self {
        Self {
            ring,
            batches: Vec::new(),
            owners: Vec::new(),
            first_time: Ticks::MAX,
            last_time: 0,
            ends_in_damage: false,
        }
    }

    pub fn push(&mut self, piece: &Piece<'_>) {
        if piece.owner != Owner::None && self.owners.last() != Some(&piece.owner) {
            self.owners.push(piece.owner);
        }
        self.first_time = self.first_time.min(piece.first_time);
        self.last_time = self.last_time.max(piece.last_time);
        match self.batches.last_mut() {
            Some(batch) if batch.len() < BATCH_BYTES => batch.extend(piece.as_bytes()),
            _ => self.batches.push(piece.as_bytes().to_vec()),
        }
    }

    fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        self.batches.iter().flat_map(|batch| {
            let parsed = std::iter::successors(Piece::parse(batch), |(_, rest)| Piece::parse(rest));
            parsed.map(|(piece, _)| piece)
        })
    }

    fn has_lost_its_start(&self) -> bool {
        let first = self.pieces().next().and_then(|piece| piece.items().next());
        matches!(first, Some(Item::Loss(_)))
    }

    /// The same with its times unwrapped, as if the clock had wrapped `periods` times before it.
    fn unwrapped(&self, clock: &mut Unwrapper, periods: u64) -> Self {
        let mut copy = Self { ends_in_damage: self.ends_in_damage, ..Self::new(self.ring) };
        clock.rewind(self.ring, periods);
        for piece in self.pieces() {
            match clock.correct(&piece) {
                Some(corrected) => copy.push(&corrected.piece()),
                None => copy.push(&piece),
            }
        }
        copy
    }
}

/// If the pool's clock wrapped, continues the times of its rings and changes past that.
fn unwrap_times(clock: &mut Unwrapper, rings: &mut [RingCopy], changes: &mut [Change]) {
    for piece in rings.iter().flat_map(RingCopy::pieces) {
        clock.correct(&piece);
    }
    let Some(period) = clock.period() else { return };
    let ends: Vec<_> = rings.iter().map(|ring| ring.unwrapped(clock, 0).last_time).collect();
    let end = ends.iter().copied().max().unwrap_or(0);
    for (ring, own_end) in rings.iter_mut().zip(ends) {
        // A ring that was overwritten is busy, so it ends when the others do.
        let behind = if ring.has_lost_its_start() { end - own_end } else { 0 };
        *ring = ring.unwrapped(clock, behind.saturating_add(period / 2) / period);
    }
    for index in 1..changes.len() {
        let before = changes[index - 1].time;
        let step = changes[index].time.wrapping_sub(before) % period;
        changes[index].time = before.saturating_add(step);
    }
}

/// Adds the pool as a source, with a track for each ring that was used.
pub(super) fn add_to_trace(
    pool: &PoolReader<'_>,
    catalog: Catalog,
    mut rings: Vec<RingCopy>,
    log: &Diagnostics,
    trace: &mut Trace,
) {
    let header = pool.header();
    let mut changes: Vec<_> = pool.changes().filter_map(|number| pool.change(number)).collect();
    let mut clock = Unwrapper::new(header);
    unwrap_times(&mut clock, &mut rings, &mut changes);
    if let Some(warning) = clock.warning(header) {
        log.note("clock_wrapped", || warning);
    }

    let start = rings.iter().map(|ring| ring.first_time).min().filter(|&time| time < Ticks::MAX);
    let start = start.unwrap_or(header.created);
    let end = rings.iter().map(|ring| ring.last_time).fold(start, Ticks::max);
    let marks = Masking::new(&catalog).follow(&changes, start);
    if changes.first().is_some_and(|change| change.number > 0 && change.time > start) {
        log.note("old_masks", || {
            format!("pool {:?} no longer holds its earliest mask changes", header.provider)
        });
    }

    let mut source = catalog.source;
    for &owner in rings.iter().flat_map(|ring| &ring.owners) {
        name_thread(&mut source, owner);
    }
    describe_masks(&mut source, &changes);
    let interpreters = crate::interpreters(&mut source, log);
    let described = Arc::new(source.clone());
    let source = trace.add_source(source, interpreters);

    let mut placed = Vec::new();
    for ring in rings {
        let owner = ring.owners.last().copied().unwrap_or_else(|| pool.owner(ring.ring));
        let place = place_of(ring.ring, owner);
        if !ring.batches.is_empty() || ring.ends_in_damage || matches!(place, Place::Cpu(_)) {
            placed.push((place, ring));
        }
    }
    // Marks get tracks of their own, so that the merge puts them among the events.
    let places: BTreeSet<_> = placed.iter().map(|(place, _)| *place).collect();
    for place in places.into_iter().filter(|_| !marks.is_empty()) {
        trace.add_track(Track::in_memory(source, place, |batch| {
            marks.iter().for_each(|&(time, masked)| batch.push_mark(time, Mark::Masked(masked)));
        }));
    }
    for (place, ring) in placed {
        trace.add_track(replay(source, place, ring, end, Arc::clone(&described)));
    }
    if let count @ 1.. = pool.ringless_lost() {
        let place = Place::Ring(header.geometry.rings);
        trace.add_track(Track::in_memory(source, place, |batch| {
            // The pool counts them without a time, so they may have been anywhere in the trace.
            batch.push_gap(start, end, Some(count));
        }));
    }
}

/// The track of a ring, in a trace that ends at `end`.
fn replay(
    source: usize,
    place: Place,
    ring: RingCopy,
    end: Ticks,
    described: Arc<Source>,
) -> Track {
    let lost_until = ring.ends_in_damage.then_some(end);
    let batches = Arc::<[_]>::from(ring.batches);
    Track::new(source, place, move || Replay {
        batches: Arc::clone(&batches),
        next: 0,
        decoder: Decoder::new(&described),
        lost_until,
    })
}

struct Replay {
    batches: Arc<[Vec<u8>]>,
    next: usize,
    decoder: Decoder,
    /// After the last batch, an unknown number of events are missing up to this time.
    lost_until: Option<Ticks>,
}

impl Cursor for Replay {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let Some(bytes) = self.batches.get(self.next) else {
            let Some(until) = self.lost_until.take() else { return false };
            batch.push_loss(None, until, None);
            return true;
        };
        self.next += 1;
        batch.bytes.clone_from(bytes);
        let decoded = self.decoder.decode(batch, 0..bytes.len());
        debug_assert!(decoded.is_ok(), "pieces are checked as they are copied");
        true
    }
}
