//! The recording in progress, as live sources see it from any thread.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hvtrace_model::{Mark, Place, Source, Ticks};

use crate::clock::Timeline;
use crate::{Cannot, Counter, Error, Item, Plan, Report, Result, Room, Sink, SourceId, TrackId};

/// The time between clock readings doubles, from the first of these to the second.
const FIRST_READING_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_READING_PERIOD: Duration = Duration::from_secs(64);
const MOST_WARNINGS: usize = 100;

/// Takes the sources, tracks and chunks of all live sources, and passes them to one [`Sink`].
pub struct Capture {
    state: Mutex<State>,
    room: Option<Arc<dyn Room>>,
    plan: Plan,
    /// Set at a limit of the plan. It orders nothing.
    full: AtomicBool,
}

struct State {
    /// `None` once it has failed: nothing may follow a piece that is half written.
    sink: Option<Box<dyn Sink>>,
    sources: Vec<KnownSource>,
    tracks: usize,
    timelines: BTreeMap<String, Timeline>,
    last_reading: Instant,
    reading_period: Duration,
    report: Report,
    failure: Option<String>,
}

struct KnownSource {
    source: Source,
    /// This process can read its clock.
    on_host_clock: bool,
    /// Its producer gave the clock's rate, so the measured one is not used.
    stated_rate: bool,
}

impl Capture {
    pub(crate) fn new(plan: &Plan, sink: Box<dyn Sink>) -> Self {
        let room = sink.room();
        let state = State {
            sink: Some(sink),
            sources: Vec::new(),
            tracks: 0,
            timelines: BTreeMap::new(),
            last_reading: Instant::now(),
            reading_period: FIRST_READING_PERIOD,
            report: Report::default(),
            failure: None,
        };
        Self { state: Mutex::new(state), room, plan: plan.clone(), full: AtomicBool::new(false) }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a source. If this process can read its clock, give `counter`: readings of it are then
    /// stored all through the recording, and its rate is measured if `source` has none.
    pub fn add_source(&self, mut source: Source, counter: Option<Counter>) -> Result<SourceId> {
        let mut state = self.lock();
        let stated_rate = source.clock.hz.is_some();
        if let Some(counter) = counter {
            let timeline = state.timelines.entry(source.clock.name.clone());
            timeline.or_insert_with(|| Timeline::new(counter, !stated_rate));
        }
        source.properties.extend(self.plan.attributes.clone());
        state.report.providers.push(match &source.system.name {
            Some(guest) => format!("{} in {guest}", source.name),
            None => source.name.clone(),
        });
        state.sources.push(KnownSource { source, on_host_clock: counter.is_some(), stated_rate });
        let id = SourceId(state.sources.len() - 1);
        state.publish(id).map(|()| id)
    }

    /// Changes what is known of a source: a VM's name, say.
    pub fn update_source(&self, id: SourceId, change: impl FnOnce(&mut Source)) -> Result<()> {
        let mut state = self.lock();
        change(&mut state.sources[id.0].source);
        state.publish(id)
    }

    /// As [`Capture::update_source`], for a change that can wait. It is stored with the next
    /// reading of the source's clock, and the last of those is at the end of the recording.
    pub fn amend_source(&self, id: SourceId, change: impl FnOnce(&mut Source)) {
        change(&mut self.lock().sources[id.0].source);
    }

    /// The sources that are no guest's, as they are now.
    pub fn host_sources(&self) -> Vec<Source> {
        let state = self.lock();
        let of_host = state.sources.iter().filter(|known| known.source.system.host.is_none());
        of_host.map(|known| state.stamped(known)).collect()
    }

    /// Adds a track, whose chunks are in the [`hvtrace_formats::Encoding`] called `encoding`.
    pub fn add_track(
        &self,
        source: SourceId,
        place: Place,
        encoding: &'static str,
    ) -> Result<TrackId> {
        let mut state = self.lock();
        let track = TrackId(state.tracks);
        state.tracks += 1;
        state.put(Item::Track { track, source, place, encoding }).map(|()| track)
    }

    /// Stores a chunk; `time` is any tick near its events. It waits while the sink has no room, so
    /// that the loss happens in the producer's ring, where it is counted.
    pub fn chunk(&self, track: TrackId, time: Ticks, bytes: &[u8]) -> Result<()> {
        if let Some(room) = &self.room {
            room.wait_for_room();
        }
        self.chunk_now(track, time, bytes)
    }

    /// Whether [`Capture::chunk`] would go ahead at once.
    pub fn has_room(&self) -> bool {
        self.room.as_ref().is_none_or(|room| room.has_room())
    }

    /// Stores a chunk without waiting, for a source that asks [`Capture::has_room`] itself.
    pub fn chunk_now(&self, track: TrackId, time: Ticks, bytes: &[u8]) -> Result<()> {
        let mut state = self.lock();
        if self.is_full() {
            return Ok(());
        }
        state.put(Item::Chunk { track, time, bytes })?;
        let report = &mut state.report;
        report.chunks += 1;
        report.bytes += bytes.len() as u64;
        if self.plan.max_chunks.is_some_and(|limit| report.chunks >= limit)
            || self.plan.max_size.is_some_and(|limit| report.bytes >= limit.0)
        {
            self.full.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Stores a loss that the chunks do not show, from `since` (else from the last event).
    pub fn loss(
        &self,
        track: TrackId,
        since: Option<Ticks>,
        until: Ticks,
        count: Option<u64>,
    ) -> Result<()> {
        self.annotate(Item::Loss { track, since, until, count })
    }

    /// Stores a mark. [`Mark::Complete`] is dropped while the sink has no room.
    pub fn mark(&self, track: TrackId, time: Ticks, mark: Mark) -> Result<()> {
        if mark == Mark::Complete && !self.has_room() {
            return Ok(());
        }
        self.annotate(Item::Mark { track, time, mark })
    }

    /// Says that nothing more comes on a track, where that is so before the recording ends.
    pub fn end_track(&self, track: TrackId) -> Result<()> {
        self.annotate(Item::End(track))
    }

    fn annotate(&self, item: Item<'_>) -> Result<()> {
        if self.is_full() { Ok(()) } else { self.lock().put(item) }
    }

    /// Adds to the counts in the [`Report`]. The trace does not depend on them.
    pub fn count(&self, events: u64, lost: u64) {
        let report = &mut self.lock().report;
        report.events = report.events.saturating_add(events);
        report.lost = report.lost.saturating_add(lost);
    }

    /// Tells the user something, once.
    pub fn warn(&self, message: String) {
        let warnings = &mut self.lock().report.warnings;
        if warnings.len() < MOST_WARNINGS && !warnings.contains(&message) {
            warnings.push(message);
        }
    }

    /// Whether a limit of the plan has been reached, so that nothing more is stored.
    pub fn is_full(&self) -> bool {
        self.full.load(Ordering::Relaxed)
    }

    pub(crate) fn report(&self) -> Report {
        self.lock().report.clone()
    }

    pub(crate) fn flush(&self) -> Result<()> {
        let mut state = self.lock();
        if state.last_reading.elapsed() >= state.reading_period && self.has_room() {
            state.reading_period = LONGEST_READING_PERIOD.min(state.reading_period * 2);
            state.read_clocks()?;
        }
        state.with_sink(|sink| sink.flush())
    }

    pub(crate) fn finish(&self) -> Result<()> {
        let mut state = self.lock();
        state.read_clocks()?;
        state.sink.take().map_or(Ok(()), |sink| sink.finish().cannot("write the trace"))
    }
}

impl State {
    fn with_sink(&mut self, act: impl FnOnce(&mut dyn Sink) -> std::io::Result<()>) -> Result<()> {
        let Some(sink) = &mut self.sink else {
            return Err(self.failure.clone().map_or(Error::Over, Error::SinkHasFailed));
        };
        act(sink.as_mut()).cannot("write the trace").inspect_err(|error| {
            self.sink = None;
            self.failure = Some(error.to_string());
        })
    }

    fn put(&mut self, item: Item<'_>) -> Result<()> {
        self.with_sink(|sink| sink.put(item))
    }

    /// The source with the readings of its clock.
    fn stamped(&self, known: &KnownSource) -> Source {
        let mut source = known.source.clone();
        if let Some(timeline) = self.timelines.get(&source.clock.name)
            && known.on_host_clock
        {
            timeline.stamp(&mut source.clock, known.stated_rate);
        }
        source
    }

    fn publish(&mut self, id: SourceId) -> Result<()> {
        let source = self.stamped(&self.sources[id.0]);
        self.put(Item::Source(id, &source))
    }

    fn read_clocks(&mut self) -> Result<()> {
        self.last_reading = Instant::now();
        self.timelines.values_mut().for_each(Timeline::read);
        for index in 0..self.sources.len() {
            if self.sources[index].on_host_clock {
                self.publish(SourceId(index))?;
            }
        }
        Ok(())
    }
}
