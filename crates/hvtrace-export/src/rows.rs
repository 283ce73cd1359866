//! The selected events with their fields read, and the losses among them.

use std::io;

use hvtrace_analysis::Selection;
use hvtrace_engine::{InTimeOrder, narrowed};
use hvtrace_model::{Entry, EventType, Mark, Origin, Selector, Ticks, Trace, TypeCache, Value};
use serde::ser::{Serialize, Serializer};

/// What a table calls a loss.
pub const LOST: &str = "(lost)";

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
        out.collect_map(self.iter())
    }
}

/// Makes rows of a trace's entries.
pub struct Rows<'a> {
    trace: &'a Trace,
    types: TypeCache<EventType>,
}

impl<'a> Rows<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, types: TypeCache::default() }
    }

    /// `None` for a mark that is no loss.
    pub fn of<'b>(&'b mut self, origin: &Origin, entry: &Entry<'b>) -> Option<Row<'b>> {
        let sources = self.trace.sources();
        match *entry {
            Entry::Event(event) => {
                let known = self.types.get(sources, origin.source, &event, |_, it| it.clone());
                let big_endian = sources[origin.source].schema.big_endian;
                let fields = Fields { event: known, payload: event.payload, big_endian };
                Some(Row::Event { seq: event.seq, fields })
            }
            Entry::Mark(_, Mark::Lost(count) | Mark::LostBefore(count)) => Some(Row::Lost(count)),
            Entry::Mark(..) => None,
        }
    }
}

/// Gives `visit` each row in time order, until it fails.
pub fn for_each(
    trace: &Trace,
    selector: &Selector,
    mut visit: impl FnMut(&Origin, Ticks, Row<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut selection = Selection::new(trace, selector.clone());
    let mut rows = Rows::new(trace);
    let mut entries = narrowed(trace, selector).entries();
    while let Some((origin, entry)) = entries.next() {
        if selection.accepts(origin, &entry)
            && let Some(row) = rows.of(origin, &entry)
        {
            visit(origin, entry.time(), row)?;
        }
    }
    Ok(())
}
