//! The public eventlib's shared memory and records. Neither says what its events are.

use std::collections::BTreeSet;
use std::ops::Range;

use hvtrace_model::{DECLARED, EventType, Field, Kind, Location, Place, Source, Trace, Track};

use crate::{Input, OpenOptions, Result, Spool};

pub const MAGIC: [u8; 4] = *b"ELWR";
const REGION_HEADER: u64 = 24;
const RING_HEADER: u64 = 40;
const ENTRY_HEADER: usize = 32;
const RECORD_HEADER: u64 = 16;
const VERSION: u64 = 0x1_0020;
/// The top half of a size word that stands for unused bytes.
const GAP: u64 = 0xffff_cafe;
/// Positions have 24 bits.
const RING_LIMIT: u64 = 1 << 24;
/// The public library allows six.
const MOST_RINGS: u64 = 64;
/// Further types are shown as unknown.
const MOST_TYPES: usize = 4096;

fn little<const N: usize>(bytes: &[u8], at: usize) -> u64 {
    crate::numbers::number(&bytes[at..at + N], false)
}

fn with_tracks(mut trace: Trace, types: &BTreeSet<u32>, tracks: Vec<Track>) -> Trace {
    let mut source = Source::new("eventlib", DECLARED);
    for &id in types.iter().take(MOST_TYPES) {
        let payload = Field::new("payload", Location::Tail { offset: 0 }, Kind::Bytes);
        source.schema.add(EventType::new(id, &format!("type_{id}"), "unknown", vec![payload]));
    }
    let interpreters = crate::interpreters(&mut source, &trace.diagnostics);
    trace.add_source(source, interpreters);
    tracks.into_iter().for_each(|track| trace.add_track(track));
    trace
}

fn note_type(types: &mut BTreeSet<u32>, id: u64) -> u32 {
    let id = (id as u32).min(EventType::ID_LIMIT - 1);
    if types.len() < MOST_TYPES {
        types.insert(id);
    }
    id
}

pub fn open_buffer(input: &Input, _: &OpenOptions) -> Result<Trace> {
    let (trace, log) = (input.new_trace(super::BUFFER.name), input.diagnostics());
    let header =
        input.array_at::<{ REGION_HEADER as usize }>(0).filter(|it| it.starts_with(&MAGIC));
    let header =
        header.ok_or_else(|| input.invalid("it does not start with a whole `ELWR` header"))?;
    let [rings, start, size] = [4, 8, 12].map(|at| little::<4>(&header, at));
    if !(1..=MOST_RINGS).contains(&rings) || start < REGION_HEADER || size / rings < RING_HEADER {
        return Err(input
            .invalid(format!("its header is damaged: {rings} rings in {size} bytes at {start}")));
    }
    let (ring_bytes, mut types, mut tracks) = ((size / rings) & !7, BTreeSet::new(), Vec::new());
    for ring in 0..rings {
        let (at, mut data) = (start + ring * ring_bytes, Vec::new());
        let damage = |cause: &str| {
            log.damage("bad_ring", at, || format!("ring {ring}, at offset {at}: {cause}"))
        };
        let cut = || {
            log.truncated(at, || {
                format!("the file ends inside ring {ring}, which starts at offset {at}")
            })
        };
        let Some(header) = input.array_at::<{ RING_HEADER as usize }>(at) else {
            cut();
            break;
        };
        let (version, position, length) =
            (little::<8>(&header, 8), little::<8>(&header, 16), little::<4>(&header, 32));
        let (reserve, valid) = ((position >> 24) % RING_LIMIT, position % RING_LIMIT);
        if version != VERSION {
            damage(&format!("its version is {version:#x}, not {VERSION:#x}"));
            continue;
        } else if length >= RING_LIMIT
            || length > ring_bytes - RING_HEADER
            || reserve.max(valid) > length
        {
            damage("its length or position is out of range");
            continue;
        }
        let present = length.min(input.len() - at - RING_HEADER);
        input.read_into(at + RING_HEADER, present as usize, &mut data);
        if present < length {
            cut();
        }
        let mut entries = Vec::new();
        if let Err(end) = walk(&data, [valid, reserve, length].map(|it| it as usize), &mut entries)
            && present == length
        {
            damage(&format!(
                "the entry that ends at byte {end} is damaged; it and older ones are lost"
            ));
        }
        tracks.push(Track::in_memory(0, Place::Ring(ring as u32), |batch| {
            let mut next = 1;
            for Stored { time, seq, id, payload } in entries.into_iter().rev() {
                if seq > next {
                    batch.push_loss(None, time, Some(seq - next));
                }
                next = seq.saturating_add(1);
                batch.set_seq(seq);
                batch.push_copy(time, note_type(&mut types, id), &data[payload]);
            }
        }));
    }
    Ok(with_tracks(trace, &types, tracks))
}

struct Stored {
    time: u64,
    seq: u64,
    id: u64,
    payload: Range<usize>,
}

/// Finds a ring's entries, newest first. Each has its header last. An error is where damage ends.
fn walk(
    data: &[u8],
    [valid, reserve, length]: [usize; 3],
    found: &mut Vec<Stored>,
) -> Result<(), usize> {
    // A writer that was caught wrapping has moved `reserve` but not yet `valid`.
    let (mut end, mut has_wrapped) = (valid, valid > reserve);
    loop {
        if end == 0 && !has_wrapped {
            (end, has_wrapped) = (length, true);
        }
        if has_wrapped && end < reserve + 8 {
            return Ok(());
        }
        let word = little::<8>(data.get(end.checked_sub(8).ok_or(end)?..end).ok_or(end)?, 0);
        let is_gap = word >> 32 == GAP;
        let size =
            usize::try_from(if is_gap { word & 0xffff_ffff } else { word }).map_err(|_| end)?;
        if word == 0 {
            return Ok(());
        }
        let start = end
            .checked_sub(size)
            .filter(|_| size >= if is_gap { 8 } else { ENTRY_HEADER })
            .ok_or(end)?;
        if has_wrapped && start < reserve {
            return Ok(());
        }
        if !is_gap {
            let header = &data[end - ENTRY_HEADER..end];
            // A long payload is cut, but its length is not.
            let stored = (little::<4>(header, 16) as usize).min(size - ENTRY_HEADER);
            let (time, seq, id) =
                (little::<8>(header, 0), little::<8>(header, 8), little::<4>(header, 20));
            if seq == 0 || found.last().is_some_and(|newer| newer.seq <= seq) {
                return Err(end);
            }
            found.push(Stored { time, seq, id, payload: start..start + stored });
        }
        end = start;
    }
}

pub fn open_records(input: &Input, _: &OpenOptions) -> Result<Trace> {
    /// Records come newest first. Reversing them, this many bytes at a time, keeps equal times in order.
    const REVERSED_BYTES: usize = 4 << 20;
    let (trace, log) = (input.new_trace(super::RECORDS.name), input.diagnostics());
    let (mut spool, mut types, mut at) = (Spool::new(), BTreeSet::new(), 0);
    while at < input.len() {
        let (mut bytes, mut records, mut next) = (Vec::new(), Vec::new(), 0);
        input.read_into(at, (input.len() - at).min(REVERSED_BYTES as u64) as usize, &mut bytes);
        while let Some(header) = bytes.get(next..next + RECORD_HEADER as usize) {
            let start = next + RECORD_HEADER as usize;
            let Some(payload) = bytes[start..].get(..little::<4>(header, 0) as usize) else {
                break;
            };
            records.push((
                little::<8>(header, 8),
                note_type(&mut types, little::<4>(header, 4)),
                payload,
            ));
            next = start + payload.len();
        }
        if records.is_empty() {
            let cause = format!("the record at offset {at} is cut short, or is over 4 MiB");
            if at == 0 {
                return Err(input.invalid(cause));
            }
            log.truncated(at, || cause);
            break;
        }
        for (time, id, payload) in records.into_iter().rev() {
            spool.push(0, Place::Ring(0), time, id, None, payload);
        }
        at += next as u64;
    }
    Ok(with_tracks(trace, &types, spool.finish(input)?))
}
