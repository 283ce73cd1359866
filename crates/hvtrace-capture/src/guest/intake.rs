//! The drain that stores one guest's items, as a system of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use hvtrace_model::{Mark, Source, System, SystemId, Ticks};

use super::connection::{Connection, Contact};
use super::error::GuestError;
use super::inspection::Message;
use super::placement::place;
use crate::sink::OwnedItem;
use crate::{Capture, Drain, Error, Flow, Item, Pass, Report, Result, SourceId, TrackId};

/// The most items in one pass, so that a fast guest cannot keep it from returning.
const ITEMS_A_PASS: usize = 256;
/// Storing a source holds every drain up, so a guest's are stored no more often than this.
const SOURCE_PERIOD: Duration = Duration::from_secs(1);
/// The most that is shown of a guest's words: characters of a name and of a message, and warnings.
const NAME_CHARS: usize = 64;
const MESSAGE_CHARS: usize = 400;
const MOST_WARNINGS: usize = 3;

pub(super) struct Intake {
    vm: String,
    system: SystemId,
    timeout: Duration,
    /// `None` once the guest's part has ended.
    connection: Option<Connection>,
    /// What `wait` has received.
    next: Option<Message>,
    /// The recording has asked its guests to stop. Relaxed: it guards no data.
    is_stopped: Arc<AtomicBool>,
    /// By the guest's numbers, which the relay has checked.
    sources: Vec<GuestSource>,
    tracks: Vec<GuestTrack>,
    sources_stored_at: Instant,
}

struct GuestSource {
    id: SourceId,
    /// The latest version, as the guest sent it.
    received: Arc<Source>,
    is_stored: bool,
}

struct GuestTrack {
    id: TrackId,
    /// The latest time that the guest has named on it.
    reached: Ticks,
    has_ended: bool,
}

impl Intake {
    pub fn new(
        contact: &Contact,
        system: SystemId,
        connection: Connection,
        is_stopped: Arc<AtomicBool>,
    ) -> Self {
        Self {
            vm: contact.vm.clone(),
            system,
            timeout: contact.timeout,
            connection: Some(connection),
            next: None,
            is_stopped,
            sources: Vec::new(),
            tracks: Vec::new(),
            sources_stored_at: Instant::now(),
        }
    }

    /// Waits until the guest records or has failed, but only for its timeout from `start`.
    pub fn await_start(&mut self, start: Instant, capture: &Capture) -> Result<()> {
        match self.receive(self.timeout.saturating_sub(start.elapsed())) {
            Some(message) => self.take(message, capture),
            None => {
                self.warn(capture, "has not answered yet, so the recording starts without it", "");
                Ok(())
            }
        }
    }

    fn receive(&mut self, limit: Duration) -> Option<Message> {
        if self.next.is_some() {
            return self.next.take();
        }
        match self.connection.as_ref()?.messages.recv_timeout(limit) {
            Ok(message) => Some(message),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Message::End(Err(Error::Panicked("its thread"))))
            }
        }
    }

    fn take(&mut self, message: Message, capture: &Capture) -> Result<()> {
        match message {
            Message::Item(OwnedItem::Source(id, source)) => self.take_source(id, source, capture),
            Message::Item(item) => self.take_item(item.borrow(), capture),
            Message::End(outcome) => self.end(outcome, capture),
        }
    }

    fn take_source(&mut self, id: SourceId, source: Arc<Source>, capture: &Capture) -> Result<()> {
        match self.sources.get_mut(id.0) {
            Some(known) => {
                known.received = source;
                known.is_stored = false;
            }
            None => {
                let id = capture.add_source(self.adopt(&source, capture), None)?;
                self.sources.push(GuestSource { id, received: source, is_stored: true });
            }
        }
        Ok(())
    }

    fn take_item(&mut self, item: Item<'_>, capture: &Capture) -> Result<()> {
        match item {
            Item::Track { source, place, encoding, .. } => {
                let id = capture.add_track(self.sources[source.0].id, place, encoding)?;
                self.tracks.push(GuestTrack { id, reached: 0, has_ended: false });
                Ok(())
            }
            Item::Chunk { track, time, bytes } => {
                capture.chunk(self.reach(track, time), time, bytes)
            }
            Item::Loss { track, since, until, count } => {
                capture.loss(self.reach(track, until), since, until, count)
            }
            Item::Mark { track, time, mark } => capture.mark(self.reach(track, time), time, mark),
            // Only the guest's end shows whether the track's came too early.
            Item::End(track) => {
                self.tracks[track.0].has_ended = true;
                Ok(())
            }
            Item::Source(..) => Ok(()),
        }
    }

    /// Notes that the guest's `track` has got to `time`, and returns our id for it.
    fn reach(&mut self, track: TrackId, time: Ticks) -> TrackId {
        let track = &mut self.tracks[track.0];
        track.reached = track.reached.max(time);
        track.id
    }

    /// A guest's source as the recording stores it. The guest has no say in whose it is.
    fn adopt(&self, received: &Source, capture: &Capture) -> Source {
        let mut source = received.clone();
        source.name = one_line(&received.name, NAME_CHARS);
        source.system = System { id: self.system, name: Some(self.vm.clone()), host: None };
        // Reports offer these words as their own advice.
        for how in source.topics.values_mut() {
            *how = format!("switch their events on in the guest {}", self.vm);
        }
        let hosts = capture.host_sources();
        place(&mut source, &self.vm, &Vec::from_iter(&hosts));
        source
    }

    /// Stores the sources that have changed; or `all`, which what is now known of the host may place better.
    fn store_sources(&mut self, all: bool, capture: &Capture) -> Result<()> {
        self.sources_stored_at = Instant::now();
        for known in self.sources.iter().filter(|known| all || !known.is_stored) {
            let adopted = self.adopt(&known.received, capture);
            capture.update_source(known.id, |source| *source = adopted)?;
        }
        self.sources.iter_mut().for_each(|known| known.is_stored = true);
        Ok(())
    }

    fn end(&mut self, outcome: Result<Report>, capture: &Capture) -> Result<()> {
        self.connection = None;
        let is_whole = outcome.is_ok() && self.is_stopped.load(Ordering::Relaxed);
        match outcome {
            Ok(report) => {
                for warning in report.warnings.iter().take(MOST_WARNINGS) {
                    self.warn(capture, "says: ", warning);
                }
                capture.count(report.events, report.lost);
                if !is_whole {
                    self.warn(capture, "has ended its part of the recording early", "");
                }
            }
            Err(error) if self.sources.is_empty() => {
                self.warn(capture, "is not recorded: ", &error.to_string());
            }
            Err(error) => self.warn(capture, "is no longer recorded: ", &error.to_string()),
        }
        for track in &self.tracks {
            // From here on its time is unknown, not quiet.
            if !(is_whole && track.has_ended) {
                capture.mark(track.id, track.reached, Mark::Losing)?;
            }
            capture.end_track(track.id)?;
        }
        self.store_sources(true, capture)
    }

    /// Takes what the guest still has to send, for as long as its timeout.
    fn take_rest(&mut self, capture: &Capture) -> Result<()> {
        let start = Instant::now();
        // One that has yet to start has nothing to add.
        let limit = if self.sources.is_empty() { Duration::ZERO } else { self.timeout };
        while self.connection.is_some() {
            let left = limit.checked_sub(start.elapsed());
            let late = || Message::End(Err(GuestError::Late.into()));
            let message = left.and_then(|left| self.receive(left)).unwrap_or_else(late);
            self.take(message, capture)?;
        }
        Ok(())
    }

    /// `words` may be the guest's own.
    fn warn(&self, capture: &Capture, what: &str, words: &str) {
        capture.warn(format!("the guest {} {what}{}", self.vm, one_line(words, MESSAGE_CHARS)));
    }
}

impl Drain for Intake {
    fn wait(&mut self, limit: Duration) -> Result<()> {
        self.next = self.receive(limit);
        Ok(())
    }

    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow> {
        if pass == Pass::Last {
            self.take_rest(capture)?;
        }
        if self.sources_stored_at.elapsed() >= SOURCE_PERIOD {
            self.store_sources(false, capture)?;
        }
        for _ in 0..ITEMS_A_PASS {
            match self.receive(Duration::ZERO) {
                Some(message) => self.take(message, capture)?,
                None if self.connection.is_none() => return Ok(Flow::Ended),
                None => return Ok(Flow::Idle),
            }
        }
        Ok(Flow::Busy)
    }
}

fn one_line(text: &str, most_chars: usize) -> String {
    text.chars().take(most_chars).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
