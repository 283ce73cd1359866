//! Every event and mark of a trace, in time order.

use hvtrace_model::{Batch, Entry, Origin, Tally, Ticks, Totals, Trace, Track, TrackReader};

use super::heads::{Buffer, Merge};
use super::prefetch::Job;

impl Job for TrackReader {
    type Buffer = Batch;

    fn fill(&mut self, buffer: &mut Batch, _: &mut Batch) {
        self.read(buffer);
    }
}

impl Buffer for Batch {
    #[inline]
    fn len(&self) -> usize {
        Batch::len(self)
    }

    #[inline]
    fn time(&self, index: usize) -> Option<Ticks> {
        Batch::time(self, index)
    }

    fn tally(&self) -> Tally {
        *Batch::tally(self)
    }
}

/// A lending iterator over a whole trace.
pub struct Entries {
    merge: Merge<TrackReader>,
    /// The track of the entry last lent, which moves on only when that loan has ended.
    lent: Option<usize>,
}

impl Entries {
    pub(super) fn new(trace: &Trace) -> Self {
        Self { merge: Merge::new(trace, trace.tracks().iter().map(Track::reader)), lent: None }
    }

    /// The next entry, and where it comes from.
    #[inline]
    #[expect(clippy::should_implement_trait, reason = "an `Iterator` cannot lend its buffers")]
    pub fn next(&mut self) -> Option<(&Origin, Entry<'_>)> {
        if let Some(track) = self.lent {
            self.merge.advance(track);
        }
        self.lent = self.merge.earliest();
        let head = self.merge.head(self.lent?);
        Some((&head.origin, head.buffer.get(head.next)?))
    }

    /// The counts so far. They run up to a batch ahead of `next`, and are exact at the end.
    pub fn totals(&self) -> Totals {
        self.merge.totals()
    }
}
