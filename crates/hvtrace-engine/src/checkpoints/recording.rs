//! A whole pass that leaves checkpoints behind.

use std::sync::Arc;

use hvtrace_model::{CheckpointStore, Totals, Trace};

use super::crossing::{Crossing, CrossingFacts, Crossings};
use super::stored::{
    Blob, Blobs, Checkpoint, End, Index, Start, TrackEnd, TrackStart, fingerprint,
};
use crate::machine::Machine;
use crate::merge::{ActivityBookmark, Interpreting, Reach, RunMerge};
use crate::observer::Observer;
use crate::replay::Unordered;
use crate::time::Moment;

/// Checkpoints are at least this share of the trace so far apart, so that their number grows only
/// with the logarithm of a very long trace's length.
const MOST_AT_ONE_SPACING: u64 = 512;
/// A checkpoint of up to this many bytes is worth saving at the store's own spacing.
const USUAL_SIZE: u64 = 1 << 20;
/// The facts that cross a checkpoint are compressed once they take this much.
const FACT_BYTES_WORTH_PACKING: usize = 32 << 10;

pub(crate) struct Recording {
    store: Arc<dyn CheckpointStore>,
    /// For each track, its latest bookmark before which no event is later than the machine's time.
    bookmarks: Vec<Arc<ActivityBookmark>>,
    blobs: Blobs,
    drafts: Vec<Draft>,
}

/// A checkpoint with only some of what crosses it. All of that is known only at the end.
struct Draft {
    time: Moment,
    backward_steps: u64,
    start: Blob<Start>,
    end: End,
}

impl Recording {
    /// `None` if `trace` has no store, is damaged, or has a track that cannot be entered in the middle.
    pub fn new(trace: &Trace) -> Option<Self> {
        let store = trace.checkpoints.clone().filter(|_| !trace.diagnostics.is_damaged())?;
        let bookmarks = Interpreting::each_track(trace).map(|track| track.bookmark());
        let bookmarks = bookmarks.collect::<Option<_>>()?;
        Some(Self { store, bookmarks, blobs: Blobs::default(), drafts: Vec::new() })
    }

    /// Tells `out` every fact of `trace`, and returns the finished machine and the trace's counts.
    pub fn replay(mut self, trace: &Trace, out: &mut impl Observer) -> (Machine, Totals) {
        let mut machine = Machine::new(trace);
        let mut crossings = Crossings::new(trace, out);
        let tracks = Interpreting::each_track(trace).map(Interpreting::leaving_bookmarks);
        let mut pass = Unordered::new(trace, tracks, &mut machine, &mut crossings);
        let mut next_checkpoint = self.store.spacing();
        while let Some(turn) = pass.merge.next_turn() {
            let applied = pass.merge.activities_taken();
            if applied >= next_checkpoint {
                pass.take_own_run(turn);
                pass.catch_up(Reach::Everyone, turn);
                self.pack_facts(&mut pass.out.by_checkpoint, FACT_BYTES_WORTH_PACKING);
                self.add_checkpoint(pass.machine, &pass.merge);
                pass.out.add_checkpoint(pass.machine.now());
                next_checkpoint = applied + self.spacing_after(applied);
            }
            // No buffer begins with a run, so each one's first activity has a turn.
            let head = pass.merge.head(turn.track);
            if head.next == 0
                && let Some(bookmark) = &head.buffer.bookmark
                && bookmark.reader.tally.last <= turn.time
            {
                self.bookmarks[turn.track] = Arc::clone(bookmark);
            }
            pass.take_turn(turn);
        }
        let totals = pass.merge.totals();
        machine.finish(totals.last().unwrap_or(0), &mut crossings);

        // A later pass must report all damage, and could not if it skipped any.
        if !self.drafts.is_empty() && !trace.diagnostics.is_damaged() {
            self.write(trace, crossings, &machine, &totals);
        }
        (machine, totals)
    }

    /// A large machine is saved less often: saving then stays a small part of the pass.
    fn spacing_after(&self, applied: u64) -> u64 {
        let least = self.store.spacing();
        let for_size = self.blobs.latest_size() as u64 * least / USUAL_SIZE;
        least.max(for_size).max(applied / MOST_AT_ONE_SPACING)
    }

    #[cold]
    fn add_checkpoint(&mut self, machine: &Machine, merge: &RunMerge) {
        let mut starts = Vec::new();
        let mut ends = Vec::new();
        for (track, bookmark) in self.bookmarks.iter().enumerate() {
            let head = merge.head(track);
            let activities = head.buffer.activities_before + head.next as u64;
            starts.push(TrackStart { bookmark: Arc::clone(bookmark), activities });
            ends.push(TrackEnd { activities, batches: head.buffer.batches_read });
        }
        self.drafts.push(Draft {
            time: machine.now(),
            backward_steps: self.bookmarks.iter().map(|it| it.reader.tally.backward_steps).sum(),
            start: self.blobs.add(&Start { machine, tracks: starts }),
            end: End { tracks: ends, facts: Vec::new() },
        });
    }

    /// Moves each checkpoint's facts so far into a blob, if they take `least_bytes`.
    #[cold]
    fn pack_facts(&mut self, crossings: &mut [Crossing], least_bytes: usize) {
        for (draft, crossing) in self.drafts.iter_mut().zip(crossings) {
            if crossing.facts.bytes() >= least_bytes {
                let facts: CrossingFacts = std::mem::take(&mut crossing.facts);
                draft.end.facts.push(self.blobs.add(&facts));
            }
        }
    }

    fn write(
        mut self,
        trace: &Trace,
        mut crossings: Crossings<'_, impl Observer>,
        machine: &Machine,
        totals: &Totals,
    ) {
        self.pack_facts(&mut crossings.by_checkpoint, 1);
        let mut checkpoints = Vec::new();
        for (draft, crossing) in self.drafts.into_iter().zip(crossings.by_checkpoint) {
            checkpoints.push(Checkpoint {
                time: draft.time,
                backward_steps: draft.backward_steps,
                is_inside_pair: crossing.is_inside_pair,
                start: draft.start,
                end: self.blobs.add(&draft.end),
                delays: self.blobs.add(&crossing.delays),
            });
        }
        let index = Index {
            fingerprint: fingerprint(trace),
            checkpoints,
            beginnings: crossings.ties.finish(),
            finished: self.blobs.add(machine),
            totals: totals.clone(),
            memo: crossings.out.memo().map(|memo| self.blobs.add(&memo)),
            has_devices: crossings.has_devices,
            has_writers: crossings.has_writers,
            has_messages: crossings.has_messages,
        };
        self.blobs.write(&index, &*self.store);
    }
}
