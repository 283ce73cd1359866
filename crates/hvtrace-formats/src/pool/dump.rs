//! Reading all that the pools in a file still hold.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use hvtrace::{Layout, Owner, PoolReader, Region, Take};
use hvtrace_model::{Batch, Cursor, Mark, Place, Source, Ticks, Trace, Track};

use super::decode::Decoder;
use super::scan::parse_offset;
use super::{Catalog, Found, Masking, describe_masks, find, name_thread, place_of};
use crate::input::is_zero;
use crate::{BadOption, ChunkDecoder, Input, OpenOptions, Result};

/// A pool is copied into memory. A larger one is read as if the file ended here.
const MOST_BYTES: u64 = 4 << 30;
const BATCH_BYTES: usize = 48 << 10;
const BLOCK_BYTES: usize = 1 << 20;

pub(super) fn open(input: &Input, options: &OpenOptions) -> Result<Trace> {
    let at = |offset| {
        let failed = |cause| input.invalid(format!("at offset {offset:#x}: {cause}"));
        Found::at(input, offset).map_err(failed)
    };
    let pools = match options.get("offset") {
        Some(text) => {
            let offset = parse_offset(text).ok_or_else(|| BadOption::Offset(text.into()))?;
            vec![at(offset)?]
        }
        None => find(input),
    };
    let Some(first) = pools.first() else {
        return Err(match at(0) {
            Err(error) if input.head().starts_with(&hvtrace::MAGIC) => error,
            _ => input.invalid("there is no pool in it"),
        });
    };
    let mut trace = input.new_trace(super::FORMAT.name);
    for pool in &pools {
        let Found { offset, header, .. } = pool;
        if header.clock == first.header.clock {
            add_pool(input, pool, &mut trace);
            continue;
        }
        input.diagnostics().note("pool_on_other_clock", || {
            let (name, file) = (header.provider, input.name());
            format!(
                "pool {name:?} has another clock and is left out; read it as {file}@{offset:#x}"
            )
        });
    }
    Ok(trace)
}

/// The pool's data pages, and whether its producer wrote while they were read. `None` if there is
/// no room for them.
fn snapshot(input: &Input, found: &Found, layout: &Layout) -> Option<(Vec<u8>, bool)> {
    let present = (input.len() - found.offset).min(MOST_BYTES) as usize;
    let end = layout.data_pages().end.min(present);
    let front = 0..layout.ring_bytes(0).start.min(end);
    Vec::<u8>::new().try_reserve_exact(end + front.len()).ok()?;
    let (mut bytes, mut block) = (vec![0; end], Vec::new());
    let mut read = |part: Range<usize>, bytes: &mut [u8]| {
        let blocks = bytes[part.start.min(end)..part.end.min(end)].chunks_mut(BLOCK_BYTES);
        for (at, place) in (found.offset + part.start as u64..).step_by(BLOCK_BYTES).zip(blocks) {
            input.read_into(at, place.len(), &mut block);
            // Zeros that are left untouched cost no memory.
            if !(is_zero(&block) && is_zero(place)) {
                place[..block.len()].copy_from_slice(&block);
            }
        }
    };
    read(front.clone(), &mut bytes);
    let before = bytes[front.clone()].to_vec();
    let owned = |ring| {
        let reader = PoolReader::open(Region::from_bytes(&before));
        reader.is_ok_and(|reader| reader.owner(ring) != Owner::None)
    };
    for ring in 0..found.header.geometry.rings {
        // Most rings of a process are never used, and cost no memory if they are not touched.
        let part = layout.ring_bytes(ring);
        let start = input.array_at::<32>(found.offset + part.start as u64);
        if start.is_some_and(|start| start != [0; 32] || owned(ring)) {
            read(part, &mut bytes);
        }
    }
    // The rings' heads again, so that chunks reused during the copy are known to be gone.
    read(front.clone(), &mut bytes);
    let is_running = bytes[front] != before;
    Some((bytes, is_running))
}

fn add_pool(input: &Input, found: &Found, trace: &mut Trace) {
    let (log, offset, name) = (input.diagnostics(), found.offset, found.header.provider);
    let pool = format!("pool {name:?} at offset {offset:#x}");
    let Ok(layout) = found.header.layout() else { return };
    let Some((bytes, is_running)) = snapshot(input, found, &layout) else {
        return log.damage("no_memory", offset, || format!("there is no memory for {pool}"));
    };
    let Ok(reader) = PoolReader::open(Region::from_bytes(&bytes)) else {
        return log.damage("bad_pool", offset, || format!("{pool} changed while it was read"));
    };
    let mut catalog = Catalog::new(&found.header, &found.schema);
    if let missing @ 1.. = reader.missing_bytes() {
        log.truncated(offset, || format!("{pool} lacks its last {missing} bytes"));
    }
    if !found.is_intact {
        log.damage("bad_schema", offset, || {
            format!("the schema of {pool} is damaged, so names and fields may be wrong")
        });
    } else if let Some(problem) = catalog.problems.first() {
        log.note("bad_declaration", || format!("in {pool}, a line is ignored: {problem}"));
    }
    if is_running {
        log.note("pool_in_use", || format!("{pool} is in use; `hvtrace record` would lose less"));
    }

    let rings = (0..found.header.geometry.rings).filter_map(|ring| {
        let start = layout.ring_bytes(ring).start;
        let copy = (start < bytes.len()).then(|| copy_ring(&reader, ring, &mut catalog.source))?;
        if copy.damaged > 0 && !is_running {
            let (count, place) = (copy.damaged, offset + start as u64);
            log.damage("bad_chunk", place, || {
                format!("ring {ring} of {pool} has {count} damaged chunk(s); the rest was read")
            });
        }
        (!copy.batches.is_empty() || matches!(copy.place, Place::Cpu(_))).then_some(copy)
    });
    let rings: Vec<_> = rings.collect();
    let start = rings.iter().map(|ring| ring.first_time).min().filter(|&time| time < Ticks::MAX);
    let start = start.unwrap_or(found.header.created);
    let changes: Vec<_> = reader.changes().filter_map(|number| reader.change(number)).collect();
    let marks = Masking::new(&catalog).follow(&changes, start);
    if changes.first().is_some_and(|change| change.number > 0 && change.time > start) {
        log.note("old_masks", || format!("{pool} no longer holds its earliest mask changes"));
    }

    let mut source = catalog.source;
    describe_masks(&mut source, &changes);
    let (interpreters, described) =
        (crate::interpreters(&mut source, log), Arc::new(source.clone()));
    let source = trace.add_source(source, interpreters);
    // Marks get tracks of their own, so that the merge puts them among the events.
    let places: BTreeSet<_> = rings.iter().map(|ring| ring.place).collect();
    for place in places.into_iter().filter(|_| !marks.is_empty()) {
        trace.add_track(Track::in_memory(source, place, |batch| {
            marks.iter().for_each(|&(time, masked)| batch.push_mark(time, Mark::Masked(masked)));
        }));
    }
    for RingCopy { place, batches, .. } in rings {
        let (batches, described) = (Arc::<[_]>::from(batches), Arc::clone(&described));
        trace.add_track(Track::new(source, place, move || Replay {
            batches: Arc::clone(&batches),
            next: 0,
            decoder: Decoder::new(&described),
        }));
    }
    if let count @ 1.. = reader.ringless_lost() {
        let place = Place::Ring(found.header.geometry.rings);
        trace.add_track(Track::in_memory(source, place, |it| {
            it.push_loss(None, start, Some(count))
        }));
    }
}

struct RingCopy {
    place: Place,
    /// Each is a run of pieces.
    batches: Vec<Vec<u8>>,
    first_time: Ticks,
    damaged: u64,
}

fn copy_ring(pool: &PoolReader<'_>, ring: u32, source: &mut Source) -> RingCopy {
    let (mut owner, mut buffer) = (pool.owner(ring), vec![0; pool.piece_bytes()]);
    let (mut batches, mut first_time) = (Vec::<Vec<u8>>::new(), Ticks::MAX);
    let mut reader = pool.oldest(ring);
    while let Some(piece) = reader.as_mut().and_then(|it| it.read(Take::All, &mut buffer)) {
        if piece.owner != owner || batches.is_empty() {
            name_thread(source, piece.owner);
            owner = if piece.owner == Owner::None { owner } else { piece.owner };
        }
        first_time = first_time.min(piece.first_time);
        match batches.last_mut() {
            Some(batch) if batch.len() < BATCH_BYTES => batch.extend(piece.as_bytes()),
            _ => batches.push(piece.as_bytes().to_vec()),
        }
    }
    let damaged = reader.map_or(0, |reader| reader.damaged_chunks());
    RingCopy { place: place_of(ring, owner), batches, first_time, damaged }
}

struct Replay {
    batches: Arc<[Vec<u8>]>,
    next: usize,
    decoder: Decoder,
}

impl Cursor for Replay {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let Some(bytes) = self.batches.get(self.next) else { return false };
        self.next += 1;
        batch.bytes.clone_from(bytes);
        let decoded = self.decoder.decode(batch, 0..bytes.len());
        debug_assert!(decoded.is_ok(), "pieces are checked as they are copied");
        true
    }
}
