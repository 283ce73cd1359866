//! How checkpoints lie in their store: a header, an index, and blobs that are loaded one by one.
//!
//! Everything has a checksum. What fails it is not used, and the trace is read whole.

use std::marker::PhantomData;
use std::sync::Arc;

use hvtrace_model::{CheckpointStore, Saved, Totals, Trace};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::crossing::{CrossingDelay, CrossingFacts};
use super::ties::Beginnings;
use crate::machine::Machine;
use crate::merge::ActivityBookmark;
use crate::time::Moment;

/// The index's length and its checksum.
const HEADER_BYTES: usize = 8;

#[derive(Serialize, Deserialize)]
pub(super) struct Index {
    /// See [`fingerprint`].
    pub fingerprint: u32,
    pub checkpoints: Vec<Checkpoint>,
    /// For each piece.
    pub beginnings: Vec<Beginnings>,
    pub finished: Blob<Machine>,
    pub totals: Totals,
    /// See [`crate::Observer::memo`].
    pub memo: Option<Blob<Saved>>,
    pub has_devices: bool,
    pub has_writers: bool,
    pub has_messages: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// No activity before it is later than this.
    pub time: Moment,
    /// Of the events known to lie before it, how many are stamped earlier than the one before them.
    pub backward_steps: u64,
    /// Some track is inside a gap, or inside a span that it has marked.
    pub is_inside_pair: bool,
    pub start: Blob<Start>,
    pub end: Blob<End>,
    pub delays: Blob<Vec<CrossingDelay>>,
}

/// What it takes to start at a checkpoint.
#[derive(Serialize, Deserialize)]
pub(super) struct Start<M = Machine> {
    pub machine: M,
    pub tracks: Vec<TrackStart>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TrackStart {
    /// It lies at or before the checkpoint.
    pub bookmark: Arc<ActivityBookmark>,
    /// How many of the track's activities come before the checkpoint.
    pub activities: u64,
}

/// What it takes to stop at a checkpoint.
#[derive(Serialize, Deserialize)]
pub(super) struct End {
    pub tracks: Vec<TrackEnd>,
    /// In the order in which they were told.
    pub facts: Vec<Blob<CrossingFacts>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct TrackEnd {
    /// How many of the track's activities come before the checkpoint.
    pub activities: u64,
    /// How many of its batches hold those, and every entry that is no later.
    pub batches: u64,
}

/// Where a `T` lies, counted from the end of the index.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Blob<T> {
    offset: u64,
    length: usize,
    checksum: u32,
    holds: PhantomData<fn() -> T>,
}

/// Blobs that wait for their index.
#[derive(Default)]
pub(super) struct Blobs {
    bytes: Vec<u8>,
    /// The latest blob, before it was compressed.
    plain: Vec<u8>,
}

impl Blobs {
    /// `value` is a `T`, or one that borrows its machine.
    pub fn add<T>(&mut self, value: &impl Serialize) -> Blob<T> {
        self.plain.clear();
        self.plain = serialise(value, std::mem::take(&mut self.plain));
        let packed = lz4_flex::compress_prepend_size(&self.plain);
        let offset = self.bytes.len() as u64;
        self.bytes.extend_from_slice(&packed);
        Blob {
            offset,
            length: packed.len(),
            checksum: crc32fast::hash(&packed),
            holds: PhantomData,
        }
    }

    /// The size of the latest blob, before it was compressed.
    pub fn latest_size(&self) -> usize {
        self.plain.len()
    }

    pub fn write(self, index: &Index, store: &dyn CheckpointStore) {
        let index = serialise(index, Vec::new());
        let header = [index.len() as u32, crc32fast::hash(&index)].map(u32::to_le_bytes).concat();
        let mut bytes = self.bytes;
        bytes.splice(0..0, header.into_iter().chain(index));
        store.write(bytes);
    }
}

/// Appends `value` to `bytes`.
pub(super) fn serialise(value: &impl Serialize, bytes: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, bytes).expect("the engine's types know the lengths of their lists")
}

/// Tells apart two readings of the same files. A schema that lies beside them may have changed.
pub(super) fn fingerprint(trace: &Trace) -> u32 {
    let places: Vec<_> = trace.tracks().iter().map(|track| (track.source, track.place)).collect();
    crc32fast::hash(&serialise(&(&trace.clock, trace.sources(), places), Vec::new()))
}

/// A store whose index has been read.
pub(super) struct Stored<'a> {
    store: &'a dyn CheckpointStore,
    index: Index,
    blobs_start: u64,
}

impl<'a> Stored<'a> {
    pub fn open(store: &'a dyn CheckpointStore) -> Option<Self> {
        let header = store.read(0, HEADER_BYTES)?;
        let ([length, checksum], []) = header.as_chunks() else { return None };
        let length = u32::from_le_bytes(*length) as usize;
        let index =
            read_checked(store, HEADER_BYTES as u64, length, u32::from_le_bytes(*checksum))?;
        let index = postcard::from_bytes(&index).ok()?;
        Some(Self { store, index, blobs_start: (HEADER_BYTES + length) as u64 })
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn load<T: DeserializeOwned>(&self, blob: &Blob<T>) -> Option<T> {
        let offset = self.blobs_start + blob.offset;
        let packed = read_checked(self.store, offset, blob.length, blob.checksum)?;
        postcard::from_bytes(&lz4_flex::decompress_size_prepended(&packed).ok()?).ok()
    }
}

fn read_checked(
    store: &dyn CheckpointStore,
    offset: u64,
    length: usize,
    checksum: u32,
) -> Option<Vec<u8>> {
    store.read(offset, length).filter(|bytes| crc32fast::hash(bytes) == checksum)
}
