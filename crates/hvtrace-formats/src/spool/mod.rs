//! Sorts records that come in any order into tracks, in bounded memory.
//!
//! Records gather in memory. Whenever that is full, each track's are sorted and stored as a *run*;
//! a track's cursor merges its runs. Runs that continue each other count as one, so a file that
//! was in order costs no merging.

mod merge;
mod row;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use hvtrace_model::{EventType, Mark, Place, Ticks, Track};

use crate::input::Store;
use crate::{Error, Input, Result};
use merge::Merge;
use row::Row;

/// What [`Spool::new`] keeps in memory.
const MEMORY_BYTES: usize = 16 << 20;
const WRITE_BYTES: usize = 256 << 10;
/// Each track costs a reader a batch, so a file must not be able to name millions.
const MAX_TRACKS: usize = 1 << 14;

/// Where a run's pieces lie in the store.
type Run = Vec<Range<u64>>;

#[derive(Default)]
struct Gathered {
    /// The time of each record in memory, and where it starts in the spool's `rows`.
    rows: Vec<(Ticks, usize)>,
    runs: Vec<Run>,
    /// The last time of the last run.
    last: Ticks,
}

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
    tracks: BTreeMap<(usize, Place), Gathered>,
    rows: Vec<u8>,
    count: usize,
    memory_bytes: usize,
    store: Store,
    failure: Option<io::Error>,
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
        let (tracks, rows, store) = Default::default();
        Self { tracks, rows, count: 0, memory_bytes, store, failure: None, homeless: 0 }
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
    pub fn finish(mut self, input: &Input) -> Result<Vec<Track>> {
        self.spill();
        if let Some(cause) = self.failure {
            return Err(Error::io(input.name(), cause));
        }
        if self.homeless > 0 {
            input.diagnostics().damage("too_many_tracks", 0, || {
                let count = self.homeless;
                format!("{count} records were skipped: the limit is {MAX_TRACKS} CPUs or rings")
            });
        }
        let store = Arc::new(self.store);
        let all_runs = self.tracks.values().map(|gathered| gathered.runs.len()).sum::<usize>();
        let read_bytes = (MEMORY_BYTES / all_runs.max(1)).clamp(1 << 10, 64 << 10);
        let track = |((source, place), Gathered { runs, .. })| {
            let (store, log) = (Arc::clone(&store), input.diagnostics().clone());
            Track::new(source, place, move || Merge::new(&store, &runs, read_bytes, &log))
        };
        Ok(self.tracks.into_iter().map(track).collect())
    }

    fn add(&mut self, source: usize, place: Place, row: &Row<'_>) {
        if self.tracks.len() == MAX_TRACKS && !self.tracks.contains_key(&(source, place)) {
            self.homeless += 1;
            return;
        }
        self.tracks.entry((source, place)).or_default().rows.push((row.time, self.rows.len()));
        row.write(&mut self.rows);
        self.count += 1;
        if self.rows.len() + self.count * size_of::<(Ticks, usize)>() >= self.memory_bytes {
            self.spill();
        }
    }

    fn spill(&mut self) {
        let mut sorted = Vec::new();
        let mut write = |store: &mut Store, sorted: &mut Vec<u8>| {
            if self.failure.is_none() {
                self.failure = store.append(sorted).err();
            }
            sorted.clear();
        };
        for track in self.tracks.values_mut() {
            let mut rows = std::mem::take(&mut track.rows);
            rows.sort_unstable();
            let (Some(&(first, _)), Some(&(last, _))) = (rows.first(), rows.last()) else {
                continue;
            };
            let start = self.store.len();
            for (_, at) in rows {
                let length = row::length(&self.rows[at..]).expect("the row was written whole");
                sorted.extend_from_slice(&self.rows[at..at + length]);
                if sorted.len() >= WRITE_BYTES {
                    write(&mut self.store, &mut sorted);
                }
            }
            write(&mut self.store, &mut sorted);
            let piece = start..self.store.len();
            match track.runs.last_mut().filter(|_| track.last <= first) {
                Some(run) => run.push(piece),
                None => track.runs.push(vec![piece]),
            }
            track.last = last;
        }
        self.rows.clear();
        self.count = 0;
    }
}
