//! A row for each event or loss.

use hvtrace_model::{Selector, Trace};

use super::batches::{Batches, Cell, Column, Type};
use crate::rows::{self, LOST, Row};

pub const COLUMNS: &[Column] = &[
    ("time", Type::Number),
    ("cpu", Type::Number),
    ("source", Type::Text),
    ("seq", Type::Number),
    ("name", Type::Text),
    ("id", Type::Number),
    ("fields", Type::Text),
    ("lost", Type::Number),
];

pub fn read(trace: &Trace, selector: &Selector, out: &mut Batches<'_>) {
    let mut json = Vec::new();
    let outcome = rows::for_each(trace, selector, |origin, time, row| {
        let [seq, name, id, fields, lost] = match row {
            Row::Event { seq, fields } => {
                json.clear();
                serde_json::to_writer(&mut json, &fields)?;
                let (name, json) = (&*fields.event.name, str::from_utf8(&json).ok());
                [seq.into(), name.into(), fields.event.id.into(), json.into(), Cell::Null]
            }
            Row::Lost(count) => [Cell::Null, LOST.into(), Cell::Null, Cell::Null, count.into()],
        };
        let source = &*trace.sources()[origin.source].name;
        out.push(&[time.into(), origin.cpu.into(), source.into(), seq, name, id, fields, lost]);
        Ok(())
    });
    out.check(outcome);
}
