//! A store for a process that asks several questions of one trace.

use std::sync::{PoisonError, RwLock};

use hvtrace_model::CheckpointStore;

/// Keeps checkpoints for as long as it lives.
#[derive(Default)]
pub struct CheckpointsInMemory(RwLock<Vec<u8>>);

impl CheckpointStore for CheckpointsInMemory {
    fn write(&self, bytes: Vec<u8>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = bytes;
    }

    fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let bytes = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let rest = bytes.get(usize::try_from(offset).ok()?..)?;
        Some(rest.get(..length)?.to_vec())
    }
}
