//! Reads an earlier track in step with a later one, to say which entries it has too.

use std::collections::VecDeque;

use foldhash::HashMap;
use hvtrace_model::{Batch, Ticks, Track, TrackReader};

use super::fingerprint::{Fingerprint, Fingerprints};
use crate::timeline::file::Span;

/// A damaged file can give any number of entries one time.
const MOST_NEARBY: usize = 1 << 16;
/// Outside its own first and last entries, a track is allowed only this part of the skew.
/// Otherwise what the later track alone saw there would be matched with similar events.
const EDGE_DIVISOR: Ticks = 50;

/// How many nearby entries have one fingerprint. The oldest are matched first.
#[derive(Default)]
struct Copies {
    matched: usize,
    unmatched: usize,
}

pub(super) struct Lookout {
    reader: TrackReader,
    source: usize,
    batch: Batch,
    next: usize,
    /// The span of the track's file, if several files are read.
    file: Option<Span>,
    skew: Ticks,
    /// The entries within `skew` of the time last asked about, oldest first.
    nearby: VecDeque<(Ticks, Fingerprint)>,
    copies: HashMap<Fingerprint, Copies>,
    is_finished: bool,
}

impl Lookout {
    pub fn new(track: &Track, file: Option<Span>, skew: Ticks) -> Self {
        Self {
            reader: track.reader(),
            source: track.source,
            batch: Batch::default(),
            next: 0,
            file,
            skew,
            nearby: VecDeque::new(),
            copies: HashMap::default(),
            is_finished: false,
        }
    }

    /// Whether the track's file began before `time`, or at it, and has not ended.
    pub fn file_covers(&self, time: Ticks) -> bool {
        self.file.is_some_and(|file| (file.first..=file.last).contains(&time))
    }

    pub fn has_ended_before(&self, time: Ticks) -> bool {
        let last = self.reader.tally().last.saturating_add(self.skew / EDGE_DIVISOR);
        (self.is_finished && last < time) || self.file.is_some_and(|file| file.last < time)
    }

    /// Whether the track has such an entry near `time`. Each of its entries answers only once.
    pub fn take(&mut self, time: Ticks, wanted: Fingerprint, of: &mut Fingerprints) -> bool {
        let earliest = time.saturating_sub(self.skew);
        self.forget_before(earliest);
        self.read(earliest, time.saturating_add(self.skew), of);

        let has_begun = self.reader.tally().first <= time.saturating_add(self.skew / EDGE_DIVISOR);
        if !has_begun || self.has_ended_before(time) {
            return false;
        }
        match self.copies.get_mut(&wanted) {
            Some(copies) if copies.unmatched > 0 => {
                copies.unmatched -= 1;
                copies.matched += 1;
                true
            }
            _ => false,
        }
    }

    fn forget_before(&mut self, earliest: Ticks) {
        while let Some((_, fingerprint)) = self.nearby.pop_front_if(|(time, _)| *time < earliest) {
            let Some(copies) = self.copies.get_mut(&fingerprint) else { continue };
            match copies.matched {
                0 => copies.unmatched -= 1,
                _ => copies.matched -= 1,
            }
            if copies.matched + copies.unmatched == 0 {
                self.copies.remove(&fingerprint);
            }
        }
    }

    /// Reads on to `latest`, and remembers the entries from `earliest` on.
    fn read(&mut self, earliest: Ticks, latest: Ticks, of: &mut Fingerprints) {
        while !self.is_finished && self.nearby.len() < MOST_NEARBY {
            let Some(entry) = self.batch.get(self.next) else {
                self.is_finished = !self.reader.read(&mut self.batch);
                self.next = 0;
                continue;
            };
            if entry.time() > latest {
                return;
            }
            self.next += 1;
            // An entry that steps back in time follows a nearby one, and its copy will too.
            if entry.time() >= earliest || !self.nearby.is_empty() {
                let fingerprint = of.of(self.source, &entry);
                self.nearby.push_back((entry.time(), fingerprint));
                self.copies.entry(fingerprint).or_default().unmatched += 1;
            }
        }
    }
}
