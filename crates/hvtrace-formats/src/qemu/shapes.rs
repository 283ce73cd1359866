//! Turns the text of events into payloads, and gathers their types.
//!
//! An event of a known wording has a 64-bit word for each field. Any other is read as pairs such as
//! `len 512`, `dbs=0x10` or `level: 1` if it is nothing but pairs of a name and a number; else it
//! is one field, `text`.

use std::sync::Arc;

use foldhash::HashMap;
use hvtrace_model::{DECLARED, EventType, Field, Kind, Labels, Location, Source, Topic};

use super::known::{Derived, WORDINGS, Wording, is_port};
use super::line::word;

/// Past these limits, lines of a new shape are skipped, and new names count as one.
const MAX_TYPES: usize = 1 << 13;
const MAX_NAMES: usize = 1 << 12;
const MAX_NAME_BYTES: usize = 200;
const MAX_PAIRS: usize = 24;
const MAX_KEY_BYTES: usize = 40;

#[derive(Clone, Copy)]
pub struct Parsed {
    pub id: u32,
    /// The event is one that we know, but its text is not.
    pub is_misread: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Decimal,
    Hex,
    Name,
    Space,
}

/// A [`Wording`] taken apart: each field, with the text that must come before it.
struct Pattern {
    wording: &'static Wording,
    fields: Vec<(&'static str, &'static str, Form)>,
    end: &'static str,
    id: Option<u32>,
}

impl Pattern {
    fn new(wording: &'static Wording) -> Self {
        let (mut fields, mut rest) = (Vec::new(), wording.pattern);
        while let Some((before, tail)) = rest.split_once('{') {
            let (name, tail) = tail.split_once(':').expect("a field has a form");
            let form = match &tail[..1] {
                "d" => Form::Decimal,
                "x" => Form::Hex,
                _ => Form::Name,
            };
            fields.push((before, name, form));
            rest = &tail[2..];
        }
        Self { wording, fields, end: rest, id: None }
    }

    /// Fills `numbers` with a number for each field, and returns the name among them.
    fn read<'a>(&self, mut text: &'a [u8], numbers: &mut Vec<u64>) -> Option<&'a [u8]> {
        let mut name = &text[..0];
        numbers.clear();
        for (index, &(before, _, form)) in self.fields.iter().enumerate() {
            text = skip(text, before)?;
            let length = match form {
                // It runs to its closing quote, or else to the end of a PCI address.
                Form::Name if index + 1 == self.fields.len() => {
                    text.len().checked_sub(self.end.len())?
                }
                Form::Name => end_of_pci_name(text)?,
                _ => text
                    .iter()
                    .position(|&it| !it.is_ascii_alphanumeric() && it != b'-')
                    .unwrap_or(text.len()),
            };
            let (token, rest) = text.split_at(length);
            name = if form == Form::Name { token } else { name };
            numbers.push(if form == Form::Name { 0 } else { number(token)?.0 });
            text = rest;
        }
        skip(text, self.end)?.is_empty().then_some(name)
    }

    fn columns(&self) -> Vec<(String, Form)> {
        let derived: &[_] = match self.wording.derived {
            Derived::None => &[],
            Derived::Space | Derived::BarSpace => &[("space", Form::Space)],
            Derived::SpaceAndName => &[("name", Form::Name), ("space", Form::Space)],
            Derived::Redistributor => &[("name", Form::Name)],
            Derived::IsaLine => &[("line", Form::Decimal)],
        };
        let own = self.fields.iter().map(|&(_, name, form)| (name, form));
        own.chain(derived.iter().copied()).map(|(name, form)| (name.into(), form)).collect()
    }
}

fn skip<'a>(text: &'a [u8], literal: &str) -> Option<&'a [u8]> {
    literal.bytes().try_fold(text, |text, byte| match (byte, text) {
        (b' ', [first, ..]) if first.is_ascii_whitespace() => Some(text.trim_ascii_start()),
        _ => text.strip_prefix(&[byte]),
    })
}

/// The length of `ICH9 LPC 00:1f.0`, or of the same with no bus.
fn end_of_pci_name(text: &[u8]) -> Option<usize> {
    let is_end = |it: &[u8]| matches!(it, [slot, b'.' | b':', b'0'..=b'7', b' ' | b'\t'] if slot.is_ascii_hexdigit());
    text.windows(4).position(is_end).map(|at| at + 3)
}

fn number(token: &[u8]) -> Option<(u64, Form)> {
    match str::from_utf8(token).ok()? {
        "(nil)" => Some((0, Form::Hex)),
        text if let Some(digits) = text.strip_prefix("0x") => {
            Some((u64::from_str_radix(digits, 16).ok()?, Form::Hex))
        }
        // Digits padded with zeros are likely hexadecimal.
        text if text.len() > 1 && text.starts_with('0') => None,
        text => Some((text.parse::<i64>().ok()? as u64, Form::Decimal)),
    }
}

/// The next `key value`, `key=value` or `key: value`, and what follows it.
fn pair(text: &[u8]) -> Option<(&[u8], u64, Form, &[u8])> {
    let length = text.iter().position(|&it| !it.is_ascii_alphanumeric() && it != b'_')?;
    let (key, rest) = text.split_at(length);
    let (value, rest) = word(
        rest.strip_prefix(b"=").or(rest.strip_prefix(b":")).or(skip(rest, " "))?.trim_ascii_start(),
    );
    let (value, form) = number(value.strip_suffix(b",").unwrap_or(value))?;
    (key.first()?.is_ascii_alphabetic() && length <= MAX_KEY_BYTES)
        .then_some((key, value, form, rest))
}

struct Shape {
    name: String,
    /// `None` for plain text.
    columns: Option<Vec<(String, Form)>>,
    meaning: Option<&'static str>,
}

pub struct Shapes {
    /// The payload of the event last parsed.
    pub payload: Vec<u8>,
    patterns: Vec<Pattern>,
    shapes: Vec<Shape>,
    /// For other events: by name, keys and forms.
    ids: HashMap<Vec<u8>, u32>,
    names: HashMap<Vec<u8>, u64>,
    numbers: Vec<u64>,
    key: Vec<u8>,
}

impl Default for Shapes {
    fn default() -> Self {
        let (payload, shapes, ids, names, numbers, key) = Default::default();
        let patterns = WORDINGS.iter().map(Pattern::new).collect();
        Self { payload, patterns, shapes, ids, names, numbers, key }
    }
}

impl Shapes {
    pub fn parse(&mut self, event: &str, body: &[u8]) -> Option<Parsed> {
        self.payload.clear();
        let mut is_misread = false;
        for index in 0..self.patterns.len() {
            if self.patterns[index].wording.event == event {
                if let Some(name) = self.patterns[index].read(body, &mut self.numbers) {
                    return Some(Parsed { id: self.known(index, name), is_misread: false });
                }
                is_misread = true;
            }
        }
        Some(Parsed { id: self.other(event, body)?, is_misread })
    }

    fn known(&mut self, index: usize, name: &[u8]) -> u32 {
        let Pattern { wording, ref fields, .. } = self.patterns[index];
        if let Some(at) = fields.iter().position(|field| field.2 == Form::Name) {
            self.numbers[at] = intern(&mut self.names, name);
        }
        let numbers = &mut self.numbers;
        match wording.derived {
            Derived::None => {}
            Derived::Space => numbers.push(is_port(numbers[2], name).into()),
            Derived::SpaceAndName => {
                let name = intern(&mut self.names, format!("region {:#x}", numbers[1]).as_bytes());
                numbers.extend([name, is_port(numbers[2], b"").into()]);
            }
            Derived::Redistributor => {
                let name = format!("gicv3_redist {}", numbers[0]);
                numbers.push(intern(&mut self.names, name.as_bytes()));
            }
            Derived::IsaLine => {
                numbers.push(numbers[1].wrapping_add(if numbers[0] == 0 { 8 } else { 0 }))
            }
            Derived::BarSpace => numbers.push(is_port(numbers[2], b"").into()),
        }
        self.payload.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        let pattern = &mut self.patterns[index];
        if pattern.id.is_none() {
            pattern.id = Some(self.shapes.len() as u32);
            let (name, meaning) = (wording.event.into(), Some(wording.meaning));
            self.shapes.push(Shape { name, columns: Some(pattern.columns()), meaning });
        }
        pattern.id.unwrap_or(0)
    }

    fn other(&mut self, event: &str, body: &[u8]) -> Option<u32> {
        let (mut columns, mut rest) = (Vec::<(&[u8], Form)>::new(), body);
        event.as_bytes().clone_into(&mut self.key);
        while let Some((key, value, form, after)) = pair(rest) {
            if columns.len() == MAX_PAIRS || columns.iter().any(|column| column.0 == key) {
                break;
            }
            self.key.push(form as u8);
            self.key.extend_from_slice(key);
            self.payload.extend(value.to_le_bytes());
            columns.push((key, form));
            rest = after;
        }
        if !rest.is_empty() {
            self.key.truncate(event.len());
            self.key.push(b' ');
            body.clone_into(&mut self.payload);
        }
        if let Some(&id) = self.ids.get(&self.key) {
            return Some(id);
        }
        let id = Some(self.shapes.len()).filter(|&count| count < MAX_TYPES)? as u32;
        let owned = columns.iter().map(|&(key, form)| (String::from_utf8_lossy(key).into(), form));
        let columns = rest.is_empty().then(|| owned.collect());
        self.shapes.push(Shape { name: event.into(), columns, meaning: None });
        self.ids.insert(self.key.clone(), id);
        Some(id)
    }

    pub fn source(&self) -> Source {
        let label = |(name, &number): (&Vec<u8>, &u64)| {
            (number, String::from_utf8_lossy(name).into_owned())
        };
        let names: Labels = Arc::new(self.names.iter().map(label).collect());
        let field = |(offset, (name, form)): (u32, &(String, Form))| {
            let kind = match form {
                Form::Decimal => Kind::Signed,
                Form::Hex => Kind::Hex,
                Form::Name => Kind::Enum(Arc::clone(&names)),
                Form::Space => Kind::labelled([(0, "mmio"), (1, "port")]),
            };
            Field::at(name, offset, 8, kind)
        };
        let mut source = Source::new("qemu", DECLARED);
        for (id, Shape { name, columns, meaning }) in (0..).zip(&self.shapes) {
            let fields = match columns {
                Some(columns) => (0..).step_by(8).zip(columns).map(field).collect(),
                None => vec![Field::new("text", Location::Tail { offset: 0 }, Kind::Text)],
            };
            let group = name.split_once('_').map_or(name.as_str(), |(group, _)| group);
            let event = EventType::new(id, name, group, fields);
            source.schema.add(meaning.iter().fold(event, |event, text| event.meaning(text)));
        }
        source.topics.insert(Topic::Devices, "run QEMU with -trace 'memory_region_ops_*'".into());
        source
    }
}

fn intern(names: &mut HashMap<Vec<u8>, u64>, name: &[u8]) -> u64 {
    let name = if name.is_empty() { b"unnamed" } else { &name[..name.len().min(MAX_NAME_BYTES)] };
    if let Some(&number) = names.get(name) {
        return number;
    }
    let next = names.len() as u64;
    let name = if names.len() < MAX_NAMES { name } else { b"other regions" };
    *names.entry(name.into()).or_insert(next)
}
