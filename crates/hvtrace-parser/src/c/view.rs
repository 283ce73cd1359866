//! An event as the structures of `include/hvtrace_parser.h`.

use std::ffi::c_char;
use std::ptr;

use crate::{Event, Value};

/// `HVTRACE_PARSED_UNKNOWN`.
const UNKNOWN: u32 = u32::MAX;

/// `hvtrace_parsed_kind`.
#[derive(Clone, Copy)]
#[repr(u32)]
enum Kind {
    Unsigned,
    Signed,
    Real,
    Text,
    Bytes,
    Array,
}

/// `hvtrace_parsed_field`.
#[repr(C)]
pub struct FieldView {
    name: *const c_char,
    kind: Kind,
    integer: u64,
    real: f64,
    text: *const c_char,
    bytes: *const u8,
    items: *const u64,
    size: usize,
    reserved: [u64; 2],
}

/// `hvtrace_parsed_event`.
#[repr(C)]
pub struct EventView {
    time: u64,
    seq: u64,
    cpu: u32,
    id: u32,
    name: *const c_char,
    group: *const c_char,
    pid: u32,
    tid: u32,
    task: *const c_char,
    fields: *const FieldView,
    field_count: usize,
    payload: *const u8,
    payload_size: usize,
}

/// What one view points to. Each buffer is used again for the next.
#[derive(Default)]
pub struct Scratch {
    fields: Vec<FieldView>,
    texts: Buffers<u8>,
    arrays: Buffers<u64>,
}

/// A buffer for each value, so that adding one never moves another.
#[derive(Default)]
struct Buffers<T> {
    all: Vec<Vec<T>>,
    used: usize,
}

impl<T> Buffers<T> {
    fn store(&mut self, items: impl IntoIterator<Item = T>) -> &[T] {
        if self.used == self.all.len() {
            self.all.push(Vec::new());
        }
        let buffer = &mut self.all[self.used];
        self.used += 1;
        buffer.clear();
        buffer.extend(items);
        buffer
    }
}

impl Scratch {
    fn text(&mut self, text: impl AsRef<[u8]>) -> *const c_char {
        self.texts.store(text.as_ref().iter().copied().chain([0])).as_ptr().cast()
    }

    /// The view is good while `event` lives, and until the next is made.
    pub fn view(&mut self, event: &Event) -> EventView {
        (self.texts.used, self.arrays.used) = (0, 0);
        self.fields.clear();
        for (name, value) in event.fields() {
            let field = self.field(name, value);
            self.fields.push(field);
        }
        let task = event.task.as_deref();
        EventView {
            time: event.time,
            seq: event.seq,
            cpu: event.cpu,
            id: event.id,
            name: self.text(event.name()),
            group: self.text(event.group()),
            pid: task.and_then(|task| task.group).unwrap_or(UNKNOWN),
            tid: task.map_or(UNKNOWN, |task| task.id),
            task: self.text(task.map_or("", |task| &task.label)),
            fields: self.fields.as_ptr(),
            field_count: self.fields.len(),
            payload: event.payload.as_ptr(),
            payload_size: event.payload.len(),
        }
    }

    fn field(&mut self, name: &str, value: Value<'_>) -> FieldView {
        let plain = FieldView {
            name: self.text(name),
            kind: Kind::Unsigned,
            integer: value.integer().unwrap_or(0),
            real: 0.0,
            text: ptr::null(),
            bytes: ptr::null(),
            items: ptr::null(),
            size: 0,
            reserved: [0; 2],
        };
        match value {
            Value::Unsigned(_) | Value::Hex(_) | Value::Bool(_) | Value::Enum(_, None) => plain,
            Value::Enum(_, Some(label)) => FieldView { text: self.text(label), ..plain },
            Value::Signed(_) => FieldView { kind: Kind::Signed, ..plain },
            Value::Float(real) => FieldView { kind: Kind::Real, real, ..plain },
            Value::Text(text) => {
                FieldView { kind: Kind::Text, text: self.text(text), size: text.len(), ..plain }
            }
            Value::Bytes(bytes) => {
                FieldView { kind: Kind::Bytes, bytes: bytes.as_ptr(), size: bytes.len(), ..plain }
            }
            Value::Array(numbers) => {
                let items = self.arrays.store(numbers.iter().filter_map(Value::integer));
                FieldView { kind: Kind::Array, items: items.as_ptr(), size: items.len(), ..plain }
            }
        }
    }
}
