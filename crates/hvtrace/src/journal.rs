//! Values of several words, published by one party without a lock.
//!
//! A journal is a count followed by slots; entry `n` lives in slot `n % slots`. Unlike a plain
//! seqlock it still holds the previous entry if its writer dies in the middle of the next.

use core::sync::atomic::Ordering::{Acquire, Release};

use crate::region::{Region, fence};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Journal<'a> {
    region: Region<'a>,
    /// A power of two, so that the count may wrap.
    slots: u32,
    slot_words: usize,
}

impl<'a> Journal<'a> {
    pub const fn words(slots: u32, slot_words: usize) -> usize {
        1 + slots as usize * slot_words
    }

    pub fn new(region: Region<'a>, at: usize, slots: u32, slot_words: usize) -> Self {
        Self { region: region.slice(at, Self::words(slots, slot_words)), slots, slot_words }
    }

    fn slot(&self, number: u32) -> Region<'a> {
        let index = (number & (self.slots - 1)) as usize;
        self.region.slice(1 + index * self.slot_words, self.slot_words)
    }

    /// How many entries have been published.
    pub fn count(&self) -> u32 {
        // Partner: the last store of `publish`.
        self.region.load_acquire(0)
    }

    /// Publishes entry `number`, which is the count so far.
    pub fn publish(&self, number: u32, fill: impl FnOnce(Region<'a>)) {
        // Partner: the fence in `read`. Whoever sees a new word also sees the count before it.
        fence(Release);
        fill(self.slot(number));
        self.region.store_release(0, number.wrapping_add(1));
    }

    /// Reads entry `number`, unless it is yet to come or its slot has been reused.
    pub fn read<T>(&self, number: u32, copy: impl FnOnce(Region<'a>) -> T) -> Option<T> {
        let is_held = |count: u32| (1..self.slots).contains(&count.wrapping_sub(number));
        let value = is_held(self.count()).then(|| copy(self.slot(number)))?;
        // Partner: the fence in `publish`.
        fence(Acquire);
        is_held(self.region.load(0)).then_some(value)
    }

    /// The newest entry, unless it changed meanwhile. Zeros if there has been none.
    pub fn latest<const N: usize>(&self) -> Option<[u32; N]> {
        self.read(self.count().wrapping_sub(1), |slot| slot.load_all(0))
    }
}
