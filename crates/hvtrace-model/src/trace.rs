//! An opened trace: its sources, and tracks that can be read any number of times.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Activities, Batch, CheckpointStore, Clock, Diagnostics, Interpreter, Interpreters, Saved,
    Source, SystemId, Ticks, Topic,
};

/// Reads one track from its start.
pub trait Cursor: Send {
    /// Pushes the next records on `batch`, which has none. Returns `false` at the end of the track,
    /// where what it has just pushed still counts. Damage goes to [`Diagnostics`], and is skipped.
    fn next_batch(&mut self, batch: &mut Batch) -> bool;

    /// As [`Cursor::next_batch`], but appends what the records mean, and leaves only their tally in
    /// `batch`. A format may do both in one loop; the result must be what `interpreter` would give.
    fn next_activities(
        &mut self,
        batch: &mut Batch,
        interpreter: &mut dyn Interpreter,
        out: &mut Activities,
    ) -> bool {
        let more = self.next_batch(batch);
        interpreter.interpret_batch(batch, out);
        more
    }

    /// Where it is in its track; `None` if the format cannot go back to a place.
    fn save(&self) -> Option<Saved> {
        None
    }

    /// Moves a new cursor to where another of the same track was saved.
    fn restore(&mut self, _saved: &Saved) -> Option<()> {
        None
    }
}

/// Where a track was logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// On this physical CPU. Tracks of any source that name one CPU share a [`Lane`].
    Cpu(u32),
    /// In this ring of a process, by one thread at a time.
    Ring(u32),
}

/// One writer's records, in time order.
#[derive(Clone)]
pub struct Track {
    /// Its index in [`Trace::sources`].
    pub source: usize,
    /// Where it was logged.
    pub place: Place,
    open: Arc<dyn Fn() -> Box<dyn Cursor> + Send + Sync>,
}

impl Track {
    /// A track that `open` reads from its start, each time it is called.
    pub fn new<C: Cursor + 'static>(
        source: usize,
        place: Place,
        open: impl Fn() -> C + Send + Sync + 'static,
    ) -> Self {
        Self { source, place, open: Arc::new(move || Box::new(open())) }
    }

    /// A small track whose records `fill` pushes once.
    pub fn in_memory(source: usize, place: Place, fill: impl FnOnce(&mut Batch)) -> Self {
        let mut whole = Batch::default();
        fill(&mut whole);
        let whole = Arc::new(whole);
        Self::new(source, place, move || Replay { whole: Arc::clone(&whole), next: 0 })
    }

    /// A cursor at its start, to wrap in another. To read it, take [`Track::reader`].
    pub fn cursor(&self) -> Box<dyn Cursor> {
        (self.open)()
    }
}

struct Replay {
    whole: Arc<Batch>,
    next: usize,
}

impl Cursor for Replay {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        batch.bytes.clear();
        while let Some(entry) = self.whole.get(self.next).filter(|_| batch.len() < 1024) {
            self.next += 1;
            batch.push_entry(&entry);
        }
        self.next < self.whole.len()
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&self.next)
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        self.next = saved.load()?;
        Some(())
    }
}

/// Somewhere that does one thing at a time: a physical CPU, or a process's ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lane {
    /// The number shown as `cpu`, which no other lane has. Rings are numbered after their system's
    /// physical CPUs, and a later system's lanes after those.
    pub cpu: u32,
    /// The system that it belongs to.
    pub system: SystemId,
    /// The number that its own system gives it.
    pub number: u32,
    /// Whether it is a physical CPU.
    pub physical: bool,
}

/// Where an entry or an activity comes from, as dense indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Index in [`Trace::tracks`].
    pub track: usize,
    /// Index in [`Trace::sources`].
    pub source: usize,
    /// Index in [`Trace::lanes`].
    pub lane: usize,
    /// The lane's [`Lane::cpu`].
    pub cpu: u32,
}

/// One or more sources on one timeline.
#[derive(Clone)]
pub struct Trace {
    /// The file format, as `--input-format` names it.
    pub format: String,
    /// The clock of all tracks. The first source added sets it.
    pub clock: Clock,
    /// What was found wrong so far. Reading adds to it.
    pub diagnostics: Diagnostics,
    /// Threads that may work beside the caller's. With 0 nothing is read early, as live tracks need.
    pub workers: usize,
    /// Where a pass leaves checkpoints, and a later one finds them.
    pub checkpoints: Option<Arc<dyn CheckpointStore>>,
    /// The times of its first and its last event, where an earlier pass has found them.
    pub known_times: Option<RangeInclusive<Ticks>>,
    sources: Vec<Source>,
    interpreters: Vec<Interpreters>,
    adapt_interpreter: Option<Arc<AdaptInterpreter>>,
    tracks: Vec<Track>,
    grows: bool,
}

/// Takes a track's index and a new interpreter of its source, and gives the one to use.
type AdaptInterpreter = dyn Fn(usize, Box<dyn Interpreter>) -> Box<dyn Interpreter> + Send + Sync;

impl Trace {
    /// A trace with no source yet.
    pub fn new(format: &str) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            format: format.into(),
            clock: Clock::default(),
            diagnostics: Diagnostics::default(),
            workers: cores - 1,
            checkpoints: None,
            known_times: None,
            sources: Vec::new(),
            interpreters: Vec::new(),
            adapt_interpreter: None,
            tracks: Vec::new(),
            grows: false,
        }
    }

    /// One that describes a recording still being made. Its lanes stay in order of arrival, so
    /// that a later track changes no index.
    pub fn growing(format: &str) -> Self {
        Self { workers: 0, grows: true, ..Self::new(format) }
    }

    /// Replaces source `index` with all that is now known of it.
    pub fn update_source(&mut self, index: usize, mut source: Source, interpreters: Interpreters) {
        interpreters().declare(&mut source);
        if index == 0 {
            self.clock = source.clock.clone();
        }
        (self.sources[index], self.interpreters[index]) = (source, interpreters);
    }

    /// Adds a source, and returns its index for [`Track::source`].
    pub fn add_source(&mut self, mut source: Source, interpreters: Interpreters) -> usize {
        interpreters().declare(&mut source);
        if self.sources.is_empty() {
            self.clock = source.clock.clone();
        }
        self.sources.push(source);
        self.interpreters.push(interpreters);
        self.sources.len() - 1
    }

    /// Adds a track. At equal times, tracks are read in the order in which they were added.
    ///
    /// # Panics
    /// If its source has not been added.
    pub fn add_track(&mut self, track: Track) {
        assert!(track.source < self.sources.len(), "a track's source is added first");
        self.tracks.push(track);
    }

    /// The same trace, with each track read through the cursor that `open` makes from it and its
    /// index. That may give other entries, so what earlier passes have found is left behind.
    pub fn through<C: Cursor + 'static>(
        &self,
        open: impl Fn(usize, &Track) -> C + Send + Sync + 'static,
    ) -> Self {
        let open = Arc::new(open);
        let mut tracks = Vec::new();
        for (index, track) in self.tracks.iter().enumerate() {
            let open = Arc::clone(&open);
            let original = track.clone();
            tracks.push(Track::new(track.source, track.place, move || open(index, &original)));
        }
        Self { tracks, checkpoints: None, known_times: None, ..self.clone() }
    }

    /// From now on, each track's interpreter is what `adapt` makes of a new one and the track's index.
    pub fn adapt_interpreters(
        &mut self,
        adapt: impl Fn(usize, Box<dyn Interpreter>) -> Box<dyn Interpreter> + Send + Sync + 'static,
    ) {
        self.adapt_interpreter = Some(Arc::new(adapt));
    }

    /// From now on, reads track `index` through the cursors that `open` makes.
    pub fn replace_cursor<C: Cursor + 'static>(
        &mut self,
        index: usize,
        open: impl Fn() -> C + Send + Sync + 'static,
    ) {
        let track = &mut self.tracks[index];
        *track = Track::new(track.source, track.place, open);
    }

    /// The producers.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The producers, to change what their interpreters do not depend on, such as their system.
    pub fn sources_mut(&mut self) -> &mut [Source] {
        &mut self.sources
    }

    /// What makes the interpreters of source `source`.
    pub fn interpreters(&self, source: usize) -> &Interpreters {
        &self.interpreters[source]
    }

    /// The tracks of all sources.
    pub fn tracks(&self) -> &[Track] {
        &self.tracks
    }

    /// How to switch on the events of `topic`; `None` if no source has such events.
    pub fn how_to_enable(&self, topic: Topic) -> Option<&str> {
        self.sources.iter().find_map(|source| source.topics.get(&topic)).map(String::as_str)
    }

    /// A fresh interpreter for each track.
    pub fn track_interpreters(&self) -> Vec<Box<dyn Interpreter>> {
        let fresh = self.tracks.iter().map(|track| self.interpreters[track.source]());
        match &self.adapt_interpreter {
            Some(adapt) => fresh.enumerate().map(|(index, own)| adapt(index, own)).collect(),
            None => fresh.collect(),
        }
    }

    /// The CPUs in order, then the rings.
    pub fn lanes(&self) -> Vec<Lane> {
        let by_index: BTreeMap<_, _> = self.lanes_by_key().into_values().collect();
        by_index.into_values().collect()
    }

    /// The origin of each track's entries.
    pub fn origins(&self) -> Vec<Origin> {
        let lanes = self.lanes_by_key();
        let mut origins = Vec::with_capacity(self.tracks.len());
        for (index, track) in self.tracks.iter().enumerate() {
            let (lane, Lane { cpu, .. }) = lanes[&self.lane_key(track)];
            origins.push(Origin { track: index, source: track.source, lane, cpu });
        }
        origins
    }

    /// Each lane with its index.
    fn lanes_by_key(&self) -> BTreeMap<LaneKey, (usize, Lane)> {
        let keys: BTreeSet<_> = self.tracks.iter().map(|track| self.lane_key(track)).collect();
        let mut lanes = BTreeMap::new();
        let mut next_free = 0u32;
        for (index, key) in keys.into_iter().enumerate() {
            let cpu = key.number.max(next_free);
            next_free = cpu.saturating_add(1);
            let physical = key.ring_of.is_none();
            let lane = Lane { cpu, system: key.system, number: key.number, physical };
            lanes.insert(key, (index, lane));
        }
        if self.grows {
            let mut seen = BTreeSet::new();
            let keys = self.tracks.iter().map(|track| self.lane_key(track));
            for (index, key) in keys.filter(|&key| seen.insert(key)).enumerate() {
                lanes.entry(key).and_modify(|lane| lane.0 = index);
            }
        }
        lanes
    }

    fn lane_key(&self, track: &Track) -> LaneKey {
        let system = self.sources[track.source].system.id;
        match track.place {
            Place::Cpu(number) => LaneKey { system, ring_of: None, number },
            Place::Ring(number) => LaneKey { system, ring_of: Some(track.source), number },
        }
    }
}

/// What the tracks of one lane have in common. Lanes are numbered in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LaneKey {
    system: SystemId,
    /// The source that owns a ring; `None` for a CPU.
    ring_of: Option<usize>,
    number: u32,
}
