//! All that decides a capture, as data: it is saved in files and sent to agents.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Compression, Error, Filter, Period, Result, Size};

/// The size of one of the recorder's buffers.
const BUFFER_BYTES: usize = 64 << 10;
const DEFAULT_BUFFERS: u32 = 128;
/// The most buffers of either kind: 1 GiB of the recorder's.
const MOST_BUFFERS: u32 = 16_384;
const DEFAULT_FLUSH: Duration = Duration::from_millis(100);

/// What to record, and for how long.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Plan {
    /// Stop after this long.
    pub duration: Option<Period>,
    /// Stop with the chunk that brings the total to this size, before compression.
    pub max_size: Option<Size>,
    /// Stop after this many chunks.
    pub max_chunks: Option<u64>,
    /// How often part-filled chunks are taken: 100 ms by default.
    pub flush: Option<Period>,
    /// Chunks in each ring of a producer that is sized when the recording starts.
    pub producer_buffers: Option<u32>,
    /// What such a producer does when a ring is full: `overwrite`, `discard` or `wait`.
    pub policy: Option<String>,
    /// Start even if no process has a pool yet, and go on after the last has ended.
    pub wait: bool,
    /// Buffers of 64 KiB between the producers and a link, or for `ring`: 128 by default.
    pub buffers: Option<u32>,
    /// Keep only the last `buffers`, and write them at the end.
    pub ring: bool,
    /// Leave out what a running producer's rings already hold.
    pub from_now: bool,
    /// How chunks are compressed.
    pub compress: Compression,
    /// The producers.
    #[cfg(feature = "full")]
    pub sources: crate::Sources,
    /// Switches that hold while recording.
    pub filter: Filter,
    /// Facts to store with every source.
    pub attributes: BTreeMap<String, String>,
}

impl Plan {
    /// See [`Plan::flush`].
    pub fn flush_period(&self) -> Duration {
        self.flush.map_or(DEFAULT_FLUSH, |period| period.0.max(Duration::from_millis(1)))
    }

    /// The size of [`Plan::buffers`] together.
    pub fn buffer_bytes(&self) -> usize {
        self.buffers.unwrap_or(DEFAULT_BUFFERS) as usize * BUFFER_BYTES
    }

    /// Refuses numbers that make no sense.
    pub fn check(&self) -> Result<()> {
        check_count("buffers", self.buffers, 1)?;
        check_count("producer-buffers", self.producer_buffers, 2)?;
        if !matches!(self.policy.as_deref(), None | Some("overwrite" | "discard" | "wait")) {
            return Err(Error::UnknownPolicy);
        }
        if self.max_chunks == Some(0) {
            return Err(Error::NoChunks);
        }
        Ok(())
    }
}

fn check_count(setting: &'static str, count: Option<u32>, least: u32) -> Result<()> {
    match count {
        Some(count) if !(least..=MOST_BUFFERS).contains(&count) => {
            Err(Error::OutOfRange { setting, least, most: MOST_BUFFERS })
        }
        _ => Ok(()),
    }
}
