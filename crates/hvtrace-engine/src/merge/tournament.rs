//! A loser tree: the track with the earliest head, in one branch-free comparison a level.

use std::hint::select_unpredictable;

use hvtrace_model::Ticks;

/// The time in the high half and the track in the low, so that ties go to the earlier track.
type Key = u128;
const FINISHED: Key = Key::MAX;

/// Says which of some numbered streams has the earliest next item, its head. At equal times the
/// lower number wins. A head of `None` is a stream that has ended.
pub struct Tournament {
    /// The loser of the match at each inner node; leaf `i` is node `losers.len() + i`.
    losers: Vec<Key>,
    winner: Key,
}

#[inline]
fn key(track: usize, head: Option<Ticks>) -> Key {
    head.map_or(FINISHED, |time| Key::from(time) << 64 | track as Key)
}

/// By halves, because the compiler turns a choice between two `u128`s back into a branch.
#[inline(always)]
fn select(first: bool, a: Key, b: Key) -> Key {
    let half = |shift: u32| select_unpredictable(first, (a >> shift) as u64, (b >> shift) as u64);
    Key::from(half(64)) << 64 | Key::from(half(0))
}

impl Tournament {
    /// Starts with the head of each stream.
    pub fn new(heads: impl ExactSizeIterator<Item = Option<Ticks>>) -> Self {
        // Padding gives every leaf one depth, so the loop in `replace` is always predicted.
        let leaves = heads.len().next_power_of_two();
        let mut winners = vec![FINISHED; 2 * leaves];
        for (track, head) in heads.enumerate() {
            winners[leaves + track] = key(track, head);
        }
        let mut losers = vec![FINISHED; leaves];
        for node in (1..leaves).rev() {
            let left = winners[2 * node];
            let right = winners[2 * node + 1];
            winners[node] = left.min(right);
            losers[node] = left.max(right);
        }
        Self { losers, winner: winners[1] }
    }

    /// The stream whose head is the earliest; `None` once all have ended.
    #[inline]
    pub fn winner(&self) -> Option<usize> {
        (self.winner as u64 != u64::MAX).then_some(self.winner as usize)
    }

    /// The winner, and its head.
    #[inline]
    pub fn winner_and_time(&self) -> Option<(usize, Ticks)> {
        Some((self.winner()?, (self.winner >> 64) as Ticks))
    }

    /// Gives the winner, `track`, its next head.
    #[inline]
    pub fn replace(&mut self, track: usize, head: Option<Ticks>) {
        let mut best = key(track, head);
        let mut node = (self.losers.len() + track) / 2;
        while node > 0 {
            let other = self.losers[node];
            let beaten = other < best;
            self.losers[node] = select(beaten, best, other);
            best = select(beaten, other, best);
            node /= 2;
        }
        self.winner = best;
    }
}
