//! The boot log: a table of named checkpoints that each boot stage hands to the next.
//!
//! It needs no pool, so it works in every profile. `hypervisor/profiling.md` gives the layout.
//!
//! ```
//! use hvtrace_arm::boot::{self, BootLog, Dump};
//! use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
//!
//! let region: Vec<_> = (0..boot::bytes_for(1) / 8).map(|_| AtomicU64::new(0)).collect();
//! BootLog::create(&region, 62_500_000).log(10, 0, "loader", "DRAM is up");
//! // The next stage finds the table full.
//! BootLog::open(&region).log(25, 0, "kernel", "MMU on");
//!
//! let bytes: Vec<_> = region.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()).collect();
//! let dump = Dump::parse(&bytes).unwrap();
//! assert_eq!((dump.checkpoints().count(), dump.dropped), (1, 1));
//! ```

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

/// The first bytes of a boot log.
pub const MAGIC: [u8; 8] = *b"HVTRBOOT";
/// The most entries in a table.
pub const MAX_ENTRIES: usize = 4096;
/// A longer name of a stage is cut.
pub const STAGE_BYTES: usize = 16;
/// A longer name of a checkpoint is cut.
pub const NAME_BYTES: usize = 64;

const HEADER_WORDS: usize = 8;
const CAPACITY: usize = 1;
/// Tells a table from a stray copy of [`MAGIC`].
const INVERTED_CAPACITY: usize = 2;
const HZ: usize = 3;
/// Counts on when the table is full.
const CLAIMED: usize = 4;
const LAST_DROP: usize = 5;

const TIME: usize = 0;
/// Written last: the CPU's number, and [`FINISHED`].
const CPU: usize = 1;
const STAGE: usize = 2;
const NAME: usize = STAGE + STAGE_BYTES / 8;
const ENTRY_WORDS: usize = NAME + NAME_BYTES / 8;
const FINISHED: u64 = 1 << 63;

/// The size of a region with room for `entries`.
pub const fn bytes_for(entries: usize) -> usize {
    8 * (HEADER_WORDS + entries * ENTRY_WORDS)
}

/// The header of an empty table, for a loader that writes its zeroed region as bytes.
pub fn empty_header(entries: usize) -> [u64; HEADER_WORDS] {
    let mut header = [0; HEADER_WORDS];
    header[0] = u64::from_le_bytes(MAGIC);
    (header[CAPACITY], header[INVERTED_CAPACITY]) = (entries as u64, !(entries as u64));
    header
}

fn capacity(word: impl Fn(usize) -> u64) -> Option<usize> {
    let is_table = word(0).to_le_bytes() == MAGIC && word(CAPACITY) == !word(INVERTED_CAPACITY);
    (is_table && word(CAPACITY) <= MAX_ENTRIES as u64).then(|| word(CAPACITY) as usize)
}

/// The writing side, for any number of CPUs at once. It never waits or fails.
///
/// It uses atomic instructions, so the region must be cacheable. For a moment before the MMU is on,
/// keep the counter's value and log it afterwards.
#[derive(Clone, Copy, Debug, Default)]
pub struct BootLog<'a> {
    /// Empty if there is no table.
    words: &'a [AtomicU64],
}

impl<'a> BootLog<'a> {
    /// Starts an empty table that fills `region`, for a counter of `hz`. The first stage does this.
    pub fn create(region: &'a [AtomicU64], hz: u64) -> Self {
        let room = region.len().saturating_sub(HEADER_WORDS) / ENTRY_WORDS;
        let content = empty_header(room.min(MAX_ENTRIES)).into_iter().chain(core::iter::repeat(0));
        region.iter().zip(content).for_each(|(word, value)| word.store(value, Relaxed));
        let log = Self::open(region);
        log.set_hz(hz);
        log
    }

    /// Carries on with the table of an earlier stage. If `region` holds none, nothing is logged.
    pub fn open(region: &'a [AtomicU64]) -> Self {
        let entries = capacity(|index| region.get(index).map_or(0, |word| word.load(Relaxed)));
        Self { words: entries.and_then(|n| region.get(..bytes_for(n) / 8)).unwrap_or_default() }
    }

    /// Records the counter's rate, which the first stage may not have known.
    pub fn set_hz(&self, hz: u64) {
        self.words.get(HZ).inspect(|word| word.store(hz, Relaxed));
    }

    /// Adds a checkpoint, or only counts it if the table is full.
    pub fn log(&self, time: u64, cpu: u32, stage: &str, name: &str) {
        let Some((header, entries)) = self.words.split_first_chunk::<HEADER_WORDS>() else {
            return;
        };
        // Relaxed: the count only shares out the entries.
        let index = header[CLAIMED].fetch_add(1, Relaxed) as usize;
        let Some(entry) = entries.as_chunks::<ENTRY_WORDS>().0.get(index) else {
            header[LAST_DROP].fetch_max(time, Relaxed);
            return;
        };
        entry[TIME].store(time, Relaxed);
        store_text(&entry[STAGE..NAME], stage);
        store_text(&entry[NAME..], name);
        // Partner: whoever copies the region, and takes only the entries that have this bit.
        entry[CPU].store(FINISHED | u64::from(cpu), Release);
    }
}

fn store_text(words: &[AtomicU64], text: &str) {
    let mut bytes = text.bytes().take(text.floor_char_boundary(8 * words.len()));
    for word in words {
        word.store(u64::from_ne_bytes([(); 8].map(|()| bytes.next().unwrap_or(0))), Relaxed);
    }
}

/// An entry of the table. Its texts are padded with zeros, and need not be UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint<'a> {
    /// The system counter.
    pub time: u64,
    /// The physical CPU.
    pub cpu: u32,
    /// Who logged it.
    pub stage: &'a [u8],
    /// What had happened.
    pub name: &'a [u8],
}

/// The reading side: a copy of a table, which may be cut short or damaged.
#[derive(Clone, Copy, Debug)]
pub struct Dump<'a> {
    /// The counter's rate, or 0.
    pub hz: u64,
    /// The entries that were begun. [`Dump::checkpoints`] may give fewer.
    pub begun: usize,
    /// Checkpoints for which there was no room.
    pub dropped: u64,
    /// The time of the last of those.
    pub last_drop: u64,
    entries: &'a [u8],
}

fn word_of(bytes: &[u8], index: usize) -> u64 {
    bytes.as_chunks().0.get(index).map_or(0, |&word| u64::from_le_bytes(word))
}

impl<'a> Dump<'a> {
    /// The table at the start of `bytes`, if there is one.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, entries) = bytes.split_at_checked(bytes_for(0))?;
        let word = |index| word_of(header, index);
        let begun = word(CLAIMED).min(capacity(word)? as u64);
        let (hz, dropped, last_drop) = (word(HZ), word(CLAIMED) - begun, word(LAST_DROP));
        Some(Self { hz, begun: begun as usize, dropped, last_drop, entries })
    }

    /// The finished entries, in the order in which they were begun.
    pub fn checkpoints(&self) -> impl Iterator<Item = Checkpoint<'a>> + use<'a> {
        let entries = self.entries.as_chunks::<{ 8 * ENTRY_WORDS }>().0.iter().take(self.begun);
        entries.filter_map(|entry| {
            Some(Checkpoint {
                time: word_of(entry, TIME),
                cpu: (word_of(entry, CPU) ^ FINISHED).try_into().ok()?,
                stage: &entry[8 * STAGE..8 * NAME],
                name: &entry[8 * NAME..],
            })
        })
    }
}
