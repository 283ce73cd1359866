//! How to write the events of one type and payload length.

use foldhash::HashMap;
use hvtrace_model::{EventType, Field, Kind, Labels, Location, Schema, Value};

use super::buffer::{Buffer, Piece};
use super::values::Syntax;

/// Shorter names are padded, so that the fields of most lines start in one column.
const NAME_COLUMNS: usize = 20;

/// Writes a line from the event's name to its end.
pub struct Plan {
    syntax: Syntax,
    big_endian: bool,
    steps: Vec<Step>,
    /// The text after the last value.
    closing: Piece,
    /// Where the payload's fixed fields end, unless nothing can follow them.
    extra_from: Option<usize>,
}

struct Step {
    /// All constant text since the value before.
    before: Piece,
    value: Writer,
}

enum Writer {
    Decimal(Integer),
    Signed(Integer),
    Hex(Integer),
    /// With the labels met so far, ready to copy.
    Label(Integer, Labels, HashMap<u64, Piece>),
    /// A field of another kind, or one that a payload of this length may yet lack.
    General(Field),
}

/// Bits of a little-endian payload that one load of four or eight bytes reaches.
#[derive(Clone, Copy)]
struct Integer {
    offset: usize,
    is_wide: bool,
    shift: u32,
    mask: u64,
}

impl Integer {
    fn locate(location: Location, length: usize) -> Option<Self> {
        let (offset, size, shift, width) = match location {
            Location::Fixed { offset, size: size @ 1..=8 } => (offset, size as u8, 0, 8 * size),
            Location::Bits { offset, size, shift, width } => (offset, size, shift, width.into()),
            _ => return None,
        };
        let (offset, shift, load) =
            (offset as usize, u32::from(shift), if size > 4 { 8 } else { 4 });
        // The load ends with the payload if it would otherwise run past it.
        let start = offset.min(length.checked_sub(load)?);
        let fits = size <= 8 && width > 0 && shift + width <= 8 * u32::from(size);
        (fits && offset + usize::from(size) <= length).then(|| Self {
            offset: start,
            is_wide: load == 8,
            shift: shift + 8 * (offset - start) as u32,
            mask: u64::MAX >> (64 - width),
        })
    }

    #[inline(always)]
    fn read(self, payload: &[u8]) -> u64 {
        let bytes = payload.get(self.offset..).unwrap_or_default();
        let raw = match self.is_wide {
            true => bytes.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes)),
            false => bytes.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes).into()),
        };
        raw >> self.shift & self.mask
    }

    #[inline(always)]
    fn read_signed(self, payload: &[u8]) -> i64 {
        let sign = self.mask ^ self.mask >> 1;
        (self.read(payload) ^ sign).wrapping_sub(sign) as i64
    }
}

impl Plan {
    /// `sample` is any payload of the length that the plan is for.
    pub fn new(event: &EventType, sample: &[u8], schema: &Schema, style: (Syntax, bool)) -> Self {
        let ((syntax, numeric), big_endian) = (style, schema.big_endian);
        let is_shown =
            |field: &&Field| is_movable(field) || field.read(sample, big_endian).is_some();
        let fields: Vec<_> = event.fields.iter().filter(is_shown).collect();

        let mut text = Buffer::default();
        syntax.name(&mut text, &event.name);
        match syntax {
            Syntax::Json => text.put(format!(",\"id\":{},\"fields\":{{", event.id)),
            Syntax::Text if fields.is_empty() => {}
            Syntax::Text => text.put(" ".repeat(NAME_COLUMNS.saturating_sub(text.len()))),
        }
        let mut steps = Vec::new();
        for (index, &field) in fields.iter().enumerate() {
            let mut field = field.clone();
            if numeric && matches!(field.kind, Kind::Enum(_)) {
                field.kind = Kind::Unsigned;
            }
            text.put(if syntax == Syntax::Text {
                " "
            } else if index > 0 {
                ","
            } else {
                ""
            });
            syntax.name(&mut text, &field.name);
            text.put(if syntax == Syntax::Text { "=" } else { ":" });
            if let (Location::Constant(_), Some(value)) = (field.location, field.read(&[], false)) {
                syntax.value(&mut text, value);
                continue;
            }
            let integer = Integer::locate(field.location, sample.len()).filter(|_| !big_endian);
            let value = match (integer, &field.kind) {
                (Some(integer), Kind::Hex) if syntax == Syntax::Text => {
                    text.put("0x");
                    Writer::Hex(integer)
                }
                (Some(integer), Kind::Unsigned | Kind::Hex) => Writer::Decimal(integer),
                (Some(integer), Kind::Signed) => Writer::Signed(integer),
                (Some(integer), Kind::Enum(labels)) => {
                    Writer::Label(integer, labels.clone(), HashMap::default())
                }
                _ => Writer::General(field),
            };
            steps.push(Step { before: text.take(), value });
        }

        let fixed = fields.iter().filter(|field| !is_movable(field));
        let extra_from = fixed.map(|field| end_of(field, sample, big_endian)).max().unwrap_or(0);
        let extra_from = Some(extra_from).filter(|&from| from < sample.len() && !schema.padded);
        text.put(if syntax == Syntax::Json { "}" } else { "" });
        text.put(if extra_from.is_none() { line_end(syntax) } else { "" });
        Self { syntax, big_endian, steps, closing: text.take(), extra_from }
    }

    #[inline(always)]
    pub fn write(&mut self, out: &mut Buffer, payload: &[u8]) {
        for Step { before, value } in &mut self.steps {
            out.piece(before);
            match value {
                Writer::Decimal(integer) => out.decimal(integer.read(payload)),
                Writer::Signed(integer) => out.signed(integer.read_signed(payload)),
                Writer::Hex(integer) => out.hex(integer.read(payload)),
                Writer::Label(integer, labels, met) => match integer.read(payload) {
                    n if let Some(label) = met.get(&n) => out.piece(label),
                    n => first_label(out, self.syntax, n, labels, met),
                },
                Writer::General(field) => match field.read(payload, self.big_endian) {
                    Some(value) => self.syntax.value(out, value),
                    None => out.put("null"),
                },
            }
        }
        out.piece(&self.closing);
        if let Some(from) = self.extra_from {
            self.write_extra(out, payload, from);
        }
    }

    /// Shows the words that no field covers, so that a schema behind its producer hides nothing.
    fn write_extra(&self, out: &mut Buffer, payload: &[u8], from: usize) {
        let ends = self.steps.iter().filter_map(|step| match &step.value {
            Writer::General(field) => Some(end_of(field, payload, self.big_endian)),
            _ => None,
        });
        let rest = payload.get(ends.fold(from, usize::max)..).unwrap_or_default();
        let words = Field {
            name: String::new(),
            location: Location::Tail { offset: 0 },
            kind: Kind::array(4, Kind::Hex),
        };
        if let Some(words) = words.read(rest, self.big_endian).filter(|_| !rest.is_empty()) {
            out.put(if self.syntax == Syntax::Json { ",\"extra\":" } else { " extra=" });
            self.syntax.value(out, words);
        }
        out.put(line_end(self.syntax));
    }
}

fn first_label(
    out: &mut Buffer,
    syntax: Syntax,
    n: u64,
    labels: &Labels,
    met: &mut HashMap<u64, Piece>,
) {
    let (start, label) = (out.len(), labels.get(&n));
    syntax.value(out, Value::Enum(n, label.map(String::as_str)));
    if label.is_some() {
        met.insert(n, Piece::new(&out.as_bytes()[start..]));
    }
}

fn line_end(syntax: Syntax) -> &'static str {
    if syntax == Syntax::Json { "}\n" } else { "\n" }
}

/// Whether the field's place depends on the payload's contents.
fn is_movable(field: &Field) -> bool {
    matches!(field.location, Location::Counted { .. } | Location::Pointer { .. })
}

/// The offset just past a field and its padding to a whole word.
fn end_of(field: &Field, payload: &[u8], big_endian: bool) -> usize {
    let end = |bytes: &[u8]| bytes.as_ptr_range().end.addr() - payload.as_ptr().addr();
    field.bytes(payload, big_endian).map_or(0, end).next_multiple_of(4)
}
