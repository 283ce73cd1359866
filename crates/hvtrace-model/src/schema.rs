//! Names and types for the bytes of an event.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Names for numbers.
pub type Labels = Arc<BTreeMap<u64, String>>;

/// The event types of one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    /// The byte order of every payload.
    pub big_endian: bool,
    /// Bytes after a known event's last field are a compiler's padding, and mean nothing.
    pub padded: bool,
    /// How many of each type's last fields are from the record's header, and not the event's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header_fields: Option<u8>,
    /// Shared, so that a copy of a large schema costs nothing, nor does comparing the two.
    types: Arc<BTreeMap<u32, Vec<EventType>>>,
}

impl Schema {
    /// Adds a type. Several may share an id if they differ in [`EventType::length`].
    pub fn add(&mut self, event: EventType) {
        let layouts = Arc::make_mut(&mut self.types).entry(event.id).or_default();
        layouts.retain(|other| other.length != event.length);
        layouts.push(event);
    }

    /// The type of a record. Lookups search a tree: cache them on a hot path.
    pub fn get(&self, id: u32, payload_bytes: usize) -> Option<&EventType> {
        let layouts = self.types.get(&id)?;
        let exact = |event: &&EventType| event.length.is_some_and(|n| n as usize == payload_bytes);
        let any_length = || layouts.iter().find(|event| event.length.is_none());
        layouts.iter().find(exact).or_else(any_length).or(layouts.first())
    }

    /// Every type, by id.
    pub fn iter(&self) -> impl Iterator<Item = &EventType> {
        self.types.values().flatten()
    }

    /// The types called `name`. One name may cover several ids.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a EventType> {
        self.iter().filter(move |event| event.name == name)
    }
}

/// One kind of event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventType {
    /// The source's own number, below [`EventType::ID_LIMIT`].
    pub id: u32,
    /// What users call it.
    pub name: String,
    /// The group, class or subsystem that switches it on.
    pub group: String,
    /// Its fields, in the order to show them. A payload too short for one lacks that field.
    pub fields: Vec<Field>,
    /// The payload size that selects this layout, where an id has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<u32>,
    /// What it means, for sources of the [`crate::DECLARED`] dialect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub meanings: Vec<String>,
}

impl EventType {
    /// Ids from here up stand for [`crate::Mark`]s.
    pub const ID_LIMIT: u32 = 0xffff_ff00;

    /// A type with one layout and no declared meaning.
    pub fn new(id: u32, name: &str, group: &str, fields: Vec<Field>) -> Self {
        Self { id, name: name.into(), group: group.into(), fields, length: None, meanings: vec![] }
    }

    /// The type of an id that no schema has: its payload as raw words.
    pub fn unknown(id: u32) -> Self {
        let words = Field::new("words", Location::Tail { offset: 0 }, Kind::array(4, Kind::Hex));
        Self::new(id, &format!("unknown_{id:#x}"), "unknown", vec![words])
    }

    /// Adds a meaning such as `guest_exit(reason = ec)`.
    pub fn meaning(mut self, text: &str) -> Self {
        self.meanings.push(text.into());
        self
    }

    /// The field called `name`.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

/// One named value in a payload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// What users call it.
    pub name: String,
    /// Where its bytes are.
    pub location: Location,
    /// How to read them.
    pub kind: Kind,
}

impl Field {
    /// A field anywhere.
    pub fn new(name: &str, location: Location, kind: Kind) -> Self {
        Self { name: name.into(), location, kind }
    }

    /// A field of `size` bytes at `offset`.
    pub fn at(name: &str, offset: u32, size: u32, kind: Kind) -> Self {
        Self::new(name, Location::Fixed { offset, size }, kind)
    }
}

/// Where a field lies. Offsets and sizes are bytes from the start of the payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Location {
    /// Always the same bytes.
    Fixed { offset: u32, size: u32 },
    /// `width` bits of the integer at `offset`, from bit `shift` up.
    Bits { offset: u32, size: u8, shift: u8, width: u8 },
    /// Not in the payload: the event's id implies it.
    Constant(u64),
    /// From `offset` to the end.
    Tail { offset: u32 },
    /// Item `index` of those from `start` on; each is a u32 length, then bytes padded to four.
    Counted { start: u32, index: u32 },
    /// The u32 at `offset` holds a length (high half) and an offset (low half), which counts from
    /// the end of that word if `relative`.
    Pointer { offset: u32, relative: bool },
}

/// How a field's bytes are read and shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Kind {
    Unsigned,
    Signed,
    /// Unsigned, shown in hexadecimal.
    Hex,
    Bool,
    /// Four or eight bytes of IEEE 754.
    Float,
    /// Unsigned, shown by name where it has one.
    Enum(Labels),
    /// Up to the first NUL. It need not be UTF-8.
    Text,
    Bytes,
    /// Integers of `size` bytes each.
    Array {
        size: u8,
        signed: bool,
        hex: bool,
    },
}

impl Kind {
    /// An array of `size`-byte integers of the given kind.
    pub fn array(size: u8, element: Kind) -> Self {
        Self::Array { size, signed: element == Self::Signed, hex: element == Self::Hex }
    }

    /// An enum with these names.
    pub fn labelled<S: Into<String>>(names: impl IntoIterator<Item = (u64, S)>) -> Self {
        Self::Enum(Arc::new(names.into_iter().map(|(value, name)| (value, name.into())).collect()))
    }
}
