//! Remembers what was described lately, so that a name is not allocated again for every event.

use hvtrace_model::Ticks;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const ENTRIES: usize = 256;
/// A fact is described again in each period of 2^30 ticks, about a second in nanoseconds. Meanwhile
/// another CPU may have seen its thread end, and the id be used again.
const PERIOD_BITS: u32 = 30;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Entry<Fact> {
    key: u32,
    period: u32,
    fact: Fact,
}

/// A direct-mapped cache. A collision only means that something true is said twice.
pub(super) struct Recent<Fact>(Box<[Option<Entry<Fact>>; ENTRIES]>);

impl<Fact: Copy> Default for Recent<Fact> {
    fn default() -> Self {
        Self(Box::new([None; ENTRIES]))
    }
}

impl<Fact: Copy + PartialEq> Recent<Fact> {
    /// Remembers `fact` about `key`, and says whether it is new.
    #[inline]
    pub fn insert(&mut self, key: u32, fact: Fact, time: Ticks) -> bool {
        let entry = Some(Entry { key, period: (time >> PERIOD_BITS) as u32, fact });
        std::mem::replace(&mut self.0[key as usize % ENTRIES], entry) != entry
    }

    pub fn forget(&mut self, key: u32) {
        self.0[key as usize % ENTRIES] = None;
    }
}

/// Most places are empty, so only the entries are saved.
impl<Fact: Serialize> Serialize for Recent<Fact> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.iter().flatten().collect::<Vec<_>>().serialize(serializer)
    }
}

impl<'de, Fact: Copy + Deserialize<'de>> Deserialize<'de> for Recent<Fact> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut recent = Self::default();
        for entry in Vec::<Entry<Fact>>::deserialize(deserializer)? {
            recent.0[entry.key as usize % ENTRIES] = Some(entry);
        }
        Ok(recent)
    }
}
