//! One pool's part of a recording: its source, a track for each ring, and its losses.

use hvtrace::{Header, Loss, Owner, Piece, PoolReader, RingReader};
use hvtrace_formats::pool::{self, Catalog, Unwrapper};
use hvtrace_model::{Mark, Place, Ticks};

use super::mask_history::MaskHistory;
use crate::{Capture, Counter, Pass, Result, SourceId, TrackId};

pub(super) struct Tracks {
    source: SourceId,
    header: Header,
    clock: Unwrapper,
    rings: Vec<Ring>,
    masks: MaskHistory,
    ringless: Ringless,
    /// Threads that the source has yet to name.
    new_threads: Vec<Owner>,
    /// The times of the earliest and the latest event.
    first_time: Option<Ticks>,
    last_time: Option<Ticks>,
    /// The time at the last flush. By the next, an event stamped before it has been committed.
    last_flush: Option<Ticks>,
}

#[derive(Clone)]
struct Ring {
    track: Option<TrackId>,
    owner: Owner,
    /// Until its first piece is stored.
    backlog_end: BacklogEnd,
    dropped: Option<Dropped>,
}

/// Where a ring stood when the recording began. The default is that of an empty ring.
#[derive(Clone, Copy, Default)]
pub(super) struct BacklogEnd {
    /// The sequence number of the first event that was logged during the recording.
    pub seq: u64,
    /// The time of the event before it.
    pub time: Ticks,
}

/// Pieces that were dropped for want of room.
#[derive(Clone, Copy, Default)]
struct Dropped {
    events: u64,
    until: Ticks,
}

/// The events of threads that had no ring. They have a track that holds only losses.
#[derive(Default)]
struct Ringless {
    accounted: u64,
    track: Option<TrackId>,
}

impl Tracks {
    pub fn new(
        pool: PoolReader<'_>,
        catalog: Catalog,
        counter: Option<Counter>,
        capture: &Capture,
    ) -> Result<Self> {
        let rings = pool.header().geometry.rings;
        let backlog_end = BacklogEnd::default();
        let unused = Ring { track: None, owner: Owner::None, backlog_end, dropped: None };
        let mut this = Self {
            header: *pool.header(),
            clock: Unwrapper::new(pool.header()),
            masks: MaskHistory::new(pool, &catalog),
            source: capture.add_source(catalog.source, counter)?,
            rings: vec![unused; rings as usize],
            ringless: Ringless::default(),
            new_threads: Vec::new(),
            first_time: None,
            last_time: None,
            last_flush: None,
        };
        // A CPU is part of the trace even if it stays quiet.
        for ring in 0..rings {
            if let owner @ Owner::Cpu { .. } = pool.owner(ring) {
                this.rings[ring as usize].owner = owner;
                this.track(ring as usize, capture)?;
            }
        }
        Ok(this)
    }

    pub fn set_backlog_end(&mut self, index: usize, end: BacklogEnd) {
        self.rings[index].backlog_end = end;
    }

    /// The ring's track, after storing any loss that is owed to it.
    fn track(&mut self, index: usize, capture: &Capture) -> Result<TrackId> {
        let ring = &mut self.rings[index];
        let track = match ring.track {
            Some(track) => track,
            None => {
                let place = pool::place_of(index as u32, ring.owner);
                self.masks.add_place(place);
                *ring.track.insert(capture.add_track(self.source, place, pool::ENCODING.name)?)
            }
        };
        if let Some(dropped) = ring.dropped.take() {
            capture.loss(track, None, dropped.until, Some(dropped.events))?;
            capture.count(0, dropped.events);
        }
        Ok(track)
    }

    pub fn store(&mut self, index: usize, piece: &Piece<'_>, capture: &Capture) -> Result<()> {
        let corrected = self.clock.correct(piece);
        let piece = &corrected.as_ref().map_or(*piece, pool::OwnedPiece::piece);
        let ring = &mut self.rings[index];
        if ring.owner != piece.owner {
            ring.owner = piece.owner;
            self.new_threads.push(piece.owner);
        }
        let backlog_end = std::mem::take(&mut ring.backlog_end);
        self.first_time = Some(self.first_time.unwrap_or(Ticks::MAX).min(piece.first_time));
        self.last_time = self.last_time.max(Some(piece.last_time));

        let track = self.track(index, capture)?;
        if piece.lost == 0 {
            capture.chunk_now(track, piece.first_time, piece.as_bytes())?;
        } else {
            // A reader would take a loss that opens a track, or a flight recorder's window, for one
            // from before the trace. So it is stored apart, as what it is.
            let mut bytes = piece.as_bytes().to_vec();
            if let Some(loss) = Piece::take_opening_loss(&mut bytes) {
                store_loss(track, loss, backlog_end, capture)?;
            }
            capture.chunk_now(track, piece.first_time, &bytes)?;
        }
        capture.count(piece.events.into(), piece.lost);
        Ok(())
    }

    /// Notes that a streamed ring exists, and that it has sent all its events before `settled`.
    #[cfg(feature = "full")]
    pub fn note_quiet(
        &mut self,
        index: usize,
        owner: Owner,
        settled: Option<Ticks>,
        capture: &Capture,
    ) -> Result<()> {
        self.rings[index].owner = owner;
        let track = self.track(index, capture)?;
        settled.map_or(Ok(()), |time| capture.mark(track, time, Mark::Complete))
    }

    pub fn drop_piece(&mut self, index: usize, piece: &Piece<'_>) {
        let ring = &mut self.rings[index];
        ring.backlog_end = BacklogEnd::default();
        let dropped = ring.dropped.get_or_insert_default();
        let events = piece.lost.saturating_add(piece.events.into());
        dropped.events = dropped.events.saturating_add(events);
        dropped.until = piece.last_time;
    }

    pub fn skip_ringless(&mut self, pool: PoolReader<'_>) {
        self.ringless.accounted = pool.ringless_lost();
    }

    /// Copies new changes of the mask, before the pool forgets them.
    pub fn note_changes(&mut self, pool: PoolReader<'_>, capture: &Capture) {
        self.masks.copy_changes(pool, capture);
    }

    /// Stores all that is done on a timer. `now` was read before the rings were.
    pub fn flush(
        &mut self,
        pool: PoolReader<'_>,
        capture: &Capture,
        pass: Pass,
        now: Option<Ticks>,
        readers: &[RingReader<'_>],
    ) -> Result<()> {
        if pass != Pass::Last && !capture.has_room() {
            return Ok(());
        }
        for index in 0..self.rings.len() {
            if self.rings[index].dropped.is_some() {
                self.track(index, capture)?;
            }
        }
        if let Some(warning) = self.clock.warning(&self.header) {
            capture.warn(warning);
        }
        self.update_source(capture)?;
        self.masks.store_marks(self.source, capture)?;
        let now = now.or(self.last_time);
        self.store_ringless(pool, now, capture)?;

        let complete_until = std::mem::replace(&mut self.last_flush, now);
        let rings = self.rings.iter().zip(readers);
        let rings = rings.filter(|(_, reader)| pass == Pass::Last || reader.is_caught_up());
        let ring_tracks = rings.filter_map(|(ring, _)| ring.track);
        let mut tracks = ring_tracks.chain(self.masks.tracks()).chain(self.ringless.track);
        match complete_until {
            _ if pass == Pass::Last => tracks.try_for_each(|track| capture.end_track(track)),
            Some(time) => tracks.try_for_each(|track| capture.mark(track, time, Mark::Complete)),
            None => Ok(()),
        }
    }

    /// Brings the source up to date with new threads and changes of the mask.
    fn update_source(&mut self, capture: &Capture) -> Result<()> {
        let has_new_masks = self.masks.follow(self.first_time);
        if !has_new_masks && self.new_threads.is_empty() {
            return Ok(());
        }
        capture.update_source(self.source, |source| {
            self.masks.describe(source);
            for owner in self.new_threads.drain(..) {
                pool::name_thread(source, owner);
            }
        })
    }

    /// The pool counts these events without a time. They were lost since the last flush.
    fn store_ringless(
        &mut self,
        pool: PoolReader<'_>,
        now: Option<Ticks>,
        capture: &Capture,
    ) -> Result<()> {
        let count = pool.ringless_lost().saturating_sub(self.ringless.accounted);
        if count == 0 {
            return Ok(());
        }
        let track = match self.ringless.track {
            Some(track) => track,
            None => {
                let place = Place::Ring(self.rings.len() as u32);
                capture.add_track(self.source, place, pool::ENCODING.name)?
            }
        };
        self.ringless = Ringless { accounted: self.ringless.accounted + count, track: Some(track) };
        let since = self.last_flush.or(self.first_time);
        capture.loss(track, since, now.unwrap_or(pool.header().created), Some(count))?;
        capture.count(0, count);
        Ok(())
    }
}

/// Stores the part of `loss` that was logged before the recording, and then the rest.
fn store_loss(track: TrackId, loss: Loss, backlog: BacklogEnd, capture: &Capture) -> Result<()> {
    let old = backlog.seq.saturating_sub(loss.seq).min(loss.count);
    if old == loss.count {
        return capture.mark(track, loss.until, Mark::LostBefore(Some(old)));
    }
    let since = loss.from.max(backlog.time).min(loss.until);
    if old > 0 {
        capture.mark(track, since, Mark::LostBefore(Some(old)))?;
    }
    capture.loss(track, Some(since), loss.until, Some(loss.count - old))
}
