//! Every event and mark of a trace, in time order.

use super::prefetch::{Job, Prefetch};
use super::tournament::Tournament;
use crate::{Batch, Entry, Origin, Totals, Trace, TrackReader};

impl Job for TrackReader {
    type Buffer = Batch;

    fn fill(&mut self, buffer: &mut Batch, _: &mut Batch) {
        self.read(buffer);
    }
}

struct Head {
    batch: Batch,
    next: usize,
    origin: Origin,
}

/// A lending iterator over a whole trace. Each track keeps its own order, even if time steps back.
pub struct Entries {
    heads: Vec<Head>,
    prefetch: Prefetch<TrackReader>,
    tournament: Tournament,
    /// The track of the entry last lent, which moves on only when that loan has ended.
    lent: Option<usize>,
}

impl Trace {
    /// Starts reading all tracks in time order.
    pub fn entries(&self) -> Entries {
        let mut prefetch = Prefetch::new(self.tracks().iter().map(|t| t.reader()), self.workers);
        let start = |origin: Origin| {
            let mut batch = Batch::default();
            prefetch.swap(origin.track, &mut batch);
            Head { batch, next: 0, origin }
        };
        let heads: Vec<_> = self.origins().into_iter().map(start).collect();
        let times: Vec<_> = heads.iter().map(|head| head.batch.time(0)).collect();
        Entries { heads, prefetch, tournament: Tournament::new(&times), lent: None }
    }
}

impl Entries {
    /// The next entry, and where it comes from.
    #[inline]
    #[expect(clippy::should_implement_trait, reason = "an `Iterator` cannot lend its buffers")]
    pub fn next(&mut self) -> Option<(&Origin, Entry<'_>)> {
        if let Some(track) = self.lent {
            let head = &mut self.heads[track];
            head.next += 1;
            if head.next == head.batch.len() {
                self.prefetch.swap(track, &mut head.batch);
                head.next = 0;
            }
            self.tournament.replace(track, head.batch.time(head.next));
        }
        self.lent = self.tournament.winner();
        let head = &self.heads[self.lent?];
        Some((&head.origin, head.batch.get(head.next)?))
    }

    /// The counts so far. They run up to a batch ahead of `next`, and are exact at the end.
    pub fn totals(&self) -> Totals {
        Totals { tracks: self.heads.iter().map(|head| *head.batch.tally()).collect() }
    }
}
