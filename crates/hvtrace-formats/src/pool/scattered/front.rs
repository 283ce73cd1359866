//! Finding the pages of the schema, the descriptors and the history.

use std::ops::Range;

use hvtrace::{Header, Layout};

use super::DESCRIPTOR_BYTES;
use super::pages::{PAGE_BYTES, Pages};
use crate::pool::records::{long_at, set_word, word_at};
use crate::pool::scan::SCHEMA_OFFSET;

const HISTORY_SLOTS: usize = 32;

/// Finds the pages up to the start of the history. Returns false if the schema is not there.
pub(super) fn gather(pages: &mut Pages<'_>, header: &Header, layout: &Layout) -> bool {
    let search = Search { header, layout };
    // Enough to look at each page of the file several times, as text that fits may prove wrong.
    let mut tries = 8 * (pages.input.len() / PAGE_BYTES as u64) + 1024;
    let schema_pages = pages.page_of(search.schema().end - 1) + 1;
    let mut candidates = Vec::new();
    let mut page = 1;
    while page < schema_pages {
        if candidates.len() < page {
            candidates.push(pages.after(pages.places[page - 1].unwrap_or(0)));
        }
        if search.place(pages, page, &mut candidates[page - 1], &mut tries) {
            page += 1;
        } else if page > 1 {
            candidates.pop();
            page -= 1;
        } else {
            return false;
        }
    }
    if !search.has_schema(&pages.image) {
        return false;
    }
    let mut last_place = pages.places[schema_pages - 1].unwrap_or(0);
    for page in schema_pages..=pages.page_of(layout.descriptor_bytes().end) {
        search.place(pages, page, &mut pages.after(last_place), &mut tries);
        last_place = pages.places[page].unwrap_or(last_place);
    }
    true
}

/// Whether `front`, the bytes from a header on, has descriptors and a history where they belong.
pub(super) fn looks_whole(front: &[u8], header: &Header, layout: &Layout) -> bool {
    let bytes = 0..front.len();
    bytes.contains(&layout.descriptor_bytes().end) && Search { header, layout }.fits(front, &bytes)
}

/// Entries of the history have no shape to be known by. Those in unknown pages are left out.
pub(super) fn trim_history(pages: &mut Pages<'_>, layout: &Layout) {
    let history = layout.descriptor_bytes().end;
    let count = word_at(&pages.image, history) as usize;
    let last_byte = |entry: usize| history + 3 + (entry + 1) * layout.settings_bytes();
    let is_known = |&entry: &usize| pages.places[pages.page_of(last_byte(entry))].is_some();
    let known = (0..HISTORY_SLOTS).take_while(is_known).count();
    if known < count.min(HISTORY_SLOTS) {
        set_word(&mut pages.image, history, if count <= HISTORY_SLOTS { known as u32 } else { 0 });
    }
}

struct Search<'a> {
    header: &'a Header,
    layout: &'a Layout,
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    let start = one.start.max(other.start);
    start..one.end.min(other.end).max(start)
}

impl Search<'_> {
    fn schema(&self) -> Range<usize> {
        SCHEMA_OFFSET..SCHEMA_OFFSET + self.header.schema_bytes as usize
    }

    fn has_schema(&self, image: &[u8]) -> bool {
        crc32fast::hash(&image[self.schema()]) == self.header.schema_crc
    }

    /// Gives `page` the first of `candidates` that fits, and says whether there was one.
    fn place(
        &self,
        pages: &mut Pages<'_>,
        page: usize,
        candidates: &mut impl Iterator<Item = u64>,
        tries: &mut u64,
    ) -> bool {
        let bytes = pages.bytes_of(page);
        for place in candidates {
            let Some(left) = tries.checked_sub(1) else { break };
            *tries = left;
            if pages.is_taken(place) {
                continue;
            }
            pages.set(page, place);
            if !self.fits(&pages.image, &bytes) {
                continue;
            }
            if !bytes.contains(&(self.schema().end - 1)) || self.has_schema(&pages.image) {
                return true;
            }
            *tries = tries.saturating_sub(page as u64);
        }
        pages.clear(page);
        false
    }

    /// Whether these bytes of `image` look like what the pool has there.
    fn fits(&self, image: &[u8], bytes: &Range<usize>) -> bool {
        let text = &image[overlap(bytes, &self.schema())];
        if !text.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace()) {
            return false;
        }
        let table = self.layout.descriptor_bytes();
        let mut has_owner = false;
        for at in overlap(bytes, &table).step_by(4) {
            let word = word_at(image, at);
            match (at - table.start) % DESCRIPTOR_BYTES {
                8 if word & 0xffff_00ff > 1 => return false,
                8 => has_owner |= word != 0,
                16..32 | 80.. if word != 0 => return false,
                _ => {}
            }
        }
        if !bytes.contains(&table.end) {
            return has_owner || !text.is_empty();
        }
        let changes = word_at(image, table.end) as usize;
        let holds_first = changes <= HISTORY_SLOTS && bytes.contains(&(table.end + 11));
        let is_anchored = has_owner || !text.is_empty() || holds_first;
        let starts_right = !holds_first || long_at(image, table.end + 4) == self.header.created;
        changes > 0 && is_anchored && starts_right
    }
}
