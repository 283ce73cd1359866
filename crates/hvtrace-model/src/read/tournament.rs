//! A loser tree: the track with the earliest head, in one branch-free comparison a level.

use std::hint::select_unpredictable;

use crate::Ticks;

/// The time in the high half and the track in the low, so that ties go to the earlier track.
type Key = u128;
const FINISHED: Key = Key::MAX;

pub(super) struct Tournament {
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
    pub fn new(heads: &[Option<Ticks>]) -> Self {
        // Padding gives every leaf one depth, so the loop in `replace` is always predicted.
        let leaves = heads.len().next_power_of_two();
        let mut winners = vec![FINISHED; 2 * leaves];
        for (track, &head) in heads.iter().enumerate() {
            winners[leaves + track] = key(track, head);
        }
        let mut losers = vec![FINISHED; leaves];
        for node in (1..leaves).rev() {
            let (left, right) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], losers[node]) = (left.min(right), left.max(right));
        }
        Self { losers, winner: winners[1] }
    }

    #[inline]
    pub fn winner(&self) -> Option<usize> {
        (self.winner as u64 != u64::MAX).then_some(self.winner as usize)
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
