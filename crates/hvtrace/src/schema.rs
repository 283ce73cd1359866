//! The text in a pool that describes its events. Public only for the macros and hvtrace's readers.
//!
//! ```
//! use hvtrace::schema::{Line, Type, check, lines};
//!
//! let text = "group 1 trap
//!     enum Reason u8
//!     value 0 hypercall
//!     event 7 exit trap
//!     field reason enum Reason
//!     field pc hex64
//!     means guest_exit(reason = reason)
//!     declare vm(id = 1, name = \"linux\")";
//! assert_eq!(check(&[text])?.max_payload_bytes, 12);
//! assert_eq!(lines(text).nth(5), Some(Ok(Line::Field { name: "pc", ty: Type::Hex(8) })));
//! # Ok::<(), hvtrace::SchemaError>(())
//! ```

pub mod template;

use crate::{MAX_EVENT_ID, MAX_PAYLOAD_BYTES, SchemaError};

/// The type of a field. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type<'a> {
    /// `u8`, `u16`, `u32` or `u64`.
    Unsigned(u8),
    /// `i8`, `i16`, `i32` or `i64`.
    Signed(u8),
    /// `hex8`, `hex16`, `hex32` or `hex64`: unsigned, and shown in hexadecimal.
    Hex(u8),
    /// `bool`: one byte.
    Bool,
    /// `enum NAME`: unsigned, of the size that the enum declares.
    Enum(&'a str),
    /// `str MAX`: text of up to this size.
    Str(u32),
    /// `bytes MAX`: data of up to this size.
    Bytes(u32),
}

/// One line of a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Line<'a> {
    /// `group BIT NAME`
    Group { bit: u8, name: &'a str },
    /// `enum NAME u8|u16|u32|u64`
    Enum { name: &'a str, bytes: u8 },
    /// `value NUMBER NAME`, of the enum above it.
    Value { value: u64, name: &'a str },
    /// `event ID NAME GROUP`
    Event { id: u16, name: &'a str, group: &'a str },
    /// `field NAME TYPE`, of the event above it.
    Field { name: &'a str, ty: Type<'a> },
    /// `means ACTIVITY(ROLE = VALUE, ...)`, of the event above it.
    Means(&'a str),
    /// `declare THING(ROLE = VALUE, ...)`, which belongs to no event.
    Declare(&'a str),
}

/// Parses each line that is not blank or a `#` comment. [`check`] also relates them.
pub fn lines(text: &str) -> impl Iterator<Item = Result<Line<'_>, SchemaError>> + Clone {
    numbered(text)
        .map(|(line, text)| parse(text).map_err(|cause| SchemaError { part: 1, line, cause }))
}

fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let lines = (1..).zip(text.lines().map(str::trim_ascii));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

fn parse(line: &str) -> Result<Line<'_>, &'static str> {
    let (keyword, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    let mut words = rest.split_ascii_whitespace();
    let mut word = || words.next().ok_or("the line ends too soon");
    let line = match keyword {
        "means" => return call(rest).map(Line::Means),
        "declare" => return call(rest).map(Line::Declare),
        "group" => {
            let bit = number(word()?).filter(|&bit| bit < 64).ok_or("a group's bit is 0 to 63")?;
            Line::Group { bit: bit as u8, name: word()? }
        }
        "enum" => match (word()?, integer_type(word()?)) {
            (name, Some(Type::Unsigned(bytes))) => Line::Enum { name, bytes },
            _ => return Err("an enum's type is u8, u16, u32 or u64"),
        },
        "value" => {
            let value = number(word()?).ok_or("a value is an unsigned number")?;
            Line::Value { value, name: word()? }
        }
        "event" => {
            let id = number(word()?).filter(|id| (1..=MAX_EVENT_ID.into()).contains(id));
            let id = id.ok_or("an event's id is 1 to 4095")? as u16;
            Line::Event { id, name: word()?, group: word()? }
        }
        "field" => {
            let name = word()?;
            let ty = match word()? {
                "bool" => Type::Bool,
                "enum" => Type::Enum(word()?),
                "str" => Type::Str(bound(word()?)?),
                "bytes" => Type::Bytes(bound(word()?)?),
                other => integer_type(other).ok_or("unknown type")?,
            };
            Line::Field { name, ty }
        }
        _ => {
            return Err(
                "a line must start with group, enum, value, event, field, means or declare",
            );
        }
    };
    words.next().map_or(Ok(line), |_| Err("the line has too many words"))
}

fn call(text: &str) -> Result<&str, &'static str> {
    let is_call = text.contains('(') && text.ends_with(')');
    is_call.then(|| text.trim_ascii()).ok_or("expected name(role = value, ...)")
}

/// A decimal number, or a hexadecimal one after `0x`.
pub(crate) fn number(word: &str) -> Option<u64> {
    word.strip_prefix("0x").map_or_else(|| word.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}

fn bound(word: &str) -> Result<u32, &'static str> {
    let bound = number(word).filter(|&bound| bound <= MAX_PAYLOAD_BYTES as u64);
    Ok(bound.ok_or("the bound is not a number that fits a chunk")? as u32)
}

fn integer_type(word: &str) -> Option<Type<'static>> {
    let (kind, bits) = word.split_at(word.find(|c: char| c.is_ascii_digit())?);
    let bytes = 1 << ["8", "16", "32", "64"].iter().position(|&known| known == bits)?;
    match kind {
        "u" => Some(Type::Unsigned(bytes)),
        "i" => Some(Type::Signed(bytes)),
        "hex" => Some(Type::Hex(bytes)),
        _ => None,
    }
}

/// What a pool has to know of its schema.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// One more than the highest event id.
    pub id_limit: u32,
    /// The most that one event's fields can take.
    pub max_payload_bytes: usize,
}

/// The valid lines with this keyword. The others are not parsed, which keeps look-ups cheap.
fn only<'a>(parts: &'a [&'a str], keyword: &'static str) -> impl Iterator<Item = Line<'a>> {
    let lines = parts.iter().flat_map(|part| numbered(part));
    lines.filter(move |(_, line)| line.starts_with(keyword)).flat_map(|(_, line)| parse(line))
}

/// The name of each of the 64 groups that has one.
pub fn groups<'a>(parts: &'a [&'a str]) -> [Option<&'a str>; 64] {
    let mut names = [None; 64];
    for line in only(parts, "group") {
        if let Line::Group { bit, name } = line {
            names[usize::from(bit)].get_or_insert(name);
        }
    }
    names
}

/// The id of each event, with its group's bit.
pub(crate) fn event_groups<'a>(parts: &'a [&'a str]) -> impl Iterator<Item = (u16, u8)> {
    let groups = groups(parts);
    only(parts, "event").filter_map(move |line| match line {
        Line::Event { id, group, .. } => {
            Some((id, groups.iter().position(|&name| name == Some(group))? as u8))
        }
        _ => None,
    })
}

/// Checks that the parts of a schema are well formed and agree with each other.
///
/// It allocates nothing, so each field of an enum type costs a pass over the text.
pub fn check(parts: &[&str]) -> Result<Summary, SchemaError> {
    let mut checker = Checker {
        parts,
        groups: groups(parts),
        ids: [0; _],
        within: Within::Nothing,
        summary: Summary::default(),
    };
    for (part, text) in (1..).zip(parts) {
        checker.within = Within::Nothing;
        for (line, text) in numbered(text) {
            let checked = parse(text).and_then(|line| checker.take(line));
            checked.map_err(|cause| SchemaError { part, line, cause })?;
        }
    }
    Ok(checker.summary)
}

enum Within {
    Nothing,
    Enum { bytes: u8 },
    Event { fixed_bytes: usize, tail_bytes: usize },
}

struct Checker<'a> {
    parts: &'a [&'a str],
    groups: [Option<&'a str>; 64],
    ids: [u32; (MAX_EVENT_ID as usize + 1) / 32],
    within: Within,
    summary: Summary,
}

impl Checker<'_> {
    fn take(&mut self, line: Line<'_>) -> Result<(), &'static str> {
        let require = |ok: bool, cause| ok.then_some(()).ok_or(cause);
        let parts = self.parts;
        match (line, &mut self.within) {
            (Line::Group { bit, name }, _) => {
                let first = self.groups.iter().position(|&known| known == Some(name));
                require(self.groups[usize::from(bit)] == Some(name), "another group has this bit")?;
                require(first == Some(bit.into()), "another group has this name")?;
            }
            (Line::Enum { name, bytes }, within) => {
                let fills_open_one = || {
                    enum_sizes(parts, name).all(|other| other == bytes) && filled(parts, name) <= 1
                };
                let is_alone = enum_sizes(parts, name).count() == 1;
                require(is_alone || fills_open_one(), "another enum has this name")?;
                *within = Within::Enum { bytes };
            }
            (Line::Value { value, .. }, Within::Enum { bytes }) => {
                let fits = value.unbounded_shr(u32::from(*bytes) * 8) == 0;
                require(fits, "the value does not fit its enum's type")?;
            }
            (Line::Event { id, group, .. }, within) => {
                require(self.groups.contains(&Some(group)), "the event's group is not declared")?;
                let (word, bit) = (&mut self.ids[usize::from(id / 32)], 1 << (id % 32));
                require(*word & bit == 0, "another event has this id; give its block a first_id")?;
                *word |= bit;
                self.summary.id_limit = self.summary.id_limit.max(u32::from(id) + 1);
                *within = Within::Event { fixed_bytes: 0, tail_bytes: 0 };
            }
            (Line::Field { ty, .. }, Within::Event { fixed_bytes, tail_bytes }) => {
                match ty {
                    Type::Unsigned(n) | Type::Signed(n) | Type::Hex(n) => {
                        *fixed_bytes += n as usize
                    }
                    Type::Bool => *fixed_bytes += 1,
                    Type::Enum(name) => {
                        let bytes = enum_sizes(parts, name).next();
                        *fixed_bytes += bytes.ok_or("the field's enum is not declared")? as usize;
                    }
                    Type::Str(n) | Type::Bytes(n) => {
                        *tail_bytes += 4 + n.next_multiple_of(4) as usize
                    }
                }
                let bytes = fixed_bytes.next_multiple_of(4) + *tail_bytes;
                require(bytes <= MAX_PAYLOAD_BYTES, "the event's fields do not fit a chunk")?;
                self.summary.max_payload_bytes = self.summary.max_payload_bytes.max(bytes);
            }
            (Line::Means(_), Within::Event { .. }) | (Line::Declare(_), _) => {}
            (Line::Value { .. }, _) => return Err("a value must follow its enum"),
            (Line::Field { .. } | Line::Means(_), _) => {
                return Err("the line must follow its event");
            }
        }
        Ok(())
    }
}

fn enum_sizes<'a>(parts: &'a [&'a str], wanted: &'a str) -> impl Iterator<Item = u8> {
    only(parts, "enum").filter_map(move |line| match line {
        Line::Enum { name, bytes } if name == wanted => Some(bytes),
        _ => None,
    })
}

/// How many enums of this name have values.
fn filled(parts: &[&str], wanted: &str) -> usize {
    let all = parts.iter().flat_map(|part| lines(part)).flatten();
    let pairs = all.clone().zip(all.skip(1));
    pairs
        .filter(
            |pair| matches!(pair, (Line::Enum { name, .. }, Line::Value { .. }) if *name == wanted),
        )
        .count()
}
