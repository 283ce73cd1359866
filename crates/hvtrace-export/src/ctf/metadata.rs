//! The declarations of a CTF trace. An event class is a type with the fields that its payload has.

use std::collections::BTreeSet;

use foldhash::HashMap;
use hvtrace_model::{Kind, Trace, Value};

use crate::rows::Fields;
use crate::{NANOSECOND_HZ, nanoseconds, rate};

const TYPES: &str = "/* CTF 1.8 */
typealias integer { size = 8; align = 8; signed = false; } := u8;
typealias integer { size = 8; align = 8; signed = false; base = 16; } := x8;
typealias integer { size = 32; align = 8; signed = false; } := u32;
typealias integer { size = 64; align = 8; signed = false; } := u64;
typealias integer { size = 64; align = 8; signed = false; base = 16; } := x64;
typealias integer { size = 64; align = 8; signed = true; } := s64;
typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := f64;
trace { major = 1; minor = 8; byte_order = le; packet.header := struct { u32 magic; }; };
env { tracer_name = \"hvtrace\"; };
";

const STREAM: &str = "\
typealias integer { size = 64; align = 8; signed = false; map = clock.ticks.value; } := time;
stream {
  packet.context := struct {
    time timestamp_begin; time timestamp_end; u64 content_size; u64 packet_size;
    u64 events_discarded; u32 cpu_id;
  };
  event.header := struct { u32 id; time timestamp; };
};
";

/// A source, an event's id, its layout, and the types of the fields that are present.
type Class = (usize, u32, Option<u32>, Vec<&'static str>);

#[derive(Default)]
pub struct Classes {
    ids: HashMap<Class, u32>,
    text: String,
}

fn type_name(value: Value<'_>) -> &'static str {
    match value {
        Value::Unsigned(_) | Value::Enum(..) => "u64",
        Value::Signed(_) => "s64",
        Value::Hex(_) => "x64",
        Value::Bool(_) => "u8",
        Value::Float(_) => "f64",
        Value::Text(_) => "string",
        Value::Bytes(_) => "x8",
        Value::Array(mut items) => items.next().map_or("x64", type_name),
    }
}

fn quoted(text: &str) -> String {
    let plain = |c: char| if matches!(c, ' '..='~') && c != '"' && c != '\\' { c } else { '_' };
    format!("\"{}\"", text.chars().map(plain).collect::<String>())
}

fn declare(fields: Fields<'_>) -> String {
    let (mut text, mut taken) = (String::new(), BTreeSet::new());
    // Readers drop the first underscore, which keeps a name from being a keyword.
    let mut identifier = |name: &str| {
        let mut name = format!("_{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        while name == "_" || !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    };
    for (name, value) in fields.iter() {
        let (own, kind) = (identifier(name), type_name(value));
        text += &match (value, fields.event.field(name).map(|field| &field.kind)) {
            (Value::Enum(..), Some(Kind::Enum(labels))) if !labels.is_empty() => {
                let labels: Vec<_> =
                    labels.iter().map(|(n, it)| format!("{} = {n}", quoted(it))).collect();
                format!("enum : u64 {{ {} }} {own}; ", labels.join(", "))
            }
            (Value::Bytes(_) | Value::Array(_), _) => {
                let length = identifier(&format!("{name}_length"));
                format!("u32 {length}; {kind} {own}[{length}]; ")
            }
            _ => format!("{kind} {own}; "),
        };
    }
    text
}

impl Classes {
    pub fn id(&mut self, source: usize, fields: Fields<'_>) -> u32 {
        let (event, next) = (fields.event, self.ids.len() as u32);
        let shape = fields.each().map(|(_, value)| value.map_or("", type_name)).collect();
        *self.ids.entry((source, event.id, event.length, shape)).or_insert_with(|| {
            let (name, fields) = (quoted(&event.name), declare(fields));
            self.text += &format!(
                "event {{ name = {name}; id = {next}; fields := struct {{ {fields}}}; }};\n"
            );
            next
        })
    }

    pub fn finish(self, trace: &Trace) -> String {
        let (hz, first) = (rate(trace), trace.first_time().unwrap_or(0));
        let zero =
            trace.clock.wall_ns(first).map_or(0, |ns| ns.saturating_sub(nanoseconds(first, hz)));
        let seconds = zero / NANOSECOND_HZ;
        let ticks = u128::from(zero % NANOSECOND_HZ) * u128::from(hz) / u128::from(NANOSECOND_HZ);
        let clock = format!(
            "clock {{ name = ticks; freq = {hz}; offset_s = {seconds}; offset = {ticks}; }};\n"
        );
        [TYPES, &clock, STREAM, &self.text].concat()
    }
}
