//! What a recording has taken so far, or in all.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What a recording has taken.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The names of its sources.
    pub providers: Vec<String>,
    /// Chunks stored.
    pub chunks: u64,
    /// Their size before compression.
    pub bytes: u64,
    /// Events stored, by sources that can tell without decoding.
    pub events: u64,
    /// Events that such sources know to be lost.
    pub lost: u64,
    /// How long it ran.
    pub elapsed: Duration,
    /// What a user should know.
    pub warnings: Vec<String>,
}
