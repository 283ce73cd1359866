//! Where everything lies in a pool. `docs/reference/format-pool.md` gives the same in prose.

use core::ops::Range;

use crate::Error;
use crate::journal::Journal;
use crate::region::Region;
use crate::switches::{Changes, Switches};

/// The highest event id. Id 0 is the tracer's own mark record.
pub const MAX_EVENT_ID: u16 = (1 << record::ID_BITS) - 1;
/// The most that the fields of one event may take, in a pool with the largest chunks.
pub const MAX_PAYLOAD_BYTES: usize = Geometry::max_payload_bytes(Geometry::MAX_CHUNK_BYTES);

/// Words of the pool's status, which follows the header.
pub(crate) mod status {
    pub const CLOSED: usize = 48;
    pub const FLUSHES: usize = 49;
    pub const RINGLESS: usize = 50;
    pub const END: usize = 64;
}

/// Words of a ring's descriptor.
pub(crate) mod descriptor {
    pub const HEAD: usize = 0;
    pub const NESTED: usize = 1;
    pub const OWNER: usize = 2;
    pub const DROPS: usize = 8;
    pub const DROP_WORDS: usize = 5;
    pub const WRAPPED: usize = 19;
    pub const WORDS: usize = 32;
}

/// Words of a ring's cursor.
pub(crate) mod cursor {
    pub const CHUNK: usize = 0;
    pub const BOOKMARK: usize = 1;
    pub const BOOKMARK_WORDS: usize = 8;
    pub const WORDS: usize = 32;
}

/// Words of a chunk's header.
pub(crate) mod chunk {
    pub const COMMIT: usize = 0;
    pub const TAG: usize = 1;
    pub const OWNER: usize = 2;
    pub const RECORDS: usize = 8;
}

pub(crate) mod record {
    pub const ID_BITS: u32 = 12;
    pub const HEADER_WORDS: usize = 2;
    pub const MARK_WORDS: usize = 7;
    pub const MARK: u32 = header(0, MARK_WORDS);

    /// The length sits above the id so that most headers are one 16-bit immediate.
    #[inline(always)]
    pub const fn header(id: u16, words: usize) -> u32 {
        (words as u32) << ID_BITS | (id & super::MAX_EVENT_ID) as u32
    }
}

pub(crate) const HISTORY_SLOTS: u32 = 32;

/// How many rings a pool has, and how large they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Geometry {
    /// One for each writer: 1 to 65,536.
    pub rings: u32,
    /// Chunks in each ring: 2 to 1,048,576.
    pub chunks: u32,
    /// The size of a chunk: a multiple of 64 from 128 to 131,072.
    pub chunk_bytes: u32,
}

impl Geometry {
    /// The largest chunk. It holds fewer than 2^14 events, which the writer relies on.
    pub const MAX_CHUNK_BYTES: u32 = 128 << 10;

    /// The most that the fields of one event may take in a chunk of this size.
    pub const fn max_payload_bytes(chunk_bytes: u32) -> usize {
        let overhead = chunk::RECORDS + record::MARK_WORDS + record::HEADER_WORDS;
        (chunk_bytes as usize).saturating_sub(overhead * 4)
    }

    pub(crate) const fn chunk_words(&self) -> usize {
        self.chunk_bytes as usize / 4
    }

    /// Chunk numbers wrap at a multiple of the ring's length, so that slots stay in step.
    pub(crate) const fn wrap(&self) -> u32 {
        (1u32 << 31) / self.chunks * self.chunks
    }

    /// The chunk number `steps` after `number`.
    pub(crate) const fn after(&self, number: u32, steps: u32) -> u32 {
        (number % self.wrap() + steps) % self.wrap()
    }

    /// How many steps lead from chunk number `from` to `to`.
    pub(crate) const fn distance(&self, from: u32, to: u32) -> u32 {
        self.after(to, self.wrap() - from % self.wrap())
    }
}

/// The parts of a pool, in bytes from its start. Proves that they fit the address space and do
/// not overlap; it does not prove that they are mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Layout {
    geometry: Geometry,
    is_kernel: bool,
    settings_words: usize,
    descriptors: usize,
    history: usize,
    chunks: usize,
    cursors: usize,
    control: usize,
    end: usize,
}

impl Layout {
    pub(crate) fn new(
        geometry: Geometry,
        page_bytes: u32,
        schema_bytes: u32,
        id_limit: u32,
        shared_switches: bool,
        is_kernel: bool,
    ) -> Result<Self, Error> {
        let Geometry { rings, chunks, chunk_bytes } = geometry;
        let check = |ok: bool, what, value: u32, expected| {
            ok.then_some(()).ok_or(Error::Invalid { what, value: value.into(), expected })
        };
        check((1..=1 << 16).contains(&rings), "the number of rings", rings, "1 to 65536")?;
        check((2..=1 << 20).contains(&chunks), "the number of chunks", chunks, "2 to 1048576")?;
        let ok = (128..=Geometry::MAX_CHUNK_BYTES).contains(&chunk_bytes) && chunk_bytes % 64 == 0;
        check(ok, "the chunk size", chunk_bytes, "a multiple of 64 from 128 to 131072")?;
        let ok = (64..=1 << 21).contains(&page_bytes) && page_bytes.is_power_of_two();
        check(ok, "the page size", page_bytes, "a power of two from 64 to 2097152")?;
        check(schema_bytes <= 1 << 22, "the schema's size", schema_bytes, "at most 4194304")?;
        check(id_limit <= 1 << record::ID_BITS, "the limit of ids", id_limit, "at most 4096")?;

        // With those limits no sum passes 2^54.
        let (rings, page) = (u64::from(rings), u64::from(page_bytes));
        let settings_words = Changes::fixed_words(is_kernel) + id_limit.div_ceil(32) as usize;
        let journal_bytes = |slots| Journal::words(slots, settings_words) as u64 * 4;
        let descriptors = (status::END as u64 * 4 + u64::from(schema_bytes)).next_multiple_of(128);
        let history = descriptors + rings * descriptor::WORDS as u64 * 4;
        let first_chunk = (history + journal_bytes(HISTORY_SLOTS)).next_multiple_of(page);
        let ring_bytes = u64::from(chunks) * u64::from(chunk_bytes);
        let cursors = (first_chunk + rings * ring_bytes).next_multiple_of(page);
        let control = (cursors + rings * cursor::WORDS as u64 * 4).next_multiple_of(page);
        let control_bytes =
            if shared_switches { size_of::<Switches>() as u64 } else { journal_bytes(2) };
        let end = (control + control_bytes).next_multiple_of(page);
        if isize::try_from(end).is_err() {
            let expected = "within the address space";
            return Err(Error::Invalid { what: "the pool's size", value: end, expected });
        }
        Ok(Self {
            geometry,
            is_kernel,
            settings_words,
            descriptors: descriptors as usize,
            history: history as usize,
            chunks: first_chunk as usize,
            cursors: cursors as usize,
            control: control as usize,
            end: end as usize,
        })
    }

    /// The size of the whole pool, a multiple of its page size.
    pub fn bytes(&self) -> usize {
        self.end
    }

    /// The pages that a reader has to see: all but the cursors and the control pages.
    pub fn data_pages(&self) -> Range<usize> {
        0..self.cursors
    }

    /// The pages that the one consuming reader writes under `discard` and `wait`.
    pub fn cursor_pages(&self) -> Range<usize> {
        self.cursors..self.control
    }

    /// The pages that change the mask: the mailbox, or a process's switches.
    pub fn control_pages(&self) -> Range<usize> {
        self.control..self.end
    }

    /// The chunks of one ring; for the number of rings, an empty range after the last.
    pub fn ring_bytes(&self, ring: u32) -> Range<usize> {
        let bytes = self.geometry.chunks as usize * self.geometry.chunk_bytes as usize;
        let start = |ring: u32| self.chunks + ring.min(self.geometry.rings) as usize * bytes;
        start(ring)..start(ring.saturating_add(1))
    }

    /// The descriptors of all rings. The history follows them.
    #[doc(hidden)]
    pub fn descriptor_bytes(&self) -> Range<usize> {
        self.descriptors..self.history
    }

    /// The size of one entry of the history.
    #[doc(hidden)]
    pub fn settings_bytes(&self) -> usize {
        self.settings_words * 4
    }

    pub(crate) fn ring<'a>(&self, pool: Region<'a>, ring: u32) -> Option<Ring<'a>> {
        let (index, chunks) = (ring as usize, self.ring_bytes(ring));
        let entry = |table: usize, words: usize| pool.slice(table / 4 + index * words, words);
        (ring < self.geometry.rings).then(|| Ring {
            geometry: self.geometry,
            descriptor: entry(self.descriptors, descriptor::WORDS),
            cursor: entry(self.cursors, cursor::WORDS),
            chunks: pool.slice(chunks.start / 4, chunks.len() / 4),
        })
    }

    pub(crate) fn history<'a>(&self, pool: Region<'a>) -> Changes<'a> {
        let journal = Journal::new(pool, self.history / 4, HISTORY_SLOTS, self.settings_words);
        Changes { journal, is_kernel: self.is_kernel }
    }

    pub(crate) fn mailbox<'a>(&self, pool: Region<'a>) -> Changes<'a> {
        let journal = Journal::new(pool, self.control / 4, 2, self.settings_words);
        Changes { journal, is_kernel: self.is_kernel }
    }

    pub(crate) fn shared_switches<'a>(&self, pool: Region<'a>) -> Option<&'a Switches> {
        Switches::in_pool(pool.slice(self.control / 4, size_of::<Switches>() / 4))
    }
}

/// The three places that belong to one ring.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ring<'a> {
    pub geometry: Geometry,
    pub descriptor: Region<'a>,
    pub cursor: Region<'a>,
    chunks: Region<'a>,
}

impl<'a> Ring<'a> {
    pub fn chunk(&self, number: u32) -> Region<'a> {
        let words = self.geometry.chunk_words();
        self.chunks.slice((number % self.geometry.chunks) as usize * words, words)
    }

    pub fn drops(&self) -> Journal<'a> {
        Journal::new(self.descriptor, descriptor::DROPS, 2, descriptor::DROP_WORDS)
    }

    pub fn bookmark(&self) -> Journal<'a> {
        Journal::new(self.cursor, cursor::BOOKMARK, 2, cursor::BOOKMARK_WORDS)
    }
}
