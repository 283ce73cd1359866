//! Work done once for each event type, and found again in a few nanoseconds.

use foldhash::HashMap;

use crate::{Event, EventType, Source};

/// Damaged input can hold any number of ids and lengths; past this many the cache starts again.
const LIMIT: usize = 1 << 15;
const RECENT_BITS: u32 = 10;

/// The event's id and payload length, and its source.
type Key = (u64, usize);
/// No event has this id.
const NO_KEY: Key = (u64::MAX, 0);

/// A `T` for each source, event id and payload length that has been met.
#[derive(Clone, Debug)]
pub struct TypeCache<T> {
    /// A direct-mapped copy of part of `indices`, which nearly always has the answer.
    recent: Vec<(Key, usize)>,
    indices: HashMap<Key, usize>,
    made: Vec<T>,
}

impl<T> Default for TypeCache<T> {
    fn default() -> Self {
        Self { recent: Vec::new(), indices: HashMap::default(), made: Vec::new() }
    }
}

impl<T> TypeCache<T> {
    /// What `make` made of the event's type, which is [`EventType::unknown`] if the schema of
    /// `sources[source]` lacks it.
    #[inline(always)]
    pub fn get(
        &mut self,
        sources: &[Source],
        source: usize,
        event: &Event<'_>,
        make: impl FnOnce(&Source, &EventType) -> T,
    ) -> &mut T {
        let key = (u64::from(event.id) << 32 | event.payload.len() as u64, source);
        let mixed = (key.0 ^ (source as u64) << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = (mixed >> (64 - RECENT_BITS)) as usize;
        let index = match self.recent.get(slot) {
            Some(&(recent, index)) if recent == key => index,
            _ => self.look_up(key, slot, &sources[source], make),
        };
        &mut self.made[index]
    }

    #[cold]
    fn look_up(
        &mut self,
        key: Key,
        slot: usize,
        source: &Source,
        make: impl FnOnce(&Source, &EventType) -> T,
    ) -> usize {
        if self.made.len() > LIMIT {
            *self = Self::default();
        }
        let index = *self.indices.entry(key).or_insert_with(|| {
            let (id, length) = ((key.0 >> 32) as u32, key.0 as u32 as usize);
            self.made.push(match source.schema.get(id, length) {
                Some(known) => make(source, known),
                None => make(source, &EventType::unknown(id)),
            });
            self.made.len() - 1
        });
        self.recent.resize(1 << RECENT_BITS, (NO_KEY, 0));
        self.recent[slot] = (key, index);
        index
    }
}
