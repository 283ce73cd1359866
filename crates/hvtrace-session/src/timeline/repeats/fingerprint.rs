//! A number that is equal for two copies of an entry.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::quality::FixedState;
use hvtrace_model::{Entry, Event, EventType, Source, TypeCache, Value};

pub(super) type Fingerprint = u64;

pub(super) struct Fingerprints {
    sources: Arc<[Source]>,
    types: TypeCache<EventType>,
    /// Then bytes can be compared. Two texts number and lay out the same event differently, so
    /// between sources it takes names and values.
    is_one_source: bool,
}

impl Fingerprints {
    pub fn new(sources: Arc<[Source]>, is_one_source: bool) -> Self {
        Self { sources, types: TypeCache::default(), is_one_source }
    }

    /// It does not depend on the entry's time.
    pub fn of(&mut self, source: usize, entry: &Entry<'_>) -> Fingerprint {
        let mut hasher = FixedState::default().build_hasher();
        match entry {
            Entry::Mark(_, mark) => mark.encode().hash(&mut hasher),
            Entry::Event(event) if self.is_one_source => {
                (event.id, event.payload).hash(&mut hasher)
            }
            Entry::Event(event) => self.hash_fields(source, event, &mut hasher),
        }
        hasher.finish()
    }

    fn hash_fields(&mut self, source: usize, event: &Event<'_>, hasher: &mut impl Hasher) {
        let event_type = self.types.get(&self.sources, source, event, |_, known| known.clone());
        event_type.name.hash(hasher);
        if event_type.fields.is_empty() {
            event.payload.hash(hasher);
        }
        let big_endian = self.sources[source].schema.big_endian;
        for field in &event_type.fields {
            if let Some(value) = field.read(event.payload, big_endian) {
                hash_value(value, hasher);
            }
        }
    }
}

fn hash_value(value: Value<'_>, hasher: &mut impl Hasher) {
    match value {
        Value::Enum(_, Some(label)) => label.as_bytes().hash(hasher),
        Value::Text(bytes) | Value::Bytes(bytes) => bytes.hash(hasher),
        Value::Float(number) => number.to_bits().hash(hasher),
        Value::Array(items) => items.for_each(|item| hash_value(item, hasher)),
        number => number.integer().hash(hasher),
    }
}
