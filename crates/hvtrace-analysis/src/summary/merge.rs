//! How the totals of two pieces of a trace add up.

use std::hash::Hash;

use foldhash::HashMap;
use hvtrace_engine::Duration;

use crate::Histogram;
use crate::periods::Cycles;

/// Adds another piece's totals.
pub(super) trait Merge {
    fn merge(&mut self, other: &Self);
}

impl Merge for u64 {
    fn merge(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }
}

impl Merge for Duration {
    fn merge(&mut self, other: &Self) {
        *self += *other;
    }
}

impl Merge for Histogram {
    fn merge(&mut self, other: &Self) {
        Histogram::merge(self, other);
    }
}

impl Merge for Cycles {
    fn merge(&mut self, other: &Self) {
        self.append(other);
    }
}

impl<T: Merge + Default> Merge for Option<Box<T>> {
    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|theirs| T::merge(self.get_or_insert_default(), theirs));
    }
}

/// A bit for each lane.
#[derive(Clone, Debug, Default)]
pub(super) struct LaneSet {
    words: Vec<u64>,
    /// A task mostly stays where it is, and then `words` need not be fetched.
    latest: Option<usize>,
}

impl LaneSet {
    #[inline]
    pub fn insert(&mut self, lane: usize) {
        if self.latest.replace(lane) == Some(lane) {
            return;
        }
        if lane / 64 >= self.words.len() {
            self.words.resize(lane / 64 + 1, 0);
        }
        self.words[lane / 64] |= 1 << (lane % 64);
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let words = self.words.iter().enumerate().filter(|(_, word)| **word != 0);
        words.flat_map(|(nth, word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| 64 * nth + bit)
        })
    }
}

impl Merge for LaneSet {
    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|lane| self.insert(lane));
    }
}

impl<T: Merge, const N: usize> Merge for [T; N] {
    fn merge(&mut self, other: &Self) {
        self.iter_mut().zip(other).for_each(|(ours, theirs)| ours.merge(theirs));
    }
}

impl<T: Merge + Default> Merge for Vec<T> {
    fn merge(&mut self, other: &Self) {
        self.resize_with(self.len().max(other.len()), T::default);
        self.iter_mut().zip(other).for_each(|(ours, theirs)| ours.merge(theirs));
    }
}

impl<K: Copy + Eq + Hash, V: Merge + Default> Merge for HashMap<K, V> {
    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(&key, theirs)| self.entry(key).or_default().merge(theirs));
    }
}
