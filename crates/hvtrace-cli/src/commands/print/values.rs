//! Any field's value, as text or as JSON.

use hvtrace_model::Value;

use super::buffer::Buffer;
use crate::render::is_harmful;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Text,
    Json,
}

impl Syntax {
    pub fn value(self, out: &mut Buffer, value: Value<'_>) {
        match (value, self) {
            // Text has stricter escapes here, because it may reach a terminal.
            (Value::Enum(_, Some(label)), _) => self.name(out, label),
            (Value::Text(text), _) => self.string(out, text),
            // Neither a value nor the buffer can fail.
            (_, Self::Json) => _ = serde_json::to_writer(out, &value),
            (Value::Hex(n), _) => hex(out, n),
            (Value::Unsigned(n) | Value::Enum(n, None), _) => out.decimal(n),
            (Value::Signed(n), _) => out.signed(n),
            (Value::Bool(on), _) => out.put(if on { "true" } else { "false" }),
            (Value::Float(x), _) => out.put(format!("{x:?}")),
            (Value::Bytes(bytes), _) => {
                out.put("\"");
                out.hex_bytes(bytes);
                out.put("\"");
            }
            (Value::Array(items), _) => {
                out.fixed(b"[");
                for (index, item) in items.enumerate() {
                    if index > 0 {
                        out.fixed(b",");
                    }
                    match item {
                        Value::Hex(n) => hex(out, n),
                        _ => self.value(out, item),
                    }
                }
                out.fixed(b"]");
            }
        }
    }

    /// A name from the schema. In text it is quoted only if it would not read as one word.
    pub fn name(self, out: &mut Buffer, name: &str) {
        let breaks = |c: char| is_harmful(c) || c.is_whitespace() || matches!(c, '"' | '=');
        if self == Self::Text && !name.is_empty() && !name.contains(breaks) {
            out.put(name);
        } else {
            self.string(out, name.as_bytes());
        }
    }

    /// Quoted, on one line and harmless to a terminal. Bytes that are not UTF-8 become `\xff` in
    /// text and U+FFFD in JSON.
    pub fn string(self, out: &mut Buffer, text: &[u8]) {
        out.put("\"");
        if text.iter().all(|&byte| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\') {
            out.put(text);
        } else {
            for chunk in text.utf8_chunks() {
                chunk.valid().chars().for_each(|c| self.character(out, c));
                match self {
                    Self::Text => out.put(chunk.invalid().escape_ascii().to_string()),
                    Self::Json if chunk.invalid().is_empty() => {}
                    Self::Json => out.put("\u{fffd}"),
                }
            }
        }
        out.put("\"");
    }

    fn character(self, out: &mut Buffer, c: char) {
        if !is_harmful(c) && c != '"' && c != '\\' {
            out.put(c.encode_utf8(&mut [0; 4]));
        } else if self == Self::Text || matches!(c, '"' | '\\' | '\n' | '\r' | '\t') {
            out.put(c.escape_default().to_string());
        } else {
            for unit in c.encode_utf16(&mut [0; 2]) {
                out.put("\\u");
                out.hex_bytes(&unit.to_be_bytes());
            }
        }
    }
}

#[inline(always)]
fn hex(out: &mut Buffer, n: u64) {
    out.fixed(b"0x");
    out.hex(n);
}
