//! Puts a recording in time order while it is being made.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::time::{Duration, Instant};

use hvtrace_engine::Tournament;
use hvtrace_model::{Batch, ClockMap, Entry, Event, Origin, Ticks, Trace, Track};

use super::{Item, Stream};

/// A track that has been silent this long while others spoke is no longer waited for.
const PATIENCE: Duration = Duration::from_secs(1);
/// Nor is any, once this many entries wait.
const MOST_WAITING: usize = 2 << 20;

/// Takes the entries of a [`Live`] recording.
pub trait LiveConsumer {
    /// A source or a track was added, or a source has changed. Earlier indices keep their meaning.
    /// The trace only describes the recording: its tracks are empty.
    fn reshape(&mut self, trace: &Trace);

    /// The next entry, on the trace's clock. `arrived` is the stamp that its batch was given.
    fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>, arrived: Instant);
}

struct Queue {
    batches: VecDeque<(Instant, Batch)>,
    /// The next entry of the first batch.
    next: usize,
    /// The track is complete up to here.
    reached: Ticks,
    heard: Instant,
}

/// Merges the tracks of a [`Stream`]. An entry is passed on once every track has got that far.
pub struct Live<R> {
    stream: Stream<R>,
    trace: Trace,
    /// From the stream's numbers to the trace's indices.
    sources: BTreeMap<usize, usize>,
    tracks: BTreeMap<usize, usize>,
    /// `None` for a clock that nothing relates to the first, until its first entry pins it.
    clocks: Vec<Option<ClockMap>>,
    origins: Vec<Origin>,
    queues: Vec<Queue>,
    waiting: usize,
    reshaped: bool,
}

impl<R: Read> Live<R> {
    /// Reads `.hvt` bytes from `reader`.
    pub fn new(reader: R) -> Self {
        Self {
            stream: Stream::new("the recording", reader),
            trace: Trace::growing("hvt"),
            sources: BTreeMap::new(),
            tracks: BTreeMap::new(),
            clocks: Vec::new(),
            origins: Vec::new(),
            queues: Vec::new(),
            waiting: 0,
            reshaped: false,
        }
    }

    /// The sources and tracks so far.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// The stamp of the oldest batch that has not been passed on whole.
    pub fn oldest_waiting(&self) -> Option<Instant> {
        self.queues.iter().filter_map(|queue| Some(queue.batches.front()?.0)).min()
    }

    /// Waits for the next frame, and passes on what it completes. `stamp` says when the bytes last
    /// read were recorded. Returns `false` at the end, having passed on everything.
    pub fn step(
        &mut self,
        stamp: impl FnOnce() -> Instant,
        consumer: &mut impl LiveConsumer,
    ) -> io::Result<bool> {
        let mut batch = Batch::default();
        let (item, now) = (self.stream.read(&mut batch)?, stamp());
        match item {
            Some(Item::Source(number)) => self.describe(number),
            Some(Item::Track { track, source, place }) => {
                self.tracks.insert(track, self.queues.len());
                self.trace.add_track(Track::in_memory(self.sources[&source], place, |_| {}));
                self.queues.push(Queue {
                    batches: VecDeque::new(),
                    next: 0,
                    reached: 0,
                    heard: now,
                });
                self.reshaped = true;
            }
            Some(Item::Entries(track)) => {
                let index = self.tracks[&track];
                let last = self.place(self.trace.tracks()[index].source, &batch);
                let queue = &mut self.queues[index];
                (queue.reached, queue.heard) = (queue.reached.max(last), now);
                self.waiting += batch.len();
                queue.batches.push_back((now, batch));
            }
            None => {}
        }
        let awaited = self.queues.iter().filter(|queue| now.duration_since(queue.heard) < PATIENCE);
        let may_wait = item.is_some() && self.waiting < MOST_WAITING;
        let horizon = awaited.map(|queue| queue.reached).min().filter(|_| may_wait);
        self.pass_on(horizon.unwrap_or(Ticks::MAX), consumer);
        Ok(item.is_some())
    }

    fn describe(&mut self, number: usize) {
        let Some(mut source) = self.stream.source(number).cloned() else { return };
        let interpreters = crate::interpreters(&mut source, &self.trace.diagnostics);
        match self.sources.get(&number) {
            Some(&index) => self.trace.update_source(index, source, interpreters),
            None => _ = self.sources.insert(number, self.trace.add_source(source, interpreters)),
        }
        let (leader, sources) = (&self.trace.clock, self.trace.sources());
        self.clocks.resize(sources.len(), None);
        for (source, map) in sources.iter().zip(&mut self.clocks) {
            *map = ClockMap::within_recording(&source.clock, leader).ok().or(map.take());
        }
        self.reshaped = true;
    }

    /// The end of `batch` on the trace's clock. A source with an unrelated clock starts now.
    fn place(&mut self, source: usize, batch: &Batch) -> Ticks {
        let time = |index| batch.get(index).map_or(0, |entry| entry.time());
        let clock = self.clocks[source].get_or_insert_with(|| {
            let now = self.queues.iter().map(|queue| queue.reached).max().unwrap_or(0);
            let rates = self.trace.sources()[source].clock.hz.zip(self.trace.clock.hz);
            ClockMap::pinned(time(0), now.into(), rates.unwrap_or((1, 1)))
        });
        clock.apply(time(batch.len() - 1))
    }

    /// The time of the track's next entry, on the trace's clock.
    fn head(&self, track: usize) -> Option<Ticks> {
        let queue = &self.queues[track];
        let time = queue.batches.front()?.1.get(queue.next)?.time();
        Some(self.clocks[self.origins[track].source].as_ref()?.apply(time))
    }

    fn pass_on(&mut self, horizon: Ticks, consumer: &mut impl LiveConsumer) {
        if std::mem::take(&mut self.reshaped) {
            self.origins = self.trace.origins();
            consumer.reshape(&self.trace);
        }
        let mut heads = Tournament::new((0..self.queues.len()).map(|track| self.head(track)));
        while let Some((track, time)) = heads.winner_and_time().filter(|&(_, time)| time <= horizon)
        {
            let queue = &mut self.queues[track];
            let (arrived, batch) = &queue.batches[0];
            if let Some(entry) = batch.get(queue.next) {
                let entry = match entry {
                    Entry::Event(event) => Entry::Event(Event { time, ..event }),
                    Entry::Mark(_, mark) => Entry::Mark(time, mark),
                };
                consumer.take(&self.trace, &self.origins[track], &entry, *arrived);
            }
            (queue.next, self.waiting) = (queue.next + 1, self.waiting - 1);
            if queue.next == batch.len() {
                queue.batches.pop_front();
                queue.next = 0;
            }
            heads.replace(track, self.head(track));
        }
    }
}
