//! Which pieces of a trace a question has to read.

use std::ops::Range;

use hvtrace_model::Selector;

use super::Checkpoints;
use super::crossing::CrossingDelay;
use super::stored::Checkpoint;
use super::ties::Tie;
use crate::time::{Moment, Period};

/// Something that a question about a window must be told, beyond the window's own activities and the
/// facts that touch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The entries in it.
    Entries,
    /// Both ends of each gap and each marked span that touches it.
    Pairs,
    /// Every step of each message that touches it.
    Messages,
    /// The delays that touch it, each after all the facts that touch that delay.
    Delays,
    /// Which of the exits, calls and interrupts that touch it a filter on events takes.
    Selection,
    /// On each lane, the last stack sample before it and the first one after it.
    Samples,
    /// For each task that works in it, the sleeps that it chose before and after that.
    Work,
}

impl Need {
    /// What a copy of a window needs, in whatever format.
    pub const COPY: &[Self] = &[Self::Entries, Self::Pairs, Self::Messages];

    /// `needs`, and what the filters of `selector` add to them.
    pub(crate) fn under_filter(needs: &[Self], selector: &Selector) -> Vec<Self> {
        let of_filter = (!selector.events.is_all()).then_some(Self::Selection);
        needs.iter().copied().chain(of_filter).collect()
    }
}

impl Checkpoints<'_> {
    /// The pieces that a question about `window` has to read; `None` if they cannot be loaded.
    pub(super) fn pieces_around(&self, window: Period, needs: &[Need]) -> Option<Range<usize>> {
        let first = self.piece_at(window.start);
        let own = first..self.piece_at(window.end).max(first) + 1;
        let mut pieces = own.clone();
        for &need in needs {
            let needed = self.pieces_for(need, window, own.clone())?;
            pieces = pieces.start.min(needed.start)..pieces.end.max(needed.end);
        }
        if needs.contains(&Need::Pairs) {
            pieces = self.outside_all_pairs(pieces);
        }

        // Where a clock steps back, a later entry may still lie in the window.
        let index = self.stored.index();
        let backward_steps = index.totals.sum(|tally| tally.backward_steps);
        let end = index.checkpoints.get(pieces.end - 1);
        if end.is_some_and(|end| end.backward_steps < backward_steps) {
            pieces.end = self.piece_count();
        }
        Some(pieces)
    }

    /// The pieces before `pieces` in which their delays began. `None` if the trace has devices, since
    /// no checkpoint holds where those lie.
    pub fn lead_in(&self, pieces: Range<usize>) -> Option<Range<usize>> {
        let index = self.stored.index();
        let beginnings = index.beginnings[pieces.clone()].iter();
        let earliest = beginnings.filter_map(|beginnings| beginnings.of(Tie::Delay)).min();
        let first = earliest.map_or(pieces.start, |time| self.piece_at(time));
        (!index.has_devices).then_some(first.min(pieces.start)..pieces.start)
    }

    /// The first piece that can have an activity of this time.
    fn piece_at(&self, time: Moment) -> usize {
        self.stored.index().checkpoints.partition_point(|checkpoint| checkpoint.time < time)
    }

    /// `own` are the pieces in which `window` lies.
    fn pieces_for(&self, need: Need, window: Period, own: Range<usize>) -> Option<Range<usize>> {
        let index = self.stored.index();
        let all = 0..self.piece_count();
        // No checkpoint holds where the devices lie, which thread writes a ring's entries, or which
        // messages wait in a queue.
        Some(match need {
            Need::Entries if index.has_devices || index.has_writers => all,
            Need::Delays if index.has_devices => all,
            Need::Messages if index.has_messages => all,
            Need::Entries | Need::Pairs | Need::Messages => own,
            Need::Delays => self.with_whole_delays(window, own)?,
            Need::Selection => self.with_whole_ties(Tie::Selection, window, own),
            Need::Samples => self.with_whole_ties(Tie::Sampling, window, own),
            Need::Work => {
                // Work ends with a sleep, and a checkpoint holds only the sleeps that began before it.
                self.until_later_checkpoint(self.with_whole_ties(Tie::Work, window, own))
            }
        })
    }

    /// Widens `own` to both ends of each delay that touches `window`. It looks at each delay, because
    /// [`Checkpoints::with_whole_ties`] would follow long delays that only lie near the window.
    fn with_whole_delays(&self, window: Period, own: Range<usize>) -> Option<Range<usize>> {
        // A delay may end just where a moment is asked about, so its end counts too.
        let matters = |delay: &CrossingDelay| {
            delay.period.start < window.end && delay.period.end >= window.start
        };
        let mut earliest = window.start;
        let mut end = own.end;
        for edge in own.start.checked_sub(1).into_iter().chain([own.end - 1]) {
            let Some(checkpoint) = self.stored.index().checkpoints.get(edge) else { continue };
            for delay in self.stored.load(&checkpoint.delays)?.into_iter().filter(matters) {
                earliest = earliest.min(delay.period.start);
                end = end.max(delay.piece + 1);
            }
        }
        Some(self.piece_at(earliest)..end)
    }

    /// Widens `own` to both ends of each tie that may touch `window`.
    fn with_whole_ties(&self, tie: Tie, window: Period, own: Range<usize>) -> Range<usize> {
        let mut earliest = window.start;
        let mut end = own.end;
        for (piece, beginnings) in self.stored.index().beginnings.iter().enumerate().skip(own.start)
        {
            if let Some(beginning) = beginnings.of(tie).filter(|&time| time <= window.end) {
                earliest = earliest.min(beginning);
                end = end.max(piece + 1);
            }
        }
        self.piece_at(earliest)..end
    }

    /// Lengthens `pieces` to the first checkpoint that is later than the one at their end.
    fn until_later_checkpoint(&self, pieces: Range<usize>) -> Range<usize> {
        let checkpoints = &self.stored.index().checkpoints;
        let Some(end) = checkpoints.get(pieces.end - 1) else { return pieces };
        pieces.start..checkpoints.partition_point(|other| other.time <= end.time) + 1
    }

    /// Widens `pieces` to checkpoints at which no track is inside a gap or a marked span.
    fn outside_all_pairs(&self, pieces: Range<usize>) -> Range<usize> {
        let checkpoints = &self.stored.index().checkpoints;
        let is_inside = |checkpoint: &&Checkpoint| checkpoint.is_inside_pair;
        let before = checkpoints[..pieces.start].iter().rev().take_while(is_inside).count();
        let after = checkpoints[pieces.end - 1..].iter().take_while(is_inside).count();
        pieces.start - before..pieces.end + after
    }
}
