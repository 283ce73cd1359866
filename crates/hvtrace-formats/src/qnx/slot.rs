//! The 16-byte unit of a file: a header, the low half of the clock, and two words of payload.

use hvtrace_model::Ticks;

use super::id;

pub(super) const BYTES: usize = 16;

/// How a file's slots are laid out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Framing {
    pub big_endian: bool,
    /// Each buffer holds one CPU's slots, as from QNX 8.0. Before, all CPUs share one stream.
    pub buffer_per_cpu: bool,
}

/// A slot's place in its event. Events of more than two words are *combined* from several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Whole,
    Begin,
    Continue,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    header: u32,
    pub clock: u32,
    pub payload: [u8; 8],
}

impl Slot {
    /// No release is known to set these.
    const UNUSED: u32 = 0x00fe_8000;

    #[inline(always)]
    pub fn new(bytes: &[u8; BYTES], big_endian: bool) -> Self {
        let [a, b, c, d, e, f, g, h, payload @ ..] = *bytes;
        let read =
            |word| if big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) };
        Self { header: read([a, b, c, d]), clock: read([e, f, g, h]), payload }
    }

    #[inline(always)]
    pub fn part(self) -> Part {
        match self.header >> 30 {
            0 => Part::Whole,
            1 => Part::Begin,
            2 => Part::Continue,
            _ => Part::End,
        }
    }

    #[inline(always)]
    pub fn cpu(self) -> u32 {
        self.header >> 24 & 0x3f
    }

    #[inline(always)]
    pub fn id(self) -> u32 {
        self.header & (id::COUNT as u32 - 1)
    }

    /// The header's high half: part, CPU and flags.
    #[inline(always)]
    pub fn top(self) -> usize {
        (self.header >> 16) as usize
    }

    /// The header's low half.
    #[inline(always)]
    pub fn bottom(self) -> usize {
        (self.header & 0xffff) as usize
    }

    /// Whether its header is one that a known release writes.
    #[inline(always)]
    pub fn is_regular(self) -> bool {
        self.header & Self::UNUSED == 0 && (id::CONTROL..=id::PMU).contains(&id::class(self.id()))
    }

    /// The two words of its payload.
    pub fn words(self, big_endian: bool) -> [u32; 2] {
        let words = Words { bytes: &self.payload, big_endian };
        [0, 1].map(|index| words.word(index).unwrap_or(0))
    }

    /// The whole time that a TIME slot gives. Its payload may be a little older than its clock.
    pub fn full_time(self, big_endian: bool) -> Ticks {
        let [high, low] = self.words(big_endian);
        let wrapped = self.clock < low && self.clock.wrapping_sub(low) < 1 << 24;
        Ticks::from(high.wrapping_add(wrapped.into())) << 32 | Ticks::from(self.clock)
    }
}

/// An event's payload, indexed in 32-bit words.
#[derive(Clone, Copy, Debug)]
pub(super) struct Words<'a> {
    pub bytes: &'a [u8],
    pub big_endian: bool,
}

impl<'a> Words<'a> {
    #[inline(always)]
    pub fn word(self, index: usize) -> Option<u32> {
        let bytes = *self.bytes.get(4 * index..)?.first_chunk()?;
        Some(if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }

    /// The 64-bit number that starts at word `index`.
    #[inline]
    pub fn double(self, index: usize) -> Option<u64> {
        let bytes = *self.bytes.get(4 * index..)?.first_chunk()?;
        Some(if self.big_endian { u64::from_be_bytes(bytes) } else { u64::from_le_bytes(bytes) })
    }

    /// From word `index` to a NUL or the end.
    pub fn text(self, index: usize) -> Option<&'a [u8]> {
        self.bytes.get(4 * index..)?.split(|&byte| byte == 0).next()
    }

    /// A user's event as a string, if it looks like one: nothing in it says so.
    pub fn user_text(self) -> Option<&'a str> {
        let text = std::str::from_utf8(self.text(0)?).ok()?;
        // A string fills all slots but its last. In one slot, small numbers look like short ones.
        let fills = text.len() >= self.bytes.len().saturating_sub(8).max(4);
        (fills && text.chars().all(|c| !c.is_control() || c.is_whitespace())).then_some(text)
    }
}
