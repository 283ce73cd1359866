//! Gives parsed lines a schema and payloads, so that they are events like any other.
//!
//! A *shape* is an event's name with one list of fields. Each becomes an event type.

use foldhash::HashMap;
use hvtrace_model::{EventType, Field, Kind, Location};

use super::pattern::{Data, Datum};
use crate::ftrace::format::TID;

/// Event ids have 16 bits, as the kernel's do.
const SHAPE_LIMIT: usize = 1 << 16;
/// Past this many shapes, a body of a new shape is kept as text. The rest are for new names.
const FIELDED_LIMIT: usize = 1 << 13;
/// A text field's place and length have 16 bits each.
const PAYLOAD_LIMIT: usize = 0xffff;
const SLOT_BYTES: usize = 8;

#[derive(Default)]
pub(super) struct Shapes {
    pub events: Vec<EventType>,
    /// By signature: the name, and then each field's kind and name.
    ids: HashMap<Vec<u8>, u32>,
    /// For each name, the id of its shape with the most fields.
    fullest: HashMap<Vec<u8>, usize>,
    signature: Vec<u8>,
}

impl Shapes {
    /// The id of events with this name and these fields; `None` if there are too many kinds.
    pub fn id(&mut self, system: &[u8], name: &[u8], data: &Data<'_>) -> Option<u32> {
        self.signature.clear();
        self.signature.extend_from_slice(name);
        for (key, datum) in data {
            self.signature.push(match datum {
                Datum::Number(_) => 0,
                Datum::Hex(_) => 1,
                Datum::Text(_) => 2,
            });
            self.signature.extend_from_slice(key);
        }
        if let Some(&id) = self.ids.get(&self.signature) {
            return Some(id);
        }
        let is_only_text = matches!(data[..], [(b"text", Datum::Text(_))]);
        let id = self.events.len();
        if id >= if is_only_text { SHAPE_LIMIT } else { FIELDED_LIMIT } {
            return None;
        }
        self.events.push(event_type(id as u32, system, name, data));
        self.ids.insert(self.signature.clone(), id as u32);
        let fullest = self.fullest.entry(name.to_vec()).or_insert(id);
        if own_fields(&self.events[*fullest]).len() < data.len() {
            *fullest = id;
        }
        Some(id as u32)
    }

    /// Whether these fields are only the first of those that the event has had.
    pub fn ends_early(&self, name: &[u8], data: &Data<'_>) -> bool {
        let Some(&fullest) = self.fullest.get(name) else { return false };
        let fields = own_fields(&self.events[fullest]);
        data.len() < fields.len()
            && data.iter().zip(fields).all(|((key, _), field)| field.name.as_bytes() == *key)
    }

    /// Whether the event has so far always had more fields than these.
    pub fn has_fewer_fields(&self, name: &[u8], data: &Data<'_>) -> bool {
        let shapes = self.events.iter().filter(|event| event.name.as_bytes() == name);
        shapes.map(|event| own_fields(event).len()).min().is_some_and(|fewest| data.len() < fewest)
    }
}

/// The fields that come from the body, after the thread's id.
fn own_fields(event: &EventType) -> &[Field] {
    &event.fields[1..]
}

pub(super) fn event_type(id: u32, system: &[u8], name: &[u8], data: &Data<'_>) -> EventType {
    let name = String::from_utf8_lossy(name);
    let system = match system {
        [] => system_of(&name).into(),
        given => String::from_utf8_lossy(given),
    };
    let mut fields = vec![Field::at(TID, 4, 4, Kind::Signed)];
    for (key, datum) in data {
        let key = &String::from_utf8_lossy(key);
        let offset = (fields.len() * SLOT_BYTES) as u32;
        fields.push(match datum {
            Datum::Number(_) => Field::at(key, offset, 8, Kind::Signed),
            Datum::Hex(_) => Field::at(key, offset, 8, Kind::Hex),
            Datum::Text(_) => {
                Field::new(key, Location::Pointer { offset, relative: false }, Kind::Text)
            }
        });
    }
    EventType::new(id, &name, &system, fields)
}

/// Only perf's text gives an event's system; the usual ones can be told by name.
fn system_of(name: &str) -> &'static str {
    match name.split('_').next() {
        Some("kvm" | "vgic") => "kvm",
        Some("sched") => "sched",
        Some("task") => "task",
        Some("irq" | "softirq") if !name.starts_with("irq_work") => "irq",
        _ => "linux",
    }
}

/// What the kernel puts before the fields of every event.
#[derive(Clone, Copy)]
pub(super) struct Context {
    tid: u32,
    flags: u8,
}

impl Context {
    const IN_HARD_INTERRUPT: u8 = 0x08;
    const IN_SOFT_INTERRUPT: u8 = 0x10;

    /// `letters` are a line's column of flags. An NMI counts as a hard interrupt.
    pub fn new(tid: u32, letters: &[u8]) -> Self {
        let mut flags = 0;
        for letter in letters {
            flags |= match letter {
                b'h' | b'z' | b'Z' => Self::IN_HARD_INTERRUPT,
                b's' => Self::IN_SOFT_INTERRUPT,
                b'H' => Self::IN_HARD_INTERRUPT | Self::IN_SOFT_INTERRUPT,
                _ => 0,
            };
        }
        Self { tid, flags }
    }
}

/// Replaces `payload` with the context, a slot for each field, and then the texts. Says whether all
/// of them had room.
pub(super) fn encode(context: Context, data: &Data<'_>, payload: &mut Vec<u8>) -> bool {
    payload.clear();
    payload.resize(SLOT_BYTES * (1 + data.len()), 0);
    payload[2] = context.flags;
    payload[4..8].copy_from_slice(&context.tid.to_le_bytes());
    let mut is_whole = true;
    for (index, (_, datum)) in data.iter().enumerate() {
        let slot = match *datum {
            Datum::Number(value) => value as u64,
            Datum::Hex(value) => value,
            Datum::Text(text) => {
                let start = payload.len();
                let kept = text.len().min(PAYLOAD_LIMIT - start);
                payload.extend_from_slice(&text[..kept]);
                is_whole &= kept == text.len();
                (kept << 16 | start) as u64
            }
        };
        let at = SLOT_BYTES * (1 + index);
        payload[at..at + SLOT_BYTES].copy_from_slice(&slot.to_le_bytes());
    }
    is_whole
}
