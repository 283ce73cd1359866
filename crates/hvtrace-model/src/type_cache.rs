//! Work done once for each event type, and found again in a few nanoseconds.

use foldhash::HashMap;

use crate::{Event, EventType, Source};

/// Damaged input can hold any number of ids and lengths; past this many the cache starts again.
const LIMIT: usize = 1 << 15;

/// A `T` for each source, event id and payload length that has been met.
#[derive(Clone, Debug)]
pub struct TypeCache<T> {
    known: HashMap<(u64, usize), T>,
}

impl<T> Default for TypeCache<T> {
    fn default() -> Self {
        Self { known: HashMap::default() }
    }
}

impl<T> TypeCache<T> {
    /// What `make` made of the event's type, which is [`EventType::unknown`] if the schema of
    /// `sources[source]` lacks it.
    #[inline]
    pub fn get(
        &mut self,
        sources: &[Source],
        source: usize,
        event: &Event<'_>,
        make: impl FnOnce(&Source, &EventType) -> T,
    ) -> &mut T {
        if self.known.len() > LIMIT {
            self.known.clear();
        }
        let key = (u64::from(event.id) << 32 | event.payload.len() as u64, source);
        self.known.entry(key).or_insert_with(|| first_sight(&sources[source], event, make))
    }
}

#[cold]
fn first_sight<T>(
    source: &Source,
    event: &Event<'_>,
    make: impl FnOnce(&Source, &EventType) -> T,
) -> T {
    match source.schema.get(event.id, event.payload.len()) {
        Some(known) => make(source, known),
        None => make(source, &EventType::unknown(event.id)),
    }
}
