//! What a parser yields.

use std::sync::Arc;

use hvtrace_model::EventType;

use crate::Value;

/// One step through a trace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Item {
    /// A record that the producer logged.
    Event(Event),
    /// Records are missing before this point.
    Loss(Loss),
}

impl Item {
    /// The event, if it is one: for `filter_map`.
    pub fn event(self) -> Option<Event> {
        match self {
            Self::Event(event) => Some(event),
            Self::Loss(_) => None,
        }
    }
}

/// The end of a gap in one CPU's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// When records resume, in ticks of the trace's clock.
    pub time: u64,
    /// Whose records are missing.
    pub cpu: u32,
    /// How many, if the trace says.
    pub count: Option<u64>,
}

/// A thread or a vCPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task {
    /// Its process or VM, if the trace says.
    pub group: Option<u32>,
    /// Its thread id or vCPU number.
    pub id: u32,
    /// What hvtrace's reports call it.
    pub label: String,
}

/// A record with its names. It owns its data, so it may be kept.
#[derive(Clone, Debug)]
pub struct Event {
    /// In ticks of the trace's clock.
    pub time: u64,
    /// Where it was logged. A process's rings are numbered after the CPUs.
    pub cpu: u32,
    /// Its place among that CPU's events, lost ones included.
    pub seq: u64,
    /// The source's own number for its type.
    pub id: u32,
    /// Who runs there once it has happened, or else ran until then; `None` if that is not known.
    pub task: Option<Arc<Task>>,
    /// The bytes of its fields, as the producer wrote them.
    pub payload: Vec<u8>,
    pub(crate) kind: Arc<EventType>,
    pub(crate) source: usize,
    pub(crate) big_endian: bool,
}

impl Event {
    /// Its name, as `hvtrace print` shows it.
    pub fn name(&self) -> &str {
        &self.kind.name
    }

    /// Its group or class.
    pub fn group(&self) -> &str {
        &self.kind.group
    }

    /// The name and value of each field that it has.
    pub fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.kind.fields.iter().filter_map(|it| Some((it.name.as_str(), self.read(it)?)))
    }

    /// The field called `name`.
    pub fn field(&self, name: &str) -> Option<Value<'_>> {
        self.read(self.kind.field(name)?)
    }

    /// That field, if it is an integer. A negative one is in two's complement.
    pub fn integer(&self, name: &str) -> Option<u64> {
        self.field(name)?.integer()
    }

    fn read<'a>(&'a self, field: &'a hvtrace_model::Field) -> Option<Value<'a>> {
        field.read(&self.payload, self.big_endian).map(Value::new)
    }

    pub(crate) fn raw(&self) -> hvtrace_model::Event<'_> {
        hvtrace_model::Event { time: self.time, seq: self.seq, id: self.id, payload: &self.payload }
    }
}
