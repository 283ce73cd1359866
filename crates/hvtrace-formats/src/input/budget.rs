//! What a file may cost its reader. `docs/reference/limits.md` states the rule.
//!
//! A ratio cannot tell a decompression bomb from an honest file: the log of a polling loop packs
//! 10,000 to 1. So every file gets what a reader can afford to waste, and more for each byte that
//! it takes on the disk.

use std::fmt;

/// Any value lifts the limit.
const OVERRIDE: &str = "HVTRACE_UNLIMITED";
/// The budget of the smallest file, in bytes that are unpacked.
const BASE: u64 = 512 << 20;
/// What each stored byte adds. Traces seldom pack better than 30 to 1.
const PER_STORED_BYTE: u64 = 512;

/// What a reader does with a byte. The dearer the use, the fewer bytes a budget pays for.
#[derive(Clone, Copy)]
pub(crate) enum Cost {
    /// It passes through, which takes only time.
    Unpacked = 1,
    /// It is part of a decoded batch, of which a reader holds two for each track.
    Decoded = 5,
    /// It is held in memory and parsed into something larger, as a schema is.
    Parsed = 16,
}

/// The limit for one file. It displays as the message for a file that is over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    stored_bytes: u64,
}

impl Budget {
    /// The budget of a file that takes this much on the disk, before any unpacking.
    pub(crate) fn of(stored_bytes: u64) -> Self {
        Self { stored_bytes }
    }

    /// The most bytes that may be used at this cost.
    pub(crate) fn bytes(self, cost: Cost) -> u64 {
        if std::env::var_os(OVERRIDE).is_some() {
            return u64::MAX;
        }
        self.stored_bytes.saturating_mul(PER_STORED_BYTE).saturating_add(BASE) / cost as u64
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "it unpacks to far more than a file of {} bytes should; if you trust it, set {OVERRIDE}=1",
            self.stored_bytes
        )
    }
}
