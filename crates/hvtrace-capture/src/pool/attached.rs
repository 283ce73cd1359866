//! One pool while it is recorded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hvtrace::{Policy, PoolReader, RingReader, Settings, Take};
use hvtrace_formats::pool::Backlog;

use super::shield::Shield;
use super::tracks::Tracks;
use super::{PoolAccess, access};
use crate::{Capture, Counter, Error, Filter, Pass, Plan, Result, Undo};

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
    changed: Option<Undo>,
    /// The pool's file has shrunk, so it is to be left alone. Relaxed: it guards no data.
    has_shrunk: Arc<AtomicBool>,
    /// The ring to start with, so that all get their turn when the sink has little room.
    first_ring: usize,
    /// The producer's count of flushes, when it was last obeyed.
    flushes: u32,
    /// A kernel that has logged since this change of settings ends the recording when it stops.
    ends_at_stop: Option<u32>,
    has_ended: bool,
}

impl Attached {
    /// Applies the plan's filter and adds the source. An `awaited` pool's producer has yet to log,
    /// and starts when the pool has a consumer.
    pub fn new(
        pool: Arc<dyn PoolAccess>,
        plan: &Plan,
        capture: &Capture,
        awaited: bool,
    ) -> Result<Self> {
        let _shield = Shield::raise();
        // SAFETY: the memory lives as long as `pool`, which `Self` keeps beside all its readers.
        let reader =
            unsafe { std::mem::transmute::<PoolReader<'_>, PoolReader<'static>>(pool.reader()) };
        let (header, is_alive, title) = (*reader.header(), pool.is_alive(), access::title(&*pool));
        let consumes = is_alive && header.policy != Policy::Overwrite;
        if consumes && pool.has_consumer() {
            let policy = header.policy.name();
            return Err(Error::InUse(format!(
                "another recorder is reading {title}, and the policy `{policy}` allows only one"
            )));
        }
        if let missing @ 1.. = reader.missing_bytes() {
            let advice = "`hvtrace convert` reads what is there";
            return Err(Error::new(format!("{title} lacks its last {missing} bytes; {advice}")));
        }
        if plan.producer_buffers.is_some_and(|count| count != header.geometry.chunks)
            || plan.policy.as_ref().is_some_and(|policy| policy != header.policy.name())
        {
            let (chunks, policy) = (header.geometry.chunks, header.policy.name());
            capture
                .warn(format!("{title} keeps the {chunks} buffers and policy `{policy}` it has"));
        }
        let catalog = access::catalog(&*pool);
        if let Some(problem) = catalog.problems.first() {
            capture.warn(format!("in the schema of {title}: {problem}"));
        }
        let place = |ring| if consumes { reader.resume(ring) } else { reader.oldest(ring) };
        let mut this = Self {
            reader,
            rings: (0..header.geometry.rings).filter_map(place).collect(),
            buffer: vec![0; reader.piece_bytes()],
            tracks: Tracks::new(reader, catalog, pool.counter(), capture)?,
            counter: pool.counter(),
            consumes,
            changed: None,
            has_shrunk: Arc::default(),
            first_ring: 0,
            flushes: reader.flushes(),
            ends_at_stop: None,
            has_ended: false,
            pool,
        };
        let can_start = is_alive && header.is_kernel && this.pool.takes_requests();
        if is_alive {
            let logging = plan.filter.logging.or(can_start.then_some(true));
            let changed = access::apply(&*this.pool, &Filter { logging, ..plan.filter.clone() })?;
            let (pool, has_shrunk) = (Arc::clone(&this.pool), Arc::clone(&this.has_shrunk));
            this.changed = changed.map(|[found, ours]| {
                Undo::new(move || {
                    if !has_shrunk.load(Ordering::Relaxed) {
                        put_back(&*pool, found, ours);
                    }
                })
            });
        }
        let in_force = reader.changes().end.saturating_sub(1);
        this.ends_at_stop = (header.is_kernel && !plan.wait).then_some(in_force);
        if consumes || awaited {
            this.pool.claim_consumer()?;
        }
        // Events logged under other switches would make the rest of the trace look masked.
        if is_alive && !awaited && (plan.from_now || this.changed.is_some()) {
            this.skip_backlog(capture)?;
        }
        // Any request has a kernel describe what exists. It comes after the backlog is skipped.
        let settings = access::settings(&*this.pool);
        if can_start && !settings.stopped && this.pool.set_settings(&settings).is_err() {
            capture
                .warn(format!("{title} does not answer, so the trace may lack names and states"));
        }
        Ok(this)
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
        let chunks = self.reader.header().geometry.chunks;
        for ring in &mut self.rings {
            for _ in 0..chunks + 2 {
                let Some(piece) = ring.read(Take::All, &mut self.buffer) else { break };
                backlog.skip(&piece);
            }
            if self.consumes {
                ring.release();
            }
        }
    }

    pub fn location(&self) -> String {
        self.pool.location()
    }

    /// Whether nothing more will come.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn has_stopped(&self) -> bool {
        let Some(since) = self.ends_at_stop else { return false };
        let changes = self.reader.changes().filter(|&number| number >= since);
        let mut stopped = changes.filter_map(|n| Some(self.reader.change(n)?.settings.stopped));
        stopped.next_back() == Some(true) && stopped.any(|stopped| !stopped)
    }

    /// Moves pieces, and says whether there were any.
    pub fn drain(&mut self, capture: &Capture, mut pass: Pass) -> Result<bool> {
        let shield = Shield::raise();
        if pass == Pass::Flush && !self.pool.is_alive() {
            pass = Pass::Last;
        }
        let flushes = self.reader.flushes();
        let is_asked = flushes != self.flushes && capture.has_room();
        if is_asked && self.has_stopped() {
            pass = Pass::Last;
        }
        let now = self.counter.filter(|_| pass != Pass::Whole).map(|read| read());
        let mut is_busy = false;
        let would_stall = matches!(self.reader.header().policy, Policy::Wait { .. });
        let reads = pass == Pass::Last || would_stall || capture.has_room();
        let reach = if is_asked && pass == Pass::Whole { Pass::Flush } else { pass };
        let rings = (self.first_ring..self.rings.len()).chain(0..self.first_ring);
        for index in rings.filter(|_| reads) {
            if self.drain_ring(index, capture, reach, &shield)? {
                (is_busy, self.first_ring) = (true, index + 1);
            }
        }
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
        if is_asked {
            self.flushes = flushes;
            capture.flush()?;
        }
        if pass == Pass::Last {
            self.has_ended = true;
            let damaged: u64 = self.rings.iter().map(RingReader::damaged_chunks).sum();
            if damaged > 0 && !shield.was_hit() {
                let title = access::title(&*self.pool);
                capture.warn(format!("{damaged} chunk(s) of {title} were damaged, and skipped"));
            }
        }
        Ok(is_busy)
    }

    fn drain_ring(
        &mut self,
        index: usize,
        capture: &Capture,
        pass: Pass,
        shield: &Shield,
    ) -> Result<bool> {
        let (header, ring) = (self.reader.header(), &mut self.rings[index]);
        let take = if pass == Pass::Whole { Take::Whole } else { Take::All };
        let would_stall = matches!(header.policy, Policy::Wait { .. });
        let mut is_busy = false;
        // Once round the ring, then the open chunk and the loss after it.
        for _ in 0..header.geometry.chunks + 2 {
            // Without room, chunks stay in the ring, whose policy then counts the loss; but a
            // producer that would wait for a slow link has its chunks dropped here instead.
            let before = ring.clone();
            let Some(piece) = ring.read(take, &mut self.buffer) else { break };
            if shield.was_hit() || capture.is_full() {
                break;
            } else if pass == Pass::Last || capture.has_room() {
                self.tracks.store(index, &piece, capture)?;
            } else if would_stall {
                self.tracks.drop_piece(index, &piece);
            } else {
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

fn put_back(pool: &dyn PoolAccess, mut found: Settings, mut ours: Settings) {
    let _shield = Shield::raise();
    if !pool.is_alive() {
        return;
    }
    // A change that someone else has made since is theirs to keep.
    let now = access::settings(pool);
    if now.stopped != ours.stopped {
        (found.stopped, ours.stopped) = (now.stopped, now.stopped);
    }
    if now == ours {
        let _ = access::set(pool, &found);
    }
}
