//! Collects rows into batches of bounded size.

use std::io;
use std::sync::Arc;

use arrow_array::builder::{
    BooleanBuilder, Int64Builder, ListBuilder, StringBuilder, UInt64Builder,
};
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use hvtrace_engine::Watch;
use hvtrace_model::Trace;

const MOST_ROWS: usize = 1 << 15;
const MOST_BYTES: usize = 8 << 20;

pub type Column = (&'static str, Type);

#[derive(Clone, Copy)]
pub enum Type {
    /// Signed, so that users can subtract, and because Spark has no other.
    Number,
    Text,
    Flag,
    Address,
    Addresses,
}

/// A value of the [`Type`] of the same name.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Number(u64),
    Text(&'a str),
    Flag(bool),
    Address(u64),
    Addresses(&'a [u64]),
}

impl From<u64> for Cell<'_> {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl From<u32> for Cell<'_> {
    fn from(number: u32) -> Self {
        Self::Number(number.into())
    }
}

impl From<bool> for Cell<'_> {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, T::into)
    }
}

/// Every table ends with the clock's rate, so that one query can span hosts.
pub fn schema(columns: &[Column]) -> SchemaRef {
    let field = |&(name, kind): &Column| {
        let data = match kind {
            Type::Number => DataType::Int64,
            Type::Text => DataType::Utf8,
            Type::Flag => DataType::Boolean,
            Type::Address => DataType::UInt64,
            Type::Addresses => DataType::new_list(DataType::UInt64, true),
        };
        Field::new(name, data, true)
    };
    let fields: Vec<_> = columns.iter().chain(&[("hz", Type::Number)]).map(field).collect();
    Arc::new(Schema::new(fields))
}

enum Builder {
    Number(Int64Builder),
    Text(StringBuilder),
    Flag(BooleanBuilder),
    Address(UInt64Builder),
    Addresses(ListBuilder<UInt64Builder>),
}

impl Builder {
    fn new(&(_, kind): &Column) -> Self {
        match kind {
            Type::Number => Self::Number(Default::default()),
            Type::Text => Self::Text(Default::default()),
            Type::Flag => Self::Flag(Default::default()),
            Type::Address => Self::Address(Default::default()),
            Type::Addresses => Self::Addresses(Default::default()),
        }
    }

    fn push_null(&mut self) {
        match self {
            Self::Number(it) => it.append_null(),
            Self::Text(it) => it.append_null(),
            Self::Flag(it) => it.append_null(),
            Self::Address(it) => it.append_null(),
            Self::Addresses(it) => it.append_null(),
        }
    }

    fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Number(it) => Arc::new(it.finish()),
            Self::Text(it) => Arc::new(it.finish()),
            Self::Flag(it) => Arc::new(it.finish()),
            Self::Address(it) => Arc::new(it.finish()),
            Self::Addresses(it) => Arc::new(it.finish()),
        }
    }
}

pub struct Batches<'a> {
    trace: &'a Trace,
    schema: SchemaRef,
    builders: Vec<Builder>,
    rows: usize,
    /// Of the cells that have no fixed size.
    bytes: usize,
    sink: &'a mut dyn FnMut(RecordBatch) -> io::Result<()>,
    /// An observer cannot fail, so the first error waits here and cancels the reading.
    outcome: io::Result<()>,
    watch: Watch,
}

impl<'a> Batches<'a> {
    pub fn new(
        trace: &'a Trace,
        columns: &[Column],
        sink: &'a mut dyn FnMut(RecordBatch) -> io::Result<()>,
    ) -> Self {
        let (schema, builders) = (schema(columns), columns.iter().map(Builder::new).collect());
        let watch = Watch::default();
        Self { trace, schema, builders, rows: 0, bytes: 0, sink, outcome: Ok(()), watch }
    }

    /// It is cancelled when the sink fails.
    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    /// Takes a cell for each column.
    pub fn push(&mut self, row: &[Cell<'_>]) {
        for (builder, &cell) in self.builders.iter_mut().zip(row) {
            match (builder, cell) {
                (builder, Cell::Null) => builder.push_null(),
                (Builder::Number(it), Cell::Number(n)) => it.append_value(signed(self.trace, n)),
                (Builder::Flag(it), Cell::Flag(flag)) => it.append_value(flag),
                (Builder::Address(it), Cell::Address(address)) => it.append_value(address),
                (Builder::Text(it), Cell::Text(text)) => {
                    self.bytes += text.len();
                    it.append_value(text);
                }
                (Builder::Addresses(it), Cell::Addresses(addresses)) => {
                    self.bytes += size_of_val(addresses);
                    it.values().append_slice(addresses);
                    it.append(true);
                }
                _ => unreachable!("a row follows its table's columns"),
            }
        }
        self.rows += 1;
        if self.rows == MOST_ROWS || self.bytes >= MOST_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let hz = match self.trace.clock.hz {
            Some(hz) => Int64Array::from_value(signed(self.trace, hz), self.rows),
            None => Int64Array::new_null(self.rows),
        };
        let arrays = self.builders.iter_mut().map(Builder::finish).chain([Arc::new(hz) as _]);
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), arrays.collect());
        (self.rows, self.bytes) = (0, 0);
        if self.outcome.is_ok() {
            let outcome = batch.map_err(io::Error::other).and_then(&mut self.sink);
            self.check(outcome);
        }
    }

    pub fn check(&mut self, outcome: io::Result<()>) {
        if outcome.is_err() && self.outcome.is_ok() {
            self.outcome = outcome;
            self.watch.cancel();
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.rows > 0 {
            self.flush();
        }
        self.outcome
    }
}

fn signed(trace: &Trace, number: u64) -> i64 {
    number.try_into().unwrap_or_else(|_| {
        trace.diagnostics.note("number_too_large", || {
            format!("{number} does not fit a table's column, and is written as {}", i64::MAX)
        });
        i64::MAX
    })
}
