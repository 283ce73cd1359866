//! Remembers what was described lately, so that a name is not allocated again for every event.

use hvtrace_model::Ticks;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const PLACES: usize = 256;
/// A fact is described again in each period of 2^30 ticks, about a second in nanoseconds. Meanwhile
/// another CPU may have seen its thread end, and the id be used again.
const PERIOD_BITS: u32 = 30;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Entry<Fact> {
    key: u32,
    /// `None` once it is forgotten.
    period: Option<u32>,
    fact: Fact,
}

/// A direct-mapped cache. A collision only means that something true is said twice.
pub(super) struct Recent<Fact> {
    /// A CPU meets few threads, so the entries lie together: they are quick to reach and to save.
    entries: Vec<Entry<Fact>>,
    /// For each place, one more than the index of its entry. 0 is none.
    places: [u16; PLACES],
}

impl<Fact> Default for Recent<Fact> {
    fn default() -> Self {
        Self { entries: Vec::new(), places: [0; PLACES] }
    }
}

impl<Fact: Copy + PartialEq> Recent<Fact> {
    /// Remembers `fact` about `key`, and says whether it is new.
    #[inline]
    pub fn insert(&mut self, key: u32, fact: Fact, time: Ticks) -> bool {
        let entry = Entry { key, period: Some((time >> PERIOD_BITS) as u32), fact };
        match self.entry_at_place_of(key) {
            Some(known) if *known == entry => return false,
            Some(known) => *known = entry,
            None => self.add(entry),
        }
        true
    }

    pub fn forget(&mut self, key: u32) {
        if let Some(known) = self.entry_at_place_of(key) {
            known.period = None;
        }
    }

    #[inline]
    fn entry_at_place_of(&mut self, key: u32) -> Option<&mut Entry<Fact>> {
        let index = usize::from(self.places[key as usize % PLACES]).wrapping_sub(1);
        self.entries.get_mut(index)
    }

    #[cold]
    fn add(&mut self, entry: Entry<Fact>) {
        self.entries.push(entry);
        self.places[entry.key as usize % PLACES] = self.entries.len() as u16;
    }
}

impl<Fact: Serialize> Serialize for Recent<Fact> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.entries.serialize(serializer)
    }
}

impl<'de, Fact: Copy + PartialEq + Deserialize<'de>> Deserialize<'de> for Recent<Fact> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut recent = Self::default();
        Vec::deserialize(deserializer)?.into_iter().for_each(|entry| recent.add(entry));
        Ok(recent)
    }
}
