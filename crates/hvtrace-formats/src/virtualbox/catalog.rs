//! What a log declares, and the schema that follows from it.
//!
//! A payload is a [`Grouping`], the items of fixed size, and then those whose size each event gives,
//! as [`Location::Counted`] has them. All keep the log's byte order.

use std::collections::BTreeSet;

use hvtrace_model::{Clock, EventType, Field, Kind, Location, Source};
use serde::{Deserialize, Serialize};

use super::{DIALECT, Grouping};

pub const RAW: u32 = 12;
pub const POINTER: u32 = 13;
pub const SIZE: u32 = 14;

/// All of a log but its events. A source keeps it, so that the log can be written again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalog {
    pub description: String,
    pub start: u64,
    pub big_endian: bool,
    pub pointer_bytes: u8,
    pub size_bytes: u8,
    /// In the order of the file.
    pub descriptors: Vec<Descriptor>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Descriptor {
    pub number: u32,
    pub id: String,
    pub description: String,
    pub severity: u32,
    pub items: Vec<Item>,
    /// The sequence number of the event before it, or 0.
    pub after: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub name: String,
    pub description: String,
    pub code: u32,
    pub raw_bytes: u32,
}

impl Item {
    /// Whether each event gives its size.
    pub fn is_variable(&self) -> bool {
        self.code == RAW && self.raw_bytes == 0
    }
}

impl Catalog {
    /// An item's kind and size; `None` for a type that is not known. A variable one has size 0.
    pub fn shape(&self, item: &Item) -> Option<(Kind, u32)> {
        Some(match item.code {
            1 => (Kind::Bool, 1),
            code @ (2 | 4 | 6 | 8) => (Kind::Unsigned, 1 << (code / 2 - 1)),
            code @ (3 | 5 | 7 | 9) => (Kind::Signed, 1 << (code / 2 - 1)),
            10 => (Kind::Float, 4),
            11 => (Kind::Float, 8),
            RAW => (Kind::Bytes, item.raw_bytes),
            POINTER => (Kind::Hex, self.pointer_bytes.into()),
            SIZE => (Kind::Unsigned, self.size_bytes.into()),
            _ => return None,
        })
    }

    /// A field for each item, in order.
    pub fn fields(&self, descriptor: &Descriptor) -> Vec<Field> {
        let shapes = descriptor.items.iter().filter_map(|item| Some((item, self.shape(item)?)));
        let sizes = shapes.clone().map(|(_, (_, size))| size);
        let start = sizes.fold(Grouping::BYTES as u32, u32::saturating_add);
        let (mut offset, mut index) = (Grouping::BYTES as u32, 0);
        let field = |(item, (kind, size)): (&Item, (Kind, u32))| {
            let location = match item.is_variable() {
                true => Location::Counted { start, index },
                false => Location::Fixed { offset, size },
            };
            (offset, index) = (offset.saturating_add(size), index + u32::from(item.is_variable()));
            Field::new(&item.name, location, kind)
        };
        shapes.map(field).collect()
    }

    pub fn source(&self) -> Source {
        let mut source = Source::new("virtualbox", DIALECT.name);
        source.clock = Clock::new("monotonic", Some(1_000_000_000));
        source.properties.insert("description".into(), self.description.clone());
        source.native = serde_json::to_string(self).expect("it has only strings and numbers");
        let header = [("group", 0, 8), ("parent", 8, 8), ("flags", 16, 4)]
            .map(|(name, offset, size)| Field::at(name, offset, size, Kind::Unsigned));
        source.schema.big_endian = self.big_endian;
        source.schema.padded = true;
        source.schema.header_fields = Some(header.len() as u8);
        for descriptor in &self.descriptors {
            let (mut fields, mut taken) = (self.fields(descriptor), BTreeSet::new());
            fields.extend(header.iter().cloned());
            for (index, field) in fields.iter_mut().enumerate() {
                while !taken.insert(field.name.clone()) {
                    field.name += &format!("_{index}");
                }
            }
            let group = descriptor.id.split_once('.').map_or("log", |(group, _)| group);
            source.schema.add(EventType::new(descriptor.number, &descriptor.id, group, fields));
        }
        source
    }
}
