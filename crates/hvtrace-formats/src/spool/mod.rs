//! Sorts records that come in any order into tracks, in bounded memory.
//!
//! Records gather in memory. Whenever that is full, each track's are sorted and stored as a *run*;
//! a track's cursor merges its runs. Runs that continue each other count as one, so a file that
//! was in order costs no merging.

mod merge;
mod row;
mod runs;

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use hvtrace_model::{EventType, Mark, Place, Ticks, Track};

use crate::{Error, Input, Result};
use merge::Merge;
use row::Row;
use runs::{Load, RunWriter, Stored, TrackKey, TrackRuns};

/// What [`Spool::new`] sorts at a time. It holds two such loads.
const MEMORY_BYTES: usize = 16 << 20;
/// Each track costs a reader a batch, so a file must not be able to name millions.
const MAX_TRACKS: usize = 1 << 14;

/// Takes records in any order, and gives tracks in time order. Equal times keep their order.
///
/// ```
/// use hvtrace_formats::{Input, Spool};
/// use hvtrace_model::{Batch, Place};
///
/// let mut spool = Spool::new();
/// spool.push(0, Place::Cpu(1), 20, 7, None, b"late");
/// spool.push(0, Place::Cpu(1), 10, 7, None, b"early");
/// let tracks = spool.finish(&Input::from_bytes("log", ""))?;
///
/// let mut batch = Batch::default();
/// tracks[0].reader().read(&mut batch);
/// assert_eq!(batch.iter().map(|entry| entry.time()).collect::<Vec<_>>(), [10, 20]);
/// # Ok::<(), hvtrace_formats::Error>(())
/// ```
pub struct Spool {
    tracks: BTreeSet<TrackKey>,
    load: Load,
    records_in_load: usize,
    memory_bytes: usize,
    writer: RunWriter,
    /// Records dropped for want of a track.
    homeless: u64,
}

impl Default for Spool {
    fn default() -> Self {
        Self::new()
    }
}

impl Spool {
    /// A spool that sorts 16 MiB at a time.
    pub fn new() -> Self {
        Self::with_memory(MEMORY_BYTES)
    }

    /// A spool that sorts about `memory_bytes` at a time.
    pub fn with_memory(memory_bytes: usize) -> Self {
        Self {
            tracks: BTreeSet::new(),
            load: Load::default(),
            records_in_load: 0,
            memory_bytes,
            writer: RunWriter::default(),
            homeless: 0,
        }
    }

    /// Adds an event of the source with index `source`. With no `seq`, it is numbered after the
    /// event before it in time.
    pub fn push(
        &mut self,
        source: usize,
        place: Place,
        time: Ticks,
        id: u32,
        seq: Option<u64>,
        payload: &[u8],
    ) {
        let id = id.min(EventType::ID_LIMIT - 1);
        self.add(source, place, &Row { time, id, number: seq, payload });
    }

    /// Adds a mark. For a loss, prefer [`Spool::push_loss`].
    pub fn push_mark(&mut self, source: usize, place: Place, time: Ticks, mark: Mark) {
        let (id, argument) = mark.encode();
        self.add(source, place, &Row { time, id, number: Some(argument), payload: &[] });
    }

    /// Says that `count` events were lost between the track's last event before `until`, and then.
    pub fn push_loss(&mut self, source: usize, place: Place, until: Ticks, count: Option<u64>) {
        self.add(source, place, &Row { time: until, id: row::LOSS, number: count, payload: &[] });
    }

    /// The tracks, by source and place. It fails if the temporary file could not be written.
    /// `input` names the file in errors, and takes the diagnostics.
    pub fn finish(self, input: &Input) -> Result<Vec<Track>> {
        let stored = self.writer.finish(self.load);
        let Stored { store, tracks } = stored.map_err(|cause| Error::io(input.name(), cause))?;
        if self.homeless > 0 {
            input.diagnostics().damage("too_many_tracks", 0, || {
                let count = self.homeless;
                format!("{count} records were skipped: the limit is {MAX_TRACKS} CPUs or rings")
            });
        }
        let store = Arc::new(store);
        let all_runs = tracks.values().map(|track| track.runs.len()).sum::<usize>();
        let read_bytes = (MEMORY_BYTES / all_runs.max(1)).clamp(1 << 10, 64 << 10);
        let track = |((source, place), TrackRuns { runs, .. })| {
            let (store, log) = (Arc::clone(&store), input.diagnostics().clone());
            Track::new(source, place, move || Merge::new(&store, &runs, read_bytes, &log))
        };
        Ok(tracks.into_iter().map(track).collect())
    }

    fn add(&mut self, source: usize, place: Place, row: &Row<'_>) {
        let key = (source, place);
        let records = match self.load.tracks.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(_) if self.tracks.len() == MAX_TRACKS && !self.tracks.contains(&key) => {
                self.homeless += 1;
                return;
            }
            Entry::Vacant(entry) => {
                self.tracks.insert(key);
                entry.insert(Vec::new())
            }
        };
        records.push((row.time, self.load.rows.len()));
        row.write(&mut self.load.rows);
        self.records_in_load += 1;
        let bytes = self.load.rows.len() + self.records_in_load * size_of::<(Ticks, usize)>();
        if bytes >= self.memory_bytes {
            self.writer.exchange(&mut self.load);
            self.records_in_load = 0;
        }
    }
}
