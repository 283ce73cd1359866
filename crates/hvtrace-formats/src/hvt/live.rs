//! Puts a recording in time order while it is being made.
//!
//! Each system is merged by itself, so that a guest which lags, or lies about its time, holds up
//! neither its host nor another guest.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::time::{Duration, Instant};

use hvtrace_engine::Tournament;
use hvtrace_model::{Batch, ClockMap, Entry, Event, Origin, Place, SystemId, Ticks, Trace, Track};

use super::{Item, Stream};

/// A track that has been silent this long while others spoke is no longer waited for.
const PATIENCE: Duration = Duration::from_secs(1);
/// Nor is any, once this many entries wait.
const MOST_WAITING: usize = 2 << 20;
/// Nor is any of a guest's, once an entry has waited this long.
const GUEST_PATIENCE: Duration = Duration::from_secs(2);
/// How often the systems are looked at that have sent nothing.
const SWEEP_PERIOD: Duration = Duration::from_millis(100);

/// Takes the entries of a [`Live`] recording.
pub trait LiveConsumer {
    /// A source or a track was added, or a source has changed. Earlier indices keep their meaning.
    /// The trace only describes the recording: its tracks are empty.
    fn reshape(&mut self, trace: &Trace);

    /// The next entry of its system, on the trace's clock. `arrived` is the stamp that its batch was given.
    fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>, arrived: Instant);
}

struct Queue {
    system: SystemId,
    batches: VecDeque<(Instant, Batch)>,
    /// The next entry of the first batch.
    next: usize,
    /// The track is complete up to here.
    reached: Ticks,
    heard: Instant,
}

/// The tracks of one system.
#[derive(Default)]
struct Group {
    tracks: Vec<usize>,
    /// Entries in their queues.
    waiting: usize,
}

/// Merges the tracks of a [`Stream`]. An entry is passed on once every track of its system has got
/// that far.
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
    groups: BTreeMap<SystemId, Group>,
    last_sweep: Instant,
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
            groups: BTreeMap::new(),
            last_sweep: Instant::now(),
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
        let item = self.stream.read(&mut batch)?;
        let now = stamp();
        let mut speaker = None;
        match item {
            Some(Item::Source(number)) => self.describe(number),
            Some(Item::Track { track, source, place }) => self.add_track(track, source, place, now),
            Some(Item::Entries(track)) => speaker = Some(self.enqueue(track, batch, now)),
            None => {}
        }
        if std::mem::take(&mut self.reshaped) {
            self.origins = self.trace.origins();
            consumer.reshape(&self.trace);
        }

        let mut systems = Vec::from_iter(speaker);
        if item.is_none() || now.duration_since(self.last_sweep) >= SWEEP_PERIOD {
            self.last_sweep = now;
            systems = self.groups.keys().copied().collect();
        }
        for system in systems {
            let horizon = if item.is_some() { self.horizon(system, now) } else { None };
            self.pass_on(system, horizon.unwrap_or(Ticks::MAX), consumer);
        }
        Ok(item.is_some())
    }

    fn add_track(&mut self, number: usize, source: usize, place: Place, now: Instant) {
        let index = self.queues.len();
        let source = self.sources[&source];
        self.tracks.insert(number, index);
        self.trace.add_track(Track::in_memory(source, place, |_| {}));
        let system = self.trace.sources()[source].system.id;
        self.queues.push(Queue {
            system,
            batches: VecDeque::new(),
            next: 0,
            reached: 0,
            heard: now,
        });
        self.groups.entry(system).or_default().tracks.push(index);
        self.reshaped = true;
    }

    /// Returns the track's system.
    fn enqueue(&mut self, number: usize, batch: Batch, now: Instant) -> SystemId {
        let index = self.tracks[&number];
        let last = self.place(self.trace.tracks()[index].source, &batch);
        let queue = &mut self.queues[index];
        queue.reached = queue.reached.max(last);
        queue.heard = now;
        self.groups.entry(queue.system).or_default().waiting += batch.len();
        queue.batches.push_back((now, batch));
        queue.system
    }

    /// The time up to which all of `system` has arrived, unless nothing is to be waited for.
    fn horizon(&self, system: SystemId, now: Instant) -> Option<Ticks> {
        let group = &self.groups[&system];
        let queues = group.tracks.iter().map(|&track| &self.queues[track]);
        let is_overdue = system != SystemId::default()
            && (queues.clone().filter_map(|queue| queue.batches.front()))
                .any(|(arrived, _)| now.duration_since(*arrived) > GUEST_PATIENCE);
        if is_overdue || group.waiting >= MOST_WAITING {
            return None;
        }
        let awaited = queues.filter(|queue| now.duration_since(queue.heard) < PATIENCE);
        awaited.map(|queue| queue.reached).min()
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
            let of_host = self.queues.iter().filter(|queue| queue.system == SystemId::default());
            let now = of_host.map(|queue| queue.reached).max().unwrap_or(0);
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

    fn pass_on(&mut self, system: SystemId, horizon: Ticks, consumer: &mut impl LiveConsumer) {
        let mut group = self.groups.remove(&system).unwrap_or_default();
        let mut heads = Tournament::new(group.tracks.iter().map(|&track| self.head(track)));
        while let Some((rank, time)) = heads.winner_and_time().filter(|&(_, time)| time <= horizon)
        {
            let track = group.tracks[rank];
            let queue = &mut self.queues[track];
            let (arrived, batch) = &queue.batches[0];
            if let Some(entry) = batch.get(queue.next) {
                let entry = match entry {
                    Entry::Event(event) => Entry::Event(Event { time, ..event }),
                    Entry::Mark(_, mark) => Entry::Mark(time, mark),
                };
                consumer.take(&self.trace, &self.origins[track], &entry, *arrived);
            }
            queue.next += 1;
            group.waiting -= 1;
            if queue.next == batch.len() {
                queue.batches.pop_front();
                queue.next = 0;
            }
            heads.replace(rank, self.head(track));
        }
        self.groups.insert(system, group);
    }
}

#[cfg(test)]
mod tests {
    use hvtrace_model::{Clock, DECLARED, Mark, Source};

    use super::super::{Codec, PACKED, Writer};
    use super::*;

    #[derive(Default)]
    struct Sources(Vec<usize>);

    impl LiveConsumer for Sources {
        fn reshape(&mut self, _: &Trace) {}

        fn take(&mut self, _: &Trace, origin: &Origin, _: &Entry<'_>, _: Instant) {
            self.0.push(origin.source);
        }
    }

    #[test]
    fn a_guest_whose_time_stands_still_does_not_hold_up_its_host() {
        let mut writer = Writer::new(Vec::new(), Codec::None).unwrap();
        let [host, _guest] = [0, 1].map(|system| {
            let mut source = Source::new("s", DECLARED);
            source.clock = Clock::new("tsc", Some(1000));
            source.system.id = SystemId(system);
            let source = writer.add_source(&source).unwrap();
            writer.add_track(source, Place::Cpu(0), PACKED.name).unwrap()
        });
        writer.mark(host, 500, Mark::Masked(true)).unwrap();
        writer.flush().unwrap();

        let mut live = Live::new(&writer.get_ref()[..]);
        let mut taken = Sources::default();
        let now = Instant::now();
        while taken.0.is_empty() {
            assert!(live.step(|| now, &mut taken).unwrap(), "it came only at the end");
        }
        assert_eq!(taken.0, [0]);
    }
}
