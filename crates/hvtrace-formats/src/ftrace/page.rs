//! The pages of the kernel's ring buffer: a time, a length, then events with time deltas.

use std::ops::Range;

use hvtrace_model::{Batch, Field, Kind, Source};

use super::format::declarations;
use crate::{ChunkDecoder, Encoding};

/// Chunks of whole pages, as read from `trace_pipe_raw`.
pub const ENCODING: Encoding =
    Encoding { name: "ftrace", decoder: |source, _| Box::new(PageLayout::of_source(source)) };

const PAGE_BYTES: &str = "page_bytes";
const LONG_BYTES: &str = "long_bytes";

const LENGTH_MASK: u64 = (1 << 30) - 1;
const EVENTS_LOST: u64 = 1 << 31;
const LOST_COUNT_FOLLOWS: u64 = 1 << 30;

const LONG_EVENT: u32 = 0;
const PADDING: u32 = 29;
/// The one type above it sets the time instead of adding to it.
const TIME_EXTEND: u32 = 30;
const DELTA_BITS: u32 = 27;
/// What an absolute stamp replaces of the time.
const STAMP_MASK: u64 = (1 << 59) - 1;

/// The shape of one kernel's pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageLayout {
    /// The size of a page, its header included.
    pub page_bytes: usize,
    /// The size of the kernel's `long`: 4 or 8.
    pub long_bytes: u8,
    /// The kernel's byte order.
    pub big_endian: bool,
}

impl PageLayout {
    /// The page sizes that are believed.
    pub const SIZES: std::ops::RangeInclusive<usize> = 64..=16 << 20;

    /// The layout that the text of `events/header_page` describes.
    pub fn of_header(text: &str, big_endian: bool) -> Option<Self> {
        let field = |name| declarations(text).find(|field| field.name == name);
        let (commit, data) = (field("commit")?, field("data")?);
        let page_bytes = (data.offset as usize).checked_add(data.size as usize)?;
        let long_bytes = if commit.size == 4 { 4 } else { 8 };
        Some(Self { page_bytes, long_bytes, big_endian })
            .filter(|_| Self::SIZES.contains(&page_bytes))
    }

    /// Stores the layout where [`ENCODING`] will look for it.
    pub fn store(self, source: &mut Source) {
        source.schema.big_endian = self.big_endian;
        source.properties.insert(PAGE_BYTES.into(), self.page_bytes.to_string());
        source.properties.insert(LONG_BYTES.into(), self.long_bytes.to_string());
    }

    fn of_source(source: &Source) -> Self {
        let number = |key| source.properties.get(key).and_then(|text| text.parse::<usize>().ok());
        Self {
            page_bytes: number(PAGE_BYTES)
                .filter(|size| Self::SIZES.contains(size))
                .unwrap_or(4096),
            long_bytes: if number(LONG_BYTES) == Some(4) { 4 } else { 8 },
            big_endian: source.schema.big_endian,
        }
    }

    /// The time at which a page starts, if its header is believable.
    pub fn start_time(self, page: &[u8]) -> Option<u64> {
        let length = self.number(page, 8, self.long_bytes)? & LENGTH_MASK;
        self.number(page, 0, 8).filter(|_| (1..self.page_bytes as u64).contains(&length))
    }

    /// A page without its unused end. The last page of a chunk may be stored so.
    pub fn used_part(self, page: &[u8]) -> &[u8] {
        let length = self.number(page, 8, self.long_bytes).unwrap_or(0) & LENGTH_MASK;
        // The header, the events, and the count of lost ones that may follow.
        page.get(..8 + 2 * usize::from(self.long_bytes) + length as usize).unwrap_or(page)
    }

    fn number(self, page: &[u8], at: u32, size: u8) -> Option<u64> {
        Field::at("", at, size.into(), Kind::Unsigned).integer(page, self.big_endian)
    }

    /// Pushes the events of the page at `batch.bytes[page]`, with `shift` added to their times.
    /// The events before a fault are kept.
    pub(super) fn decode_page(
        self,
        batch: &mut Batch,
        page: Range<usize>,
        shift: i64,
    ) -> Result<(), &'static str> {
        // Lent out, so that the loop can read the bytes while it pushes records.
        let bytes = std::mem::take(&mut batch.bytes);
        let (start, page) = (page.start, bytes.get(page).unwrap_or_default());
        let outcome = match self.big_endian {
            true => self.events::<true>(page, start, shift, batch),
            false => self.events::<false>(page, start, shift, batch),
        };
        batch.bytes = bytes;
        outcome
    }

    fn events<const BIG: bool>(
        self,
        page: &[u8],
        base: usize,
        shift: i64,
        batch: &mut Batch,
    ) -> Result<(), &'static str> {
        const CUT: &str = "an event runs past the end of its page";
        let long = |at| match self.long_bytes {
            4 => word::<BIG>(page, at).map(u64::from),
            _ => double_word::<BIG>(page, at),
        };
        let (mut time, commit) = double_word::<BIG>(page, 0).zip(long(8)).ok_or(CUT)?;
        let mut at = 8 + usize::from(self.long_bytes);
        let end = at + (commit & LENGTH_MASK) as usize;
        if end > self.page_bytes {
            return Err("a page claims more bytes than it has room for");
        }
        if commit & EVENTS_LOST != 0 {
            let count = long(end).filter(|_| commit & LOST_COUNT_FOLLOWS != 0);
            batch.push_loss(None, time.saturating_add_signed(shift), count);
        }
        let page = &page[..end.min(page.len())];
        while at < end {
            let header = word::<BIG>(page, at).ok_or(CUT)?;
            let (kind, delta) = match BIG {
                true => (header >> DELTA_BITS, u64::from(header) & ((1 << DELTA_BITS) - 1)),
                false => (header & 31, u64::from(header >> 5)),
            };
            at += 4;
            let argument = || word::<BIG>(page, at).ok_or(CUT);
            let payload = match kind {
                1..PADDING => at..at + 4 * kind as usize,
                // Its length counts itself.
                LONG_EVENT => at + 4..at.saturating_add(argument()? as usize & !3),
                PADDING if delta == 0 => break,
                PADDING => {
                    // An event that a filter discarded after its time had been counted.
                    at = at.saturating_add(argument()? as usize);
                    time = time.wrapping_add(delta);
                    continue;
                }
                _ => {
                    let value = u64::from(argument()?) << DELTA_BITS | delta;
                    time = if kind == TIME_EXTEND {
                        time.wrapping_add(value)
                    } else {
                        time & !STAMP_MASK | value
                    };
                    at += 4;
                    continue;
                }
            };
            let id = *page.get(payload.clone()).and_then(<[u8]>::first_chunk).ok_or(CUT)?;
            let id = if BIG { u16::from_be_bytes(id) } else { u16::from_le_bytes(id) };
            time = time.wrapping_add(delta);
            at = payload.end;
            batch.push(
                time.saturating_add_signed(shift),
                id.into(),
                base + payload.start..base + at,
            );
        }
        Ok(())
    }
}

impl ChunkDecoder for PageLayout {
    fn decode(&mut self, batch: &mut Batch, chunk: Range<usize>) -> Result<(), String> {
        chunk.clone().step_by(self.page_bytes).try_for_each(|start| {
            let page = start..chunk.end.min(start + self.page_bytes);
            let explain = |cause| format!("{cause}, at byte {} of the chunk", start - chunk.start);
            self.decode_page(batch, page, 0).map_err(explain)
        })
    }

    fn starts_empty(&self) -> bool {
        true
    }
}

#[inline]
fn word<const BIG: bool>(bytes: &[u8], at: usize) -> Option<u32> {
    let raw = *bytes.get(at..)?.first_chunk()?;
    Some(if BIG { u32::from_be_bytes(raw) } else { u32::from_le_bytes(raw) })
}

#[inline]
fn double_word<const BIG: bool>(bytes: &[u8], at: usize) -> Option<u64> {
    let raw = *bytes.get(at..)?.first_chunk()?;
    Some(if BIG { u64::from_be_bytes(raw) } else { u64::from_le_bytes(raw) })
}
