//! The JSON of a source, which a recorder writes again with each new name or clock reading.
//!
//! A large schema (Xen's is over 100 KB) is put first, and is serialised and compressed only once.

use std::io;
use std::mem::take;

use hvtrace_model::{CodeSet, Schema, Source};
use serde::Serialize;

use super::codec::{Codec, Lz4Start};

/// Larger metadata is compressed, even in a file that otherwise is not.
pub const PLAIN_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Description {
    start: Option<(Tables, Lz4Start)>,
    /// What follows the start, or else all of it.
    pub json: Vec<u8>,
}

/// Two neighbouring fields of a [`Source`].
#[derive(Default, PartialEq, Serialize)]
struct Tables {
    schema: Schema,
    code_sets: Vec<CodeSet>,
}

impl Tables {
    /// An object that has these, and is open for more.
    fn opening(&self) -> io::Result<Vec<u8>> {
        let mut json = serde_json::to_vec(self)?;
        json.pop();
        json.push(b',');
        Ok(json)
    }
}

impl Description {
    pub fn start(&self) -> Option<&Lz4Start> {
        self.start.as_ref().map(|(_, start)| start)
    }

    pub fn plain_bytes(&self) -> usize {
        self.start().map_or(0, Lz4Start::plain_bytes) + self.json.len()
    }

    /// Describes `value`, and says whether that is a change.
    pub fn set(&mut self, value: &impl Serialize) -> io::Result<bool> {
        let json = serde_json::to_vec(value)?;
        Ok(self.start.take().is_some() | self.set_json(json))
    }

    /// As [`Description::set`], for a file that is written with `codec`.
    pub fn set_source(&mut self, source: &Source, codec: Codec) -> io::Result<bool> {
        if codec == Codec::Zstd {
            return self.set(source);
        }
        let mut rest = source.clone();
        let (schema, code_sets) = (take(&mut rest.schema), take(&mut rest.code_sets));
        let tables = Tables { schema, code_sets };
        let is_new = self.start.as_ref().is_none_or(|(known, _)| *known != tables);
        if is_new {
            let opening = tables.opening()?;
            if opening.len() <= PLAIN_BYTES {
                return self.set(source);
            }
            self.start = Some((tables, Lz4Start::new(&opening)));
        }
        // No string can hold this text, as its quotes would be escaped.
        let (json, empty) = (serde_json::to_vec(&rest)?, Tables::default().opening()?);
        let Some(at) = memchr::memmem::find(&json, &empty[1..]) else { return self.set(source) };
        Ok(is_new | self.set_json([&json[1..at], &json[at + empty.len() - 1..]].concat()))
    }

    fn set_json(&mut self, json: Vec<u8>) -> bool {
        std::mem::replace(&mut self.json, json) != self.json
    }
}

#[cfg(test)]
mod tests {
    use hvtrace_model::EventType;

    use super::*;

    fn read(description: &Description) -> Source {
        let start = description.start().expect("the schema is kept apart");
        let size = description.plain_bytes();
        let plain = lz4_flex::block::decompress(&start.with(&description.json), size).unwrap();
        serde_json::from_slice(&plain).unwrap()
    }

    #[test]
    fn a_large_source_reads_back_whichever_part_changes() {
        let mut source = crate::xen::source(&Default::default());
        let mut description = Description::default();
        let changes: [fn(&mut Source); 4] = [
            |source| source.name = r#""schema":{"big_endian":false"#.into(),
            |source| source.clock.hz = Some(7),
            |source| source.schema.add(EventType::unknown(9)),
            |source| source.code_sets.truncate(1),
        ];
        for change in changes {
            change(&mut source);
            assert!(description.set_source(&source, Codec::None).unwrap());
            assert!(!description.set_source(&source, Codec::None).unwrap());
            assert!(read(&description) == source);
        }
    }
}
