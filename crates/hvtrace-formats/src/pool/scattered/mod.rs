//! Pools whose pages lie apart in a dump of physical memory, as they do under cache colouring.
//!
//! The header is found as usual. The schema's other pages are known by its checksum, and a chunk's
//! by the owner and number that it starts with.

mod chunks;
mod front;
mod pages;

use std::ops::Range;

use hvtrace::{Header, Layout};

use super::Found;
use super::records::{long_at, word_at};
use crate::Input;
use pages::Pages;

const DESCRIPTOR_BYTES: usize = 128;
const CHUNK_HEADER_BYTES: usize = 32;

/// What a descriptor says of a CPU's ring.
struct Ring {
    /// The first eight bytes of its owner.
    owner: u64,
    /// Where its chunks lie in the pool, and the size of each.
    start: usize,
    chunk_bytes: usize,
    chunks: u32,
    /// The number of its next chunk, and how many before that it holds.
    head: u32,
    held: u32,
}

impl Ring {
    /// The rings of CPUs, from the bytes of a pool up to the end of its descriptors.
    fn all(front: &[u8], header: &Header, layout: &Layout) -> impl Iterator<Item = Self> {
        let descriptors = layout.descriptor_bytes().step_by(DESCRIPTOR_BYTES);
        let chunks = header.geometry.chunks;
        let rings = (0..).zip(descriptors).map(move |(ring, at)| {
            let head = word_at(front, at);
            let has_wrapped = word_at(front, at + 76) != 0;
            Self {
                owner: long_at(front, at + 8),
                start: layout.ring_bytes(ring).start,
                chunk_bytes: header.geometry.chunk_bytes as usize,
                chunks,
                head,
                held: if has_wrapped { chunks } else { head.min(chunks) },
            }
        });
        rings.filter(|ring| ring.owner as u8 == 1)
    }

    /// Chunk numbers wrap here.
    fn wrap(&self) -> u32 {
        (1 << 31) / self.chunks * self.chunks
    }

    /// The tag and the offset of each chunk that it holds.
    fn chunks(&self) -> impl Iterator<Item = (u32, usize)> {
        (1..=self.held).filter_map(|age| {
            let tag = (self.head % self.wrap() + self.wrap() - age) % self.wrap() + 1;
            Some((tag, self.start_of(tag)?))
        })
    }

    /// The offset of the chunk with this tag, if the ring holds it.
    fn start_of(&self, tag: u32) -> Option<usize> {
        let number = tag.checked_sub(1).filter(|&number| number < self.wrap())?;
        let age = (self.head % self.wrap() + self.wrap() - number) % self.wrap();
        let slot = (number % self.chunks) as usize;
        (1..=self.held).contains(&age).then_some(self.start + slot * self.chunk_bytes)
    }
}

/// Whether all that the pool should hold is where it would be in one run of memory.
fn is_in_one_run(input: &Input, found: &Found, layout: &Layout) -> bool {
    let mut front = Vec::new();
    // Up to the time of the history's first entry.
    input.read_into(found.offset, layout.descriptor_bytes().end + 12, &mut front);
    let has_chunk = |ring: &Ring, tag, start| {
        let chunk = input.array_at::<16>(found.offset + start as u64).unwrap_or_default();
        word_at(&chunk, 4) == tag && long_at(&chunk, 8) == ring.owner
    };
    let has_chunks = |ring: Ring| ring.chunks().all(|(tag, start)| has_chunk(&ring, tag, start));
    found.is_intact
        && front::looks_whole(&front, &found.header, layout)
        && Ring::all(&front, &found.header, layout).all(has_chunks)
}

/// The bytes of the pool at `offset`, if there is one and it lies in one run.
fn extent_in_one_run(input: &Input, offset: u64) -> Option<Range<u64>> {
    let found = Found::at(input, offset).ok()?;
    let layout = found.header.layout().ok()?;
    is_in_one_run(input, &found, &layout).then(|| offset..offset + layout.data_pages().end as u64)
}

/// The data pages of the pool, put in order; or `None` if they lie in order in the file.
pub fn gather(input: &Input, found: &Found) -> Option<Vec<u8>> {
    let header = &found.header;
    let layout = header.layout().ok()?;
    let bytes = layout.data_pages().end;
    // A process's pool is a file, and a file that is smaller than its pool is one that was cut.
    if header.pid != 0 || bytes as u64 > input.len() || is_in_one_run(input, found, &layout) {
        return None;
    }
    Vec::<u8>::new().try_reserve_exact(bytes).ok()?;
    let mut pages = Pages::new(input, found.offset, bytes);
    if !front::gather(&mut pages, header, &layout) {
        return None;
    }
    chunks::gather(&mut pages, header, &layout);
    front::trim_history(&mut pages, &layout);
    pages.is_scattered().then_some(pages.image)
}
