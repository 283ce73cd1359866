//! Remembers what was said lately, so that a name is not allocated again for every event.

use hvtrace_model::Ticks;

const ENTRIES: usize = 256;
/// A fact is said again after this many bits of time, about a second in nanoseconds: meanwhile
/// another CPU may have seen its thread end, and the id be used again.
const FORGET_SHIFT: u32 = 30;

/// A direct-mapped cache. A collision only means that something true is said twice.
pub(super) struct Told<T>(Box<[Option<(u32, u32, T)>; ENTRIES]>);

impl<T: Copy + PartialEq> Told<T> {
    pub fn new() -> Self {
        Self(Box::new([None; ENTRIES]))
    }

    /// Whether `fact` about `key` has yet to be said. From now on it has been.
    #[inline]
    pub fn is_news(&mut self, key: u32, fact: T, time: Ticks) -> bool {
        let entry = Some((key, (time >> FORGET_SHIFT) as u32, fact));
        std::mem::replace(&mut self.0[key as usize % ENTRIES], entry) != entry
    }

    pub fn forget(&mut self, key: u32) {
        self.0[key as usize % ENTRIES] = None;
    }
}
