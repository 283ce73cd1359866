//! A place in each track, and the merge that moves those places on in time order.

use hvtrace_model::{Origin, Tally, Ticks, Totals, Trace};

use super::prefetch::{Job, Prefetch};
use super::tournament::Tournament;

/// Some consecutive items of one track. It is empty only at the end of the track.
pub(crate) trait Buffer {
    fn len(&self) -> usize;

    /// The time by which item `index` is merged.
    fn time(&self, index: usize) -> Option<Ticks>;

    /// The track's counts up to the end of this buffer.
    fn tally(&self) -> Tally;
}

/// A track's present buffer, and its next item there.
pub(crate) struct Head<B> {
    pub buffer: B,
    pub next: usize,
    pub origin: Origin,
}

impl<B: Buffer> Head<B> {
    /// The head of every track, and what refills their buffers.
    pub(super) fn start_all<J: Job<Buffer = B>>(
        trace: &Trace,
        jobs: impl Iterator<Item = J>,
    ) -> (Vec<Self>, Prefetch<J>)
    where
        B: Default,
    {
        let mut prefetch = Prefetch::new(jobs, trace.workers);
        let mut heads = Vec::new();
        for origin in trace.origins() {
            let mut buffer = B::default();
            prefetch.swap(origin.track, &mut buffer);
            heads.push(Self { buffer, next: 0, origin });
        }
        (heads, prefetch)
    }

    /// The time of the next item; `None` at the end of the track.
    #[inline]
    pub(super) fn time(&self) -> Option<Ticks> {
        self.buffer.time(self.next)
    }

    /// Moves to the following item, which may be in a new buffer.
    #[inline]
    pub(super) fn advance<J: Job<Buffer = B>>(&mut self, prefetch: &mut Prefetch<J>) {
        self.next += 1;
        if self.next == self.buffer.len() {
            prefetch.swap(self.origin.track, &mut self.buffer);
            self.next = 0;
        }
    }
}

/// The items of all tracks, in time order.
pub(crate) struct Merge<J: Job> {
    heads: Vec<Head<J::Buffer>>,
    prefetch: Prefetch<J>,
    tournament: Tournament,
}

impl<J: Job<Buffer: Buffer>> Merge<J> {
    /// `jobs` has one for each track of `trace`.
    pub fn new(trace: &Trace, jobs: impl Iterator<Item = J>) -> Self {
        let (heads, prefetch) = Head::start_all(trace, jobs);
        let tournament = Tournament::new(heads.iter().map(Head::time));
        Self { heads, prefetch, tournament }
    }

    /// The track whose next item is the earliest; `None` once all have ended.
    #[inline]
    pub fn earliest(&self) -> Option<usize> {
        self.tournament.winner()
    }

    #[inline]
    pub fn head(&self, track: usize) -> &Head<J::Buffer> {
        &self.heads[track]
    }

    /// Moves past the next item of `track`, which is [`Merge::earliest`].
    #[inline]
    pub fn advance(&mut self, track: usize) {
        let head = &mut self.heads[track];
        head.advance(&mut self.prefetch);
        self.tournament.replace(track, head.time());
    }

    /// The counts so far. They run up to a buffer ahead, and are exact at the end.
    pub fn totals(&self) -> Totals {
        Totals { tracks: self.heads.iter().map(|head| head.buffer.tally()).collect() }
    }
}
