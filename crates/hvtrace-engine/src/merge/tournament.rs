//! A winner tree: the track with the earliest head, in one branch-free comparison a level.

use std::hint::select_unpredictable;

use hvtrace_model::Ticks;

/// The time in the high half and the track in the low, so that ties go to the earlier track.
type Key = u128;
const FINISHED: Key = Key::MAX;
const ROOT: usize = 1;

/// Says which of some numbered streams has the earliest next item, its head. At equal times the
/// lower number wins. A head of `None` is a stream that has ended.
pub struct Tournament {
    /// The second half are the streams. Each node `n` before them is the earlier of `2n` and `2n + 1`.
    nodes: Vec<Key>,
}

#[inline]
fn key(track: usize, head: Option<Ticks>) -> Key {
    head.map_or(FINISHED, |time| Key::from(time) << 64 | track as Key)
}

/// By halves, because the compiler turns a choice between two `u128`s back into a branch.
#[inline(always)]
fn earlier(a: Key, b: Key) -> Key {
    let half = |shift: u32| select_unpredictable(a < b, (a >> shift) as u64, (b >> shift) as u64);
    Key::from(half(64)) << 64 | Key::from(half(0))
}

impl Tournament {
    /// Starts with the head of each stream.
    pub fn new(heads: impl ExactSizeIterator<Item = Option<Ticks>>) -> Self {
        // Padding gives every leaf one depth, so the loop in `replace` is always predicted.
        let leaves = heads.len().next_power_of_two();
        let mut nodes = vec![FINISHED; 2 * leaves];
        for (track, head) in heads.enumerate() {
            nodes[leaves + track] = key(track, head);
        }
        for node in (ROOT..leaves).rev() {
            nodes[node] = earlier(nodes[2 * node], nodes[2 * node + 1]);
        }
        Self { nodes }
    }

    /// The stream whose head is the earliest; `None` once all have ended.
    #[inline]
    pub fn winner(&self) -> Option<usize> {
        self.winner_and_time().map(|(track, _)| track)
    }

    /// The winner, and its head.
    #[inline]
    pub fn winner_and_time(&self) -> Option<(usize, Ticks)> {
        let winner = self.nodes[ROOT];
        (winner as u64 != u64::MAX).then_some((winner as usize, (winner >> 64) as Ticks))
    }

    /// The head of one stream.
    #[inline]
    pub fn head(&self, track: usize) -> Option<Ticks> {
        let key = self.nodes[self.nodes.len() / 2 + track];
        (key != FINISHED).then_some((key >> 64) as Ticks)
    }

    /// Gives any stream another head.
    #[inline]
    pub fn replace(&mut self, track: usize, head: Option<Ticks>) {
        let mut best = key(track, head);
        let mut node = self.nodes.len() / 2 + track;
        // One event often means several activities.
        if self.nodes[node] == best {
            return;
        }
        while node > ROOT {
            self.nodes[node] = best;
            best = earlier(best, self.nodes[node ^ 1]);
            node /= 2;
        }
        self.nodes[ROOT] = best;
    }
}
