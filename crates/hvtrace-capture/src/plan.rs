//! All that decides a capture, as data: it is saved in files and sent to agents.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Cannot, Compression, Error, Filter, Period, Result, Size, Sources};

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
    pub sources: Sources,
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
        let counts = [("buffers", self.buffers, 1), ("producer-buffers", self.producer_buffers, 2)];
        for (name, count, least) in counts {
            if count.is_some_and(|count| !(least..=MOST_BUFFERS).contains(&count)) {
                return Err(Error::new(format!("{name} must be from {least} to {MOST_BUFFERS}")));
            }
        }
        if !matches!(self.policy.as_deref(), None | Some("overwrite" | "discard" | "wait")) {
            return Err(Error::new("the policy must be overwrite, discard or wait"));
        }
        match self.max_chunks {
            Some(0) => Err(Error::new("max-chunks must be 1 or more")),
            _ => Ok(()),
        }
    }
}

/// A saved capture: a [`Plan`], where it runs and where its trace goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Configuration {
    /// The trace file.
    pub output: Option<std::path::PathBuf>,
    /// The agent, as [`crate::remote::Address`] writes it.
    pub remote: Option<String>,
    /// The file that holds the agent's key.
    pub key: Option<std::path::PathBuf>,
    /// Record into this file in the agent's directory, and fetch it afterwards.
    pub on_target: Option<String>,
    /// The rest.
    pub record: Plan,
    /// What a flight recorder keeps, and when it saves that.
    pub flight: Option<Flight>,
}

/// The flags of `record --flight`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Flight {
    /// How much is kept. It has no default.
    pub window: Option<Period>,
    /// When to save.
    pub triggers: Vec<String>,
    /// How long to go on after a trigger.
    pub after: Option<Period>,
    /// Go on after saving.
    pub repeat: bool,
    /// The most that the window may hold.
    pub max_memory: Option<Size>,
    /// The most that the saved files may take.
    pub max_disk: Option<Size>,
}

impl Configuration {
    /// Writes a TOML file.
    pub fn save(&self, path: &Path) -> Result<()> {
        let text = toml::to_string(self).map_err(std::io::Error::other);
        let written = text.and_then(|text| std::fs::write(path, text));
        written.cannot(format_args!("write {}", path.display()))
    }
}
