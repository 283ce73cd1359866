//! Reading all that the pools in a file still hold.

use std::ops::Range;

use hvtrace::{Layout, Owner, PoolReader, Region, Take};
use hvtrace_model::Trace;

use super::rings::{self, RingCopy};
use super::scan::parse_offset;
use super::{Catalog, Found, find, gather_scattered, stream};
use crate::input::is_zero;
use crate::{BadOption, Input, OpenOptions, Result};

/// A pool is copied into memory. A larger one is read as if the file ended here.
const MOST_BYTES: u64 = 4 << 30;
const BLOCK_BYTES: usize = 1 << 20;

pub(super) fn open(input: &Input, options: &OpenOptions) -> Result<Trace> {
    let at = |offset| {
        let failed = |cause| input.invalid(format!("at offset {offset:#x}: {cause}"));
        Found::at(input, offset).map_err(failed)
    };
    let pools = match options.get("offset") {
        Some(text) => {
            let offset = parse_offset(text).ok_or_else(|| BadOption::Offset(text.into()))?;
            match at(offset) {
                Ok(pool) => vec![pool],
                Err(error) => return stream::file::open(input, offset).unwrap_or(Err(error)),
            }
        }
        None => find(input),
    };
    let Some(first) = pools.first() else {
        if let Some(stream) = stream::file::open(input, 0) {
            return stream;
        }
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

/// How many bytes of the pool's data pages are in the file.
fn present_bytes(input: &Input, found: &Found, layout: &Layout) -> usize {
    let in_file = (input.len() - found.offset).min(MOST_BYTES);
    in_file.min(layout.data_pages().end as u64) as usize
}

/// The rings that have, or have had, a writer. Most rings of a process never do.
fn used_rings(input: &Input, found: &Found, layout: &Layout) -> Vec<u32> {
    let mut front = Vec::new();
    input.read_into(found.offset, layout.ring_bytes(0).start, &mut front);
    let reader = PoolReader::open(Region::from_bytes(&front));
    let is_used = |&ring: &u32| {
        let is_owned = reader.as_ref().is_ok_and(|reader| reader.owner(ring) != Owner::None);
        let start = input.array_at::<32>(found.offset + layout.ring_bytes(ring).start as u64);
        start.is_some_and(|start| is_owned || start != [0; 32])
    };
    (0..found.header.geometry.rings).filter(is_used).collect()
}

/// The pool's data pages up to the last ring in use, and whether its producer wrote while they were
/// read. `None` if there is no room for them.
fn snapshot(input: &Input, found: &Found, layout: &Layout) -> Option<(Vec<u8>, bool)> {
    let rings = used_rings(input, found, layout);
    let front_end = layout.ring_bytes(0).start;
    let end = rings.last().map_or(front_end, |&last| layout.ring_bytes(last).end);
    let end = end.min(present_bytes(input, found, layout));
    let front = 0..front_end.min(end);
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
    for ring in rings {
        read(layout.ring_bytes(ring), &mut bytes);
    }
    // The rings' heads again, so that chunks reused during the copy are known to be gone.
    read(front.clone(), &mut bytes);
    let is_running = bytes[front] != before;
    Some((bytes, is_running))
}

fn add_pool(input: &Input, found: &Found, trace: &mut Trace) {
    let log = input.diagnostics();
    let offset = found.offset;
    let pool = format!("pool {:?} at offset {offset:#x}", found.header.provider);
    let Ok(layout) = found.header.layout() else { return };
    let gathered = gather_scattered(input, found).inspect(|_| {
        log.note("scattered_pool", || format!("{pool} was gathered from scattered pages"));
    });
    let present = gathered.as_ref().map_or_else(|| present_bytes(input, found, &layout), Vec::len);
    let copy = gathered.map(|bytes| (bytes, false)).or_else(|| snapshot(input, found, &layout));
    let Some((bytes, is_running)) = copy else {
        return log.damage("no_memory", offset, || format!("there is no memory for {pool}"));
    };
    let Ok(reader) = PoolReader::open(Region::from_bytes(&bytes)) else {
        return log.damage("bad_pool", offset, || format!("{pool} changed while it was read"));
    };
    let mut text = vec![0; found.header.schema_bytes as usize];
    let schema = reader.schema(&mut text);
    let catalog = Catalog::new(&found.header, schema.as_deref().unwrap_or(&found.schema));
    if let missing @ 1.. = layout.data_pages().end.saturating_sub(present) {
        log.truncated(offset, || format!("{pool} lacks its last {missing} bytes"));
    }
    if schema.is_err() {
        log.damage("bad_schema", offset, || {
            format!("the schema of {pool} is damaged, so names and fields may be wrong")
        });
    } else if let Some(problem) = catalog.problems.first() {
        log.note("bad_declaration", || format!("in {pool}, a line is ignored: {problem}"));
    }
    if is_running {
        log.note("pool_in_use", || format!("{pool} is in use; `hvtrace record` would lose less"));
    }

    let mut copies = Vec::new();
    for ring in 0..found.header.geometry.rings {
        let start = layout.ring_bytes(ring).start;
        if start >= present {
            break;
        }
        let (mut copy, damaged) = copy_ring(&reader, ring);
        // A writer that moved on during the copy leaves chunks that only look damaged.
        copy.ends_in_damage &= !is_running;
        if damaged > 0 && !is_running {
            log.damage("bad_chunk", offset + start as u64, || {
                format!("ring {ring} of {pool} has {damaged} damaged chunk(s); the rest was read")
            });
        }
        copies.push(copy);
    }
    rings::add_to_trace(&reader, catalog, copies, log, trace);
}

/// All that a ring holds, and the number of its damaged chunks.
fn copy_ring(pool: &PoolReader<'_>, ring: u32) -> (RingCopy, u64) {
    let mut copy = RingCopy::new(ring);
    let Some(mut reader) = pool.oldest(ring) else { return (copy, 0) };
    let mut buffer = vec![0; pool.piece_bytes()];
    // The damaged chunks whose events a later mark has counted.
    let mut counted = 0;
    while let Some(piece) = reader.read(Take::All, &mut buffer) {
        copy.push(&piece);
        if piece.events > 0 {
            counted = reader.damaged_chunks() - u64::from(piece.damaged);
        }
    }
    copy.ends_in_damage = reader.damaged_chunks() > counted;
    (copy, reader.damaged_chunks())
}
