//! The selected events with their fields read, and the losses among them.

use std::io;

use hvtrace_analysis::Selection;
use hvtrace_model::{Entry, EventType, Mark, Origin, Selector, Ticks, Trace, TypeCache, Value};
use serde::ser::{Serialize, Serializer};

pub enum Row<'a> {
    Event {
        seq: u64,
        fields: Fields<'a>,
    },
    /// Events were lost before this time: so many, if that is known.
    Lost(Option<u64>),
}

/// One event's fields. As JSON they are what `print --json` gives.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub event: &'a EventType,
    payload: &'a [u8],
    big_endian: bool,
}

impl<'a> Fields<'a> {
    /// Every field of the type, with no value where the payload is too short.
    pub fn each(self) -> impl Iterator<Item = (&'a str, Option<Value<'a>>)> {
        self.event.fields.iter().map(move |it| (&*it.name, it.read(self.payload, self.big_endian)))
    }

    /// Those that have a value.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        self.each().filter_map(|(name, value)| Some((name, value?)))
    }
}

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.iter().map(|(name, value)| (name, Json(value))))
    }
}

pub struct Json<'a>(pub Value<'a>);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Unsigned(n) | Value::Hex(n) | Value::Enum(n, None) => out.serialize_u64(n),
            Value::Signed(n) => out.serialize_i64(n),
            Value::Bool(on) => out.serialize_bool(on),
            Value::Float(x) if x.is_finite() => out.serialize_f64(x),
            Value::Float(x) => out.collect_str(&x),
            Value::Enum(_, Some(label)) => out.serialize_str(label),
            Value::Text(text) => out.serialize_str(&String::from_utf8_lossy(text)),
            Value::Bytes(bytes) => out.serialize_str(&hex(bytes)),
            Value::Array(items) => out.collect_seq(items.map(Json)),
        }
    }
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// Gives `visit` each row in time order, until it fails.
pub fn for_each(
    trace: &Trace,
    selector: &Selector,
    mut visit: impl FnMut(&Origin, Ticks, Row<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let (mut selection, mut types) =
        (Selection::new(trace, selector.clone()), TypeCache::default());
    let mut entries = trace.entries();
    while let Some((origin, entry)) = entries.next() {
        match entry {
            _ if !selection.accepts(origin, &entry) => {}
            Entry::Event(event) => {
                let known = types.get(trace.sources(), origin.source, &event, |_, it| it.clone());
                let big_endian = trace.sources()[origin.source].schema.big_endian;
                let fields = Fields { event: known, payload: event.payload, big_endian };
                visit(origin, event.time, Row::Event { seq: event.seq, fields })?;
            }
            Entry::Mark(time, Mark::Lost(count) | Mark::LostBefore(count)) => {
                visit(origin, time, Row::Lost(count))?;
            }
            Entry::Mark(..) => {}
        }
    }
    Ok(())
}
