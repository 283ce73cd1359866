//! One pool while it is recorded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hvtrace::{Owner, Policy, PoolReader, RingReader, Take};
use hvtrace_formats::pool::Backlog;

use super::access::{self, PoolAccess};
use super::error::PoolError;
use super::shield::Shield;
use super::tracks::{BacklogEnd, Tracks};
use crate::{Capture, Counter, Filter, Pass, Plan, Result, Undo};

/// Between flushes, this many rings are polled beyond those known to be in use. Threads take the
/// lowest free ring, and a process has a thousand that it will never use.
const SPARE_RINGS: usize = 128;

/// When a pool came to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    /// What it holds was logged before the recording.
    BeforeRecording,
    DuringRecording,
    /// Its producer has yet to log, and starts when the pool has a consumer.
    Awaited,
}

pub(super) struct Attached {
    /// These point into `pool`, and never leave `self`.
    reader: PoolReader<'static>,
    rings: Vec<RingReader<'static>>,
    pool: Arc<dyn PoolAccess>,
    buffer: Vec<u8>,
    tracks: Tracks,
    counter: Option<Counter>,
    /// Whether the producer needs its chunks back.
    consumes: bool,
    /// Puts back the settings that were found, if the recording has changed them.
    switched: Option<Undo>,
    /// The pool's file has shrunk, so it is to be left alone. Relaxed: it guards no data.
    has_shrunk: Arc<AtomicBool>,
    /// All rings below this one have had a writer.
    rings_in_use: usize,
    /// The ring to start with, so that all get their turn when the sink has little room.
    first_ring: usize,
    /// The producer's count of flushes, when it was last obeyed.
    flushes: u32,
    /// A kernel that has logged since this change of settings ends the recording when it stops.
    ends_at_stop: Option<u32>,
    has_ended: bool,
}

impl Attached {
    /// Applies the plan's filter and adds the source.
    pub fn new(
        pool: Arc<dyn PoolAccess>,
        arrival: Arrival,
        plan: &Plan,
        capture: &Capture,
    ) -> Result<Self> {
        let _shield = Shield::raise();
        let is_alive = pool.is_alive();
        let header = *pool.reader().header();
        let consumes = is_alive && header.policy != Policy::Overwrite;
        check(&*pool, consumes)?;
        warn_of_ignored_sizes(&*pool, plan, capture);
        let mut this = Self::open(pool, consumes, capture)?;

        let can_start = is_alive && header.is_kernel && this.pool.takes_requests();
        if is_alive {
            let logging = plan.filter.logging.or(can_start.then_some(true));
            this.switch(&Filter { logging, ..plan.filter.clone() })?;
        }
        if header.is_kernel && !plan.wait {
            this.ends_at_stop = Some(this.reader.changes().end.saturating_sub(1));
        }
        if consumes || arrival == Arrival::Awaited {
            this.pool.claim_consumer()?;
        }

        // Events logged under other switches would make the rest of the trace look masked.
        let skips_backlog = is_alive && (plan.from_now || this.switched.is_some());
        match arrival {
            Arrival::Awaited => {}
            _ if skips_backlog => this.skip_backlog(capture)?,
            Arrival::BeforeRecording => this.measure_backlog(),
            Arrival::DuringRecording => {}
        }
        if can_start {
            this.ask_for_description(capture);
        }
        Ok(this)
    }

    fn open(pool: Arc<dyn PoolAccess>, consumes: bool, capture: &Capture) -> Result<Self> {
        // SAFETY: the memory lives as long as `pool`, which `Self` keeps beside all its readers.
        let reader =
            unsafe { std::mem::transmute::<PoolReader<'_>, PoolReader<'static>>(pool.reader()) };
        let catalog = access::catalog(&*pool);
        if let Some(problem) = catalog.problems.first() {
            capture.warn(format!("in the schema of {}: {problem}", access::title(&*pool)));
        }
        let rings = (0..reader.header().geometry.rings)
            .filter_map(|ring| if consumes { reader.resume(ring) } else { reader.oldest(ring) });
        Ok(Self {
            reader,
            rings: rings.collect(),
            buffer: vec![0; reader.piece_bytes()],
            tracks: Tracks::new(reader, catalog, pool.counter(), capture)?,
            counter: pool.counter(),
            consumes,
            switched: None,
            has_shrunk: Arc::default(),
            rings_in_use: 0,
            first_ring: 0,
            flushes: reader.flushes(),
            ends_at_stop: None,
            has_ended: false,
            pool,
        })
    }

    /// Applies `filter` until the recording ends.
    fn switch(&mut self, filter: &Filter) -> Result<()> {
        let Some(switched) = access::apply(&*self.pool, filter)? else { return Ok(()) };
        let pool = Arc::clone(&self.pool);
        let has_shrunk = Arc::clone(&self.has_shrunk);
        self.switched = Some(Undo::new(move || {
            if !has_shrunk.load(Ordering::Relaxed) {
                access::put_back(&*pool, switched);
            }
        }));
        Ok(())
    }

    /// Any request has a kernel describe what exists. So it must follow the skipping of the backlog.
    fn ask_for_description(&self, capture: &Capture) {
        let settings = access::settings(&*self.pool);
        if !settings.stopped && self.pool.set_settings(&settings).is_err() {
            let title = access::title(&*self.pool);
            capture
                .warn(format!("{title} does not answer, so the trace may lack names and states"));
        }
    }

    /// Skips what the rings hold, but starts each CPU's with the state that it was left in.
    fn skip_backlog(&mut self, capture: &Capture) -> Result<()> {
        let changes = self.reader.changes().filter_map(|number| self.reader.change(number));
        let mut backlog = Backlog::new(&access::catalog(&*self.pool), &changes.collect::<Vec<_>>());
        self.skip_rings(&mut backlog);
        let start = self.counter.map_or(backlog.newest(), |read| read());
        // Again, so that no ring goes on with an event from before `start`.
        self.skip_rings(&mut backlog);
        self.tracks.skip_ringless(self.reader);
        // A kernel describes what exists by itself.
        if self.reader.header().is_kernel {
            return Ok(());
        }
        for (index, ring) in self.rings.iter().enumerate() {
            if let Some(restated) = backlog.restate(index as u32, start, ring.position()) {
                self.tracks.store(index, &restated.piece(), capture)?;
            }
        }
        Ok(())
    }

    fn skip_rings(&mut self, backlog: &mut Backlog) {
        for ring in &mut self.rings {
            for _ in 0..most_pieces(self.reader) {
                let Some(piece) = ring.read(Take::All, &mut self.buffer) else { break };
                backlog.skip(&piece);
            }
            if self.consumes {
                ring.release();
            }
        }
    }

    /// Notes where each ring stands, in order to tell losses of old events from those of new ones.
    fn measure_backlog(&mut self) {
        for (index, ring) in self.rings.iter().enumerate() {
            let end = read_to_end(&mut ring.clone(), self.reader, &mut self.buffer);
            self.tracks.set_backlog_end(index, end);
        }
    }

    pub fn location(&self) -> String {
        self.pool.location()
    }

    /// Whether nothing more will come.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether it is a kernel that has logged during the recording, and is stopped now.
    fn has_stopped(&self) -> bool {
        let Some(since) = self.ends_at_stop else { return false };
        let changes = self.reader.changes().filter(|&number| number >= since);
        let mut stopped = changes.filter_map(|n| Some(self.reader.change(n)?.settings.stopped));
        stopped.next_back() == Some(true) && stopped.any(|stopped| !stopped)
    }

    /// Whether a full ring would hold the producer up.
    fn would_stall(&self) -> bool {
        matches!(self.reader.header().policy, Policy::Wait { .. })
    }

    /// Moves pieces, and says whether there were any.
    pub fn drain(&mut self, capture: &Capture, mut pass: Pass) -> Result<bool> {
        let shield = Shield::raise();
        if pass == Pass::Flush && !self.pool.is_alive() {
            pass = Pass::Last;
        }
        let flushes = self.reader.flushes();
        let wants_flush = flushes != self.flushes && capture.has_room();
        if wants_flush && self.has_stopped() {
            pass = Pass::Last;
        }
        let now = self.counter.filter(|_| pass != Pass::Whole).map(|read| read());

        let reach = if wants_flush && pass == Pass::Whole { Pass::Flush } else { pass };
        let is_busy = self.drain_rings(capture, reach, &shield)?;
        if shield.was_hit() {
            let title = access::title(&*self.pool);
            capture.warn(format!("the file of {title} shrank, so its recording ends early"));
            self.has_shrunk.store(true, Ordering::Relaxed);
            pass = Pass::Last;
        } else {
            self.tracks.note_changes(self.reader, capture);
        }

        if pass != Pass::Whole {
            self.tracks.flush(self.reader, capture, pass, now, &self.rings)?;
        }
        if wants_flush {
            self.flushes = flushes;
            capture.flush()?;
        }
        if pass == Pass::Last {
            self.has_ended = true;
            if !shield.was_hit() {
                self.warn_of_damage(capture);
            }
        }
        Ok(is_busy)
    }

    fn warn_of_damage(&self, capture: &Capture) {
        let damaged: u64 = self.rings.iter().map(RingReader::damaged_chunks).sum();
        if damaged > 0 {
            let title = access::title(&*self.pool);
            capture.warn(format!("{damaged} chunk(s) of {title} were damaged, and skipped"));
        }
    }

    fn drain_rings(&mut self, capture: &Capture, pass: Pass, shield: &Shield) -> Result<bool> {
        if pass != Pass::Last && !self.would_stall() && !capture.has_room() {
            return Ok(false);
        }
        let end = if pass == Pass::Whole { self.rings_to_poll() } else { self.rings.len() };
        let first = self.first_ring.min(end);
        let mut is_busy = false;
        for index in (first..end).chain(0..first) {
            if self.drain_ring(index, capture, pass, shield)? {
                is_busy = true;
                self.first_ring = index + 1;
            }
        }
        Ok(is_busy)
    }

    fn rings_to_poll(&mut self) -> usize {
        // Only processes are known to hand their rings out in order.
        if self.reader.header().pid == 0 {
            return self.rings.len();
        }
        while let Some(ring) = self.rings.get(self.rings_in_use)
            && (ring.next_seq() > 0 || self.reader.owner(self.rings_in_use as u32) != Owner::None)
        {
            self.rings_in_use += 1;
        }
        self.rings.len().min(self.rings_in_use + SPARE_RINGS)
    }

    fn drain_ring(
        &mut self,
        index: usize,
        capture: &Capture,
        pass: Pass,
        shield: &Shield,
    ) -> Result<bool> {
        let would_stall = self.would_stall();
        let ring = &mut self.rings[index];
        let take = if pass == Pass::Whole { Take::Whole } else { Take::All };
        let mut is_busy = false;
        for _ in 0..most_pieces(self.reader) {
            let before = ring.clone();
            let Some(piece) = ring.read(take, &mut self.buffer) else { break };
            if shield.was_hit() || capture.is_full() {
                break;
            } else if pass == Pass::Last || capture.has_room() {
                self.tracks.store(index, &piece, capture)?;
            } else if would_stall {
                // A producer must not wait for a slow link.
                self.tracks.drop_piece(index, &piece);
            } else {
                // The chunk stays in the ring, whose policy then counts any loss.
                *ring = before;
                break;
            }
            if self.consumes {
                ring.release();
            }
            is_busy = true;
        }
        Ok(is_busy)
    }
}

fn check(pool: &dyn PoolAccess, consumes: bool) -> Result<(), PoolError> {
    let reader = pool.reader();
    if consumes && pool.has_consumer() {
        let policy = reader.header().policy.name();
        return Err(PoolError::HasConsumer { pool: access::title(pool), policy });
    }
    match reader.missing_bytes() {
        0 => Ok(()),
        missing => Err(PoolError::Cut { pool: access::title(pool), missing }),
    }
}

fn warn_of_ignored_sizes(pool: &dyn PoolAccess, plan: &Plan, capture: &Capture) {
    let header = *pool.reader().header();
    let chunks = header.geometry.chunks;
    let policy = header.policy.name();
    if plan.producer_buffers.is_some_and(|wanted| wanted != chunks)
        || plan.policy.as_ref().is_some_and(|wanted| wanted != policy)
    {
        let title = access::title(pool);
        capture.warn(format!("{title} keeps the {chunks} buffers and policy `{policy}` it has"));
    }
}

/// Once round a ring, then the open chunk and the loss after it. A fast writer could otherwise keep
/// its reader for ever.
fn most_pieces(pool: PoolReader<'_>) -> u32 {
    pool.header().geometry.chunks + 2
}

fn read_to_end(ring: &mut RingReader<'_>, pool: PoolReader<'_>, buffer: &mut [u8]) -> BacklogEnd {
    let mut time = 0;
    for _ in 0..most_pieces(pool) {
        let Some(piece) = ring.read(Take::All, buffer) else { break };
        time = piece.last_time;
    }
    BacklogEnd { seq: ring.next_seq(), time }
}
