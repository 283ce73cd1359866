//! One variable-length record: a header word, a time if the header says so, and up to seven words.

use std::ops::Range;

use hvtrace_model::{Activities, Activity, TaskKey, Ticks};

pub const ID_MASK: u32 = 0x0fff_ffff;
pub const TIMED: u32 = 1 << 31;
pub const MAX_WORDS: usize = 7;
pub const MAX_BYTES: usize = 12 + 4 * MAX_WORDS;

/// Word `index` of a payload.
#[inline]
pub fn word(payload: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*payload.get(4 * index..)?.first_chunk()?))
}

/// Word `index` of a payload and the next, low half first.
#[inline]
pub fn double_word(payload: &[u8], index: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*payload.get(4 * index..)?.first_chunk()?))
}

/// The header word of a record.
pub const fn header(id: u32, timed: bool, words: usize) -> u32 {
    id | (words as u32) << 28 | if timed { TIMED } else { 0 }
}

/// Whether `id` has the shape of Xen's own: one class bit, and a subclass.
#[inline]
pub const fn is_regular(id: u32) -> bool {
    (id >> 16).is_power_of_two() && id & 0xf000 != 0
}

#[derive(Clone, Debug)]
pub struct Record {
    pub id: u32,
    pub time: Option<Ticks>,
    /// It ends where the next record starts.
    pub payload: Range<usize>,
}

impl Record {
    /// The record at offset `at`, if all of it is there.
    #[inline]
    pub fn at(bytes: &[u8], at: usize) -> Option<Self> {
        let rest = bytes.get(at..)?;
        let header = word(rest, 0)?;
        let time = if header & TIMED == 0 { None } else { Some(double_word(rest, 1)?) };
        let start = at + if time.is_some() { 12 } else { 4 };
        let end = start + 4 * (header >> 28 & 7) as usize;
        (end <= bytes.len()).then_some(Self { id: header & ID_MASK, time, payload: start..end })
    }

    /// The whole records from offset `at` on, taken on trust.
    pub fn all_from(bytes: &[u8], at: usize) -> impl Iterator<Item = Self> {
        std::iter::successors(Self::at(bytes, at), |before| Self::at(bytes, before.payload.end))
    }
}

/// The vCPU in the first word, whose high half is the domain.
#[inline(always)]
pub fn packed_vcpu(payload: &[u8]) -> Option<TaskKey> {
    word(payload, 0).map(|both| TaskKey::new(both >> 16, both & 0xffff))
}

/// The vCPU whose domain is word `index`, and whose number is the next.
pub fn spread_vcpu(payload: &[u8], index: usize) -> Option<TaskKey> {
    Some(TaskKey::new(word(payload, index)?, word(payload, index + 1)?))
}

/// Unlike `Vec::push`, it makes room first, and so can build the activity where it belongs.
/// Copying one that was just built stalls the CPU.
#[inline(always)]
pub fn push(out: &mut Activities, time: Ticks, make: impl FnOnce() -> Activity) {
    out.extend(std::iter::once_with(|| (time, make())));
}
