//! One pool's part of a recording: its source, a track for each ring, and what its pieces lack.

use std::collections::BTreeMap;

use hvtrace::{Change, Header, Owner, Piece, PoolReader, RingReader};
use hvtrace_formats::pool::{self, Catalog, Masking, Unwrapper};
use hvtrace_model::{Mark, Place, Ticks};

use crate::{Capture, Counter, Pass, Result, SourceId, TrackId};

/// Changes of the mask that are kept for the source's description.
const HISTORY: usize = 32;

pub(super) struct Tracks {
    source: SourceId,
    header: Header,
    clock: Unwrapper,
    rings: Vec<Ring>,
    /// Threads that the source has yet to name.
    new_threads: Vec<Owner>,
    /// The times of the earliest and the latest event.
    span: Option<(Ticks, Ticks)>,
    /// The time at the last flush. By the next, an event stamped before it has been committed.
    settled: Option<Ticks>,
    masking: Masking,
    /// The latest changes of the mask, of which `masking` has seen the first `followed`.
    changes: Vec<Change>,
    followed: usize,
    next_change: u32,
    marks: Vec<(Ticks, bool)>,
    /// Marks get tracks of their own, so that a reader's merge puts them among the events. For
    /// each place: that track, and how many of `marks` it has.
    mark_tracks: BTreeMap<Place, Option<(TrackId, usize)>>,
    /// Events of threads with no ring: how many are accounted for, and on which track.
    ringless: (u64, Option<TrackId>),
}

#[derive(Clone)]
struct Ring {
    track: Option<TrackId>,
    owner: Owner,
    /// Pieces that were dropped for want of room: their events, and the time of the last.
    dropped: Option<(u64, Ticks)>,
}

impl Tracks {
    pub fn new(
        pool: PoolReader<'_>,
        catalog: Catalog,
        counter: Option<Counter>,
        capture: &Capture,
    ) -> Result<Self> {
        let rings = pool.header().geometry.rings;
        let mut this = Self {
            header: *pool.header(),
            clock: Unwrapper::new(pool.header()),
            masking: Masking::new(&catalog),
            source: capture.add_source(catalog.source, counter)?,
            rings: vec![Ring { track: None, owner: Owner::None, dropped: None }; rings as usize],
            new_threads: Vec::new(),
            span: None,
            settled: None,
            changes: Vec::new(),
            followed: 0,
            next_change: pool.changes().start,
            marks: Vec::new(),
            mark_tracks: BTreeMap::new(),
            ringless: (0, None),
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

    fn add_track(&self, place: Place, capture: &Capture) -> Result<TrackId> {
        capture.add_track(self.source, place, pool::ENCODING.name)
    }

    /// The ring's track, after storing any loss that is owed to it.
    fn track(&mut self, index: usize, capture: &Capture) -> Result<TrackId> {
        let track = match self.rings[index].track {
            Some(track) => track,
            None => {
                let place = pool::place_of(index as u32, self.rings[index].owner);
                self.mark_tracks.entry(place).or_default();
                self.add_track(place, capture)?
            }
        };
        self.rings[index].track = Some(track);
        if let Some((count, until)) = self.rings[index].dropped.take() {
            capture.loss(track, None, until, Some(count))?;
            capture.count(0, count);
        }
        Ok(track)
    }

    pub fn store(&mut self, index: usize, piece: &Piece<'_>, capture: &Capture) -> Result<()> {
        let corrected = self.clock.correct(piece);
        let piece = &corrected.as_ref().map_or(*piece, pool::OwnedPiece::piece);
        if std::mem::replace(&mut self.rings[index].owner, piece.owner) != piece.owner {
            self.new_threads.push(piece.owner);
        }
        let (first, last) = self.span.unwrap_or((Ticks::MAX, 0));
        self.span = Some((first.min(piece.first_time), last.max(piece.last_time)));
        capture.chunk_now(self.track(index, capture)?, piece.first_time, piece.as_bytes())?;
        capture.count(piece.events.into(), piece.lost);
        Ok(())
    }

    /// Notes that a streamed ring exists, and that it has sent all its events before `settled`.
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
        let dropped = &mut self.rings[index].dropped;
        let count = piece.lost.saturating_add(piece.events.into());
        *dropped = Some((count.saturating_add(dropped.map_or(0, |it| it.0)), piece.last_time));
    }

    pub fn skip_ringless(&mut self, pool: PoolReader<'_>) {
        self.ringless.0 = pool.ringless_lost();
    }

    /// Copies new changes of the mask, before the pool forgets them.
    pub fn note_changes(&mut self, pool: PoolReader<'_>, capture: &Capture) {
        let held = pool.changes();
        if held.start > self.next_change {
            let name = pool.header().provider;
            capture.warn(format!("the mask of `{name}` changed too often for all to be recorded"));
        }
        let new = held.start.max(self.next_change)..held.end;
        self.changes.extend(new.filter_map(|number| pool.change(number)));
        self.next_change = held.end;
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
        self.describe(capture)?;
        self.store_marks(capture)?;
        let now = now.or(self.span.map(|span| span.1));
        if let count @ 1.. = pool.ringless_lost().saturating_sub(self.ringless.0) {
            let place = Place::Ring(self.rings.len() as u32);
            let track = self.ringless.1.map_or_else(|| self.add_track(place, capture), Ok)?;
            self.ringless = (self.ringless.0 + count, Some(track));
            capture.loss(track, None, now.unwrap_or(pool.header().created), Some(count))?;
            capture.count(0, count);
        }

        let settled = std::mem::replace(&mut self.settled, now);
        let rings = self.rings.iter().zip(readers);
        let rings = rings.filter(|(_, reader)| pass == Pass::Last || reader.is_caught_up());
        let others = self.mark_tracks.values().flatten().map(|it| it.0).chain(self.ringless.1);
        let mut tracks = rings.filter_map(|(ring, _)| ring.track).chain(others);
        match settled {
            _ if pass == Pass::Last => tracks.try_for_each(|track| capture.end_track(track)),
            Some(time) => tracks.try_for_each(|track| capture.mark(track, time, Mark::Complete)),
            None => Ok(()),
        }
    }

    /// Brings the source and the marks up to date with new threads and changes of the mask.
    fn describe(&mut self, capture: &Capture) -> Result<()> {
        // Until there is an event, it is not known which changes came before the trace.
        let start = self.span.map(|span| span.0).filter(|_| self.followed < self.changes.len());
        if let Some(start) = start {
            self.marks.extend(self.masking.follow(&self.changes[self.followed..], start));
            self.followed = self.changes.len();
        }
        let old = self.changes.drain(..self.changes.len().saturating_sub(HISTORY)).count();
        self.followed = self.followed.saturating_sub(old);
        if start.is_none() && self.new_threads.is_empty() {
            return Ok(());
        }
        capture.update_source(self.source, |source| {
            pool::describe_masks(source, &self.changes);
            for owner in self.new_threads.drain(..) {
                pool::name_thread(source, owner);
            }
        })
    }

    fn store_marks(&mut self, capture: &Capture) -> Result<()> {
        for (&place, known) in self.mark_tracks.iter_mut().filter(|_| !self.marks.is_empty()) {
            let (track, stored) = match *known {
                Some(known) => known,
                None => (capture.add_track(self.source, place, pool::ENCODING.name)?, 0),
            };
            for &(time, masked) in &self.marks[stored..] {
                capture.mark(track, time, Mark::Masked(masked))?;
            }
            *known = Some((track, self.marks.len()));
        }
        Ok(())
    }
}
