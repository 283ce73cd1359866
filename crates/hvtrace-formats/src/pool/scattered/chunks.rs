//! Finding the pages of the chunks. Each chunk starts with its owner and its number.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use hvtrace::schema::{Line, lines};
use hvtrace::{Header, Layout};

use super::pages::{Colours, PAGE_BYTES, Pages};
use super::{CHUNK_HEADER_BYTES, Ring, extent_in_one_run};
use crate::input::is_zero;
use crate::pool::records::{MARK, MARK_BYTES, long_at, mark_at, record_bytes, record_id, word_at};
use crate::pool::scan::SCHEMA_OFFSET;

/// Chunks start at multiples of this in their pool.
const CHUNK_ALIGNMENT: usize = 64;
/// Each other header in a dump costs a look at its schema and its chunks.
const MOST_OTHER_POOLS: usize = 64;
/// The most pages of others that may lie inside a chunk.
const LONGEST_GAP: usize = 4096;

/// Finds the pages of every chunk that the rings still hold.
pub(super) fn gather(pages: &mut Pages<'_>, header: &Header, layout: &Layout) {
    let rings: Vec<_> = Ring::all(&pages.image, header, layout).collect();
    let schema = &pages.image[SCHEMA_OFFSET..][..header.schema_bytes as usize];
    let ids = event_ids(&String::from_utf8_lossy(schema));
    find_starts(pages, header, &rings, &ids);

    // The later pages of a chunk are known only by their order, so that must be the file's order.
    if !pages.places.iter().flatten().is_sorted() {
        return;
    }
    let colours = pages.colours();
    for ring in &rings {
        for (_, start) in ring.chunks() {
            find_rest(
                pages,
                start..start + header.geometry.chunk_bytes as usize,
                &ids,
                colours.as_ref(),
            );
        }
    }
}

fn event_ids(schema: &str) -> BTreeSet<u32> {
    let id = |line| if let Line::Event { id, .. } = line { Some(u32::from(id)) } else { None };
    lines(schema).flatten().filter_map(id).collect()
}

fn find_starts(pages: &mut Pages<'_>, header: &Header, rings: &[Ring], ids: &BTreeSet<u32>) {
    let by_owner: BTreeMap<_, _> = rings.iter().rev().map(|ring| (ring.owner, ring)).collect();
    // Pages that hold a chunk from before the pool was made, which a better one may replace.
    let mut doubtful = BTreeSet::new();
    // The last other pool that was met. Its chunks may have the same owners and numbers.
    let mut other_pool = 0..0;
    let mut headers_left = MOST_OTHER_POOLS;
    let mut bytes = Vec::new();
    for place in pages.after(pages.places[0].unwrap_or(0)) {
        pages.input.read_into(place, PAGE_BYTES, &mut bytes);
        if is_zero(&bytes) {
            continue;
        }
        for at in (pages.offset_in_page(0) % CHUNK_ALIGNMENT..bytes.len()).step_by(CHUNK_ALIGNMENT)
        {
            let chunk = &bytes[at..];
            if chunk.starts_with(&hvtrace::MAGIC) && headers_left > 0 {
                headers_left -= 1;
                other_pool = extent_in_one_run(pages.input, place + at as u64).unwrap_or(0..0);
            }
            if other_pool.contains(&(place + at as u64)) {
                continue;
            }
            let Some(mark) = chunk.get(CHUNK_HEADER_BYTES..).and_then(mark_at) else { continue };
            let ring = by_owner.get(&long_at(chunk, 8));
            let Some(start) = ring.and_then(|ring| ring.start_of(word_at(chunk, 4))) else {
                continue;
            };
            let first_event = word_at(chunk, CHUNK_HEADER_BYTES + MARK_BYTES);
            let is_ours = first_event == 0 || ids.contains(&record_id(first_event));
            if !is_ours || pages.offset_in_page(start) != at || pages.is_taken(place) {
                continue;
            }
            let page = pages.page_of(start);
            let is_old = mark.time < header.created;
            if pages.places[page].is_none() || !is_old && doubtful.remove(&page) {
                pages.set(page, place);
                doubtful.extend(is_old.then_some(page));
            }
        }
    }
}

/// How far the records of a chunk have been followed.
#[derive(Clone, Copy)]
struct Walk {
    at: usize,
    events: u32,
    /// The low half of the last event's time.
    time: u32,
}

impl Walk {
    /// Follows the records that start before `limit`. `None` if they make no sense.
    fn up_to(mut self, limit: usize, image: &[u8], ids: &BTreeSet<u32>) -> Option<Self> {
        while self.at < limit {
            let first_word = word_at(image, self.at);
            if first_word != MARK && !ids.contains(&record_id(first_word)) {
                return None;
            }
            if self.at + 8 <= limit {
                let time = word_at(image, self.at + 4);
                if first_word != MARK && time.wrapping_sub(self.time).cast_signed() < 0 {
                    return None;
                }
                self.time = time;
            }
            self.events += u32::from(first_word != MARK);
            self.at += record_bytes(first_word)?;
        }
        Some(self)
    }
}

/// Finds the pages of a chunk after its first: each is the next in which its records go on.
fn find_rest(
    pages: &mut Pages<'_>,
    chunk: Range<usize>,
    ids: &BTreeSet<u32>,
    colours: Option<&Colours>,
) {
    let commit = word_at(&pages.image, chunk.start);
    let end = chunk.start + (commit >> 16) as usize * 4;
    if end <= chunk.start || end > chunk.end {
        return;
    }
    let follow = |walk: Walk, pages: &Pages<'_>, page| {
        let limit = pages.bytes_of(page).end.min(end);
        let walk = walk.up_to(limit, &pages.image, ids)?;
        let is_complete = walk.at == end && walk.events == commit & 0xffff;
        (limit < end || is_complete).then_some(walk)
    };
    let mut walk = Walk { at: chunk.start + CHUNK_HEADER_BYTES, events: 0, time: 0 };
    for page in pages.page_of(chunk.start)..=pages.page_of(end - 1) {
        if pages.places[page].is_none() {
            let Some(before) = pages.places[page - 1] else { return };
            // A page in which no record starts has nothing to check. Only its colour can vouch for it.
            let is_checkable = walk.at + 8 <= pages.bytes_of(page).end.min(end);
            for place in pages.after(before).take(LONGEST_GAP) {
                if pages.is_taken(place) {
                    break;
                }
                if !is_checkable && !colours.is_some_and(|colours| colours.contains(place)) {
                    continue;
                }
                pages.set(page, place);
                if follow(walk, pages, page).is_some() {
                    break;
                }
                pages.clear(page);
            }
        }
        match follow(walk, pages, page) {
            Some(further) if pages.places[page].is_some() => walk = further,
            _ => return,
        }
    }
}
