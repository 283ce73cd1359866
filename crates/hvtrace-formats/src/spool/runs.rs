//! Sorts each load of records and stores it, on another thread while the next load gathers.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::panic;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use hvtrace_model::{Place, Ticks};

use super::row;
use crate::input::Store;

const WRITE_BYTES: usize = 256 << 10;

/// A track's source and place.
pub(super) type TrackKey = (usize, Place);

/// Where a run's pieces lie in the store.
pub(super) type Run = Vec<Range<u64>>;

/// As many records as the spool keeps in memory.
#[derive(Default)]
pub(super) struct Load {
    pub rows: Vec<u8>,
    /// The time of each of a track's records, and where it starts in `rows`.
    pub tracks: BTreeMap<TrackKey, Vec<(Ticks, usize)>>,
}

#[derive(Default)]
pub(super) struct TrackRuns {
    pub runs: Vec<Run>,
    /// The last time of the last run.
    last: Ticks,
}

/// All that has been stored.
#[derive(Default)]
pub(super) struct Stored {
    pub store: Store,
    pub tracks: BTreeMap<TrackKey, TrackRuns>,
}

#[derive(Default)]
struct Shared {
    /// The load that is to be stored. Afterwards it is empty, and its room is used again.
    load: Load,
    stored: Stored,
    failure: Option<io::Error>,
}

#[derive(Default)]
pub(super) struct RunWriter {
    shared: Arc<Mutex<Shared>>,
    worker: Option<JoinHandle<()>>,
}

impl RunWriter {
    /// Exchanges a full `load` for an empty one.
    pub fn exchange(&mut self, load: &mut Load) {
        self.wait();
        std::mem::swap(load, &mut lock(&self.shared).load);
        let shared = Arc::clone(&self.shared);
        self.worker = thread::Builder::new().spawn(move || lock(&shared).store_load()).ok();
    }

    /// Stores the `last` load too.
    pub fn finish(mut self, last: Load) -> io::Result<Stored> {
        self.wait();
        let mut shared = std::mem::take(&mut *lock(&self.shared));
        shared.load = last;
        shared.store_load();
        shared.failure.map_or(Ok(shared.stored), Err)
    }

    /// Waits until the load is stored, or stores it if no thread could start.
    fn wait(&mut self) {
        match self.worker.take() {
            Some(worker) => worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
            None => lock(&self.shared).store_load(),
        }
    }
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    fn store_load(&mut self) {
        for (key, records) in std::mem::take(&mut self.load.tracks) {
            if self.failure.is_none() {
                self.failure = self.stored.add(key, records, &self.load.rows).err();
            }
        }
        self.load.rows.clear();
    }
}

impl Stored {
    fn add(
        &mut self,
        key: TrackKey,
        mut records: Vec<(Ticks, usize)>,
        rows: &[u8],
    ) -> io::Result<()> {
        records.sort_unstable();
        let (Some(&(first, _)), Some(&(last, _))) = (records.first(), records.last()) else {
            return Ok(());
        };
        let start = self.store.len();
        let mut sorted = Vec::new();
        for (_, at) in records {
            let length = row::length(&rows[at..]).expect("the row was written whole");
            sorted.extend_from_slice(&rows[at..at + length]);
            if sorted.len() >= WRITE_BYTES {
                self.store.append(&sorted)?;
                sorted.clear();
            }
        }
        self.store.append(&sorted)?;

        let piece = start..self.store.len();
        let track = self.tracks.entry(key).or_default();
        match track.runs.last_mut().filter(|_| track.last <= first) {
            Some(run) => run.push(piece),
            None => track.runs.push(vec![piece]),
        }
        track.last = last;
        Ok(())
    }
}
