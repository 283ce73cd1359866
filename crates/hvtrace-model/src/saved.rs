//! The state of a reader as bytes, so that reading can go on later, or in another process.
//!
//! It is no stored format. Only the build that wrote it reads it, and only for the same files.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Some state, serialised. The default is the state of something that has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Saved(#[serde(with = "serde_bytes")] Vec<u8>);

impl Saved {
    /// Saves `state`.
    pub fn of(state: &impl Serialize) -> Option<Self> {
        postcard::to_allocvec(state).ok().map(Self)
    }

    /// The state that was saved, which must be asked for by the same type.
    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        postcard::from_bytes(&self.0).ok()
    }
}

/// Keeps the engine's checkpoints of one trace, from one pass to the next.
pub trait CheckpointStore: Send + Sync {
    /// Replaces what it holds. A store that cannot do so costs only time.
    fn write(&self, bytes: Vec<u8>);

    /// Some of the bytes last written; `None` if it does not hold them.
    fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>>;

    /// The fewest activities between two checkpoints. A window costs about this many besides its own.
    fn spacing(&self) -> u64 {
        1 << 18
    }
}
