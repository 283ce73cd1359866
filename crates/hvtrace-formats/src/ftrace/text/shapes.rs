//! Gives parsed lines a schema and payloads, so that they are events like any other.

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

/// A type for each list of fields that an event's name has come with.
#[derive(Default)]
pub(super) struct Shapes {
    pub events: Vec<EventType>,
    ids: HashMap<Vec<u8>, u32>,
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
        let only_text = matches!(data[..], [(b"text", Datum::Text(_))]);
        if self.events.len() >= if only_text { SHAPE_LIMIT } else { FIELDED_LIMIT } {
            return None;
        }
        let (id, name) = (self.events.len() as u32, String::from_utf8_lossy(name));
        let system = if system.is_empty() {
            system_of(&name).into()
        } else {
            String::from_utf8_lossy(system)
        };
        let fields =
            (SLOT_BYTES as u32..).step_by(SLOT_BYTES).zip(data).map(|(offset, (key, datum))| {
                let key = &String::from_utf8_lossy(key);
                match datum {
                    Datum::Number(_) => Field::at(key, offset, 8, Kind::Signed),
                    Datum::Hex(_) => Field::at(key, offset, 8, Kind::Hex),
                    Datum::Text(_) => {
                        Field::new(key, Location::Pointer { offset, relative: false }, Kind::Text)
                    }
                }
            });
        let fields = [Field::at(TID, 4, 4, Kind::Signed)].into_iter().chain(fields).collect();
        self.events.push(EventType::new(id, &name, &system, fields));
        self.ids.insert(self.signature.clone(), id);
        Some(id)
    }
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

/// Replaces `payload` with the thread, a slot for each field, and then the texts. Says whether all
/// of them had room.
pub(super) fn encode(tid: u32, data: &Data<'_>, payload: &mut Vec<u8>) -> bool {
    payload.clear();
    payload.resize(SLOT_BYTES * (1 + data.len()), 0);
    payload[4..8].copy_from_slice(&tid.to_le_bytes());
    let mut whole = true;
    for (at, (_, datum)) in (SLOT_BYTES..).step_by(SLOT_BYTES).zip(data) {
        let slot = match *datum {
            Datum::Number(value) => value as u64,
            Datum::Hex(value) => value,
            Datum::Text(text) => {
                let (start, kept) = (payload.len(), text.len().min(PAYLOAD_LIMIT - payload.len()));
                payload.extend_from_slice(&text[..kept]);
                whole &= kept == text.len();
                (kept << 16 | start) as u64
            }
        };
        payload[at..at + SLOT_BYTES].copy_from_slice(&slot.to_le_bytes());
    }
    whole
}
