//! Writes events as `eventlib_format` does: a line each, never wrapped.

use std::io::{self, Write};

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Entry, EventType, Field, Origin, Source, Trace, TypeCache, Value};

use super::is_code_address;

/// An event type, ready to print.
struct Plan {
    head: String,
    /// Each field, with ` key=` and whether it is printed with no `0x`.
    fields: Vec<(String, Field, bool)>,
}

impl Plan {
    fn new(event: &EventType) -> Self {
        let word = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
        let field = |field: &Field| {
            (
                format!(" {}=", word(&field.name)),
                field.clone(),
                is_code_address(field.name.as_bytes()),
            )
        };
        Self {
            head: format!("] Event {}: pcpuid=", word(&event.name)),
            fields: event.fields.iter().map(field).collect(),
        }
    }
}

/// Writes the events that `accepts` takes, in time order. `sources` are the trace's, or copies that
/// know more event types. A loss shows only as a jump in `seqid`.
pub fn write_text(
    trace: &Trace,
    sources: &[Source],
    out: &mut dyn Write,
    mut accepts: impl FnMut(&Origin, &Entry<'_>) -> bool,
) -> io::Result<()> {
    let (mut entries, mut plans, mut text) = (trace.entries(), TypeCache::default(), Vec::new());
    while let Some((origin, entry)) = entries.next() {
        let (true, Entry::Event(event)) = (accepts(origin, &entry), entry) else { continue };
        let plan = plans.get(sources, origin.source, &event, |_, event| Plan::new(event));
        let source = &sources[origin.source];
        decimal(&mut text, "[", event.time);
        decimal(&mut text, &plan.head, origin.cpu.into());
        decimal(&mut text, " seqid=", event.seq);
        for (key, field, is_bare) in &plan.fields {
            if let Some(value) = field.read(event.payload, source.schema.big_endian) {
                text.extend_from_slice(key.as_bytes());
                write_value(&mut text, value, *is_bare)?;
            }
        }
        // Each provider numbers its own events.
        if origin.source > 0 {
            text.extend_from_slice(b" provider=");
            write_value(&mut text, Value::Text(source.name.as_bytes()), false)?;
        }
        text.push(b'\n');
        if text.len() >= 64 << 10 {
            out.write_all(&text)?;
            text.clear();
        }
    }
    out.write_all(&text)
}

fn decimal(text: &mut Vec<u8>, before: &str, number: u64) {
    text.extend_from_slice(before.as_bytes());
    text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn write_value(text: &mut Vec<u8>, value: Value<'_>, is_bare: bool) -> io::Result<()> {
    match value {
        Value::Hex(number) | Value::Unsigned(number) if is_bare => write!(text, "{number:x}")?,
        // Nine and below read the same in either radix.
        Value::Hex(number @ 10..) => write!(text, "{number:#x}")?,
        Value::Hex(number) | Value::Unsigned(number) | Value::Enum(number, _) => {
            decimal(text, "", number)
        }
        Value::Bool(on) => decimal(text, "", on.into()),
        Value::Signed(number) => write!(text, "{number}")?,
        Value::Float(number) => write!(text, "{number}")?,
        Value::Text(bytes) => {
            // A JSON string in ASCII, which no terminal or line-based tool can misread.
            text.push(b'"');
            for unit in String::from_utf8_lossy(bytes).encode_utf16() {
                match u8::try_from(unit) {
                    Ok(byte @ (b'"' | b'\\')) => text.extend([b'\\', byte]),
                    Ok(byte @ b' '..=b'~') => text.push(byte),
                    _ => write!(text, "\\u{unit:04x}")?,
                }
            }
            text.push(b'"');
        }
        Value::Bytes(bytes) => {
            text.push(b'"');
            bytes.iter().try_for_each(|byte| write!(text, "{byte:02x}"))?;
            text.push(b'"');
        }
        Value::Array(numbers) => {
            for (index, number) in numbers.enumerate() {
                text.extend((index > 0).then_some(b','));
                write_value(text, number, false)?;
            }
        }
    }
    Ok(())
}
