//! The changes of a pool's mask during a recording, as marks and as part of its source.

use std::collections::BTreeMap;

use hvtrace::{Change, PoolReader};
use hvtrace_formats::pool::{self, Catalog, Masking};
use hvtrace_model::{Mark, Place, Source, Ticks};

use crate::{Capture, Result, SourceId, TrackId};

/// Changes that are kept for the source's description.
const KEPT_CHANGES: usize = 32;

pub(super) struct MaskHistory {
    masking: Masking,
    /// The latest changes, of which `masking` has seen the first `followed`.
    changes: Vec<Change>,
    followed: usize,
    /// The pool's number of the first change that has not been copied.
    next_change: u32,
    /// When the events that say who runs went off (`true`), or on again.
    marks: Vec<(Ticks, bool)>,
    /// Marks get a track of their own at each place, so that a reader's merge puts them among the
    /// events. It is made with the first mark.
    tracks: BTreeMap<Place, Option<MarkTrack>>,
}

struct MarkTrack {
    id: TrackId,
    /// How many of the marks it has.
    stored: usize,
}

impl MaskHistory {
    pub fn new(pool: PoolReader<'_>, catalog: &Catalog) -> Self {
        Self {
            masking: Masking::new(catalog),
            changes: Vec::new(),
            followed: 0,
            next_change: pool.changes().start,
            marks: Vec::new(),
            tracks: BTreeMap::new(),
        }
    }

    /// Says that there are events at `place`, which the marks apply to.
    pub fn add_place(&mut self, place: Place) {
        self.tracks.entry(place).or_default();
    }

    pub fn tracks(&self) -> impl Iterator<Item = TrackId> {
        self.tracks.values().flatten().map(|track| track.id)
    }

    /// Copies new changes, before the pool forgets them.
    pub fn copy_changes(&mut self, pool: PoolReader<'_>, capture: &Capture) {
        let held = pool.changes();
        if held.start > self.next_change {
            let name = pool.header().provider;
            capture.warn(format!("the mask of `{name}` changed too often for all to be recorded"));
        }
        let new = held.start.max(self.next_change)..held.end;
        self.changes.extend(new.filter_map(|number| pool.change(number)));
        self.next_change = held.end;
    }

    /// Turns new changes into marks, and returns whether there were any. Until there is a
    /// `first_event`, it is not known which changes came before the trace.
    pub fn follow(&mut self, first_event: Option<Ticks>) -> bool {
        let mut has_news = false;
        if let Some(start) = first_event
            && self.followed < self.changes.len()
        {
            self.marks.extend(self.masking.follow(&self.changes[self.followed..], start));
            self.followed = self.changes.len();
            has_news = true;
        }
        let excess = self.changes.len().saturating_sub(KEPT_CHANGES);
        self.changes.drain(..excess);
        self.followed = self.followed.saturating_sub(excess);
        has_news
    }

    pub fn describe(&self, source: &mut Source) {
        pool::describe_masks(source, &self.changes);
    }

    /// Gives each place the marks that it lacks.
    pub fn store_marks(&mut self, source: SourceId, capture: &Capture) -> Result<()> {
        if self.marks.is_empty() {
            return Ok(());
        }
        for (&place, track) in &mut self.tracks {
            let track = match track {
                Some(track) => track,
                None => {
                    let id = capture.add_track(source, place, pool::ENCODING.name)?;
                    track.insert(MarkTrack { id, stored: 0 })
                }
            };
            for &(time, is_masked) in &self.marks[track.stored..] {
                capture.mark(track.id, time, Mark::Masked(is_masked))?;
            }
            track.stored = self.marks.len();
        }
        Ok(())
    }
}
