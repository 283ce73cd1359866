//! Takes values out of an event's body, by a pattern or as pairs of a name and a value.

use crate::numbers::in_base;

/// The longest text that a pattern takes before something else, which bounds its backtracking.
const INNER_TEXT_LIMIT: usize = 64;
/// A body with more pairs is kept as text.
const PAIR_LIMIT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Datum<'a> {
    Number(i64),
    Hex(u64),
    Text(&'a [u8]),
}

/// Named values, in the order of the line.
pub(super) type Data<'a> = Vec<(&'a [u8], Datum<'a>)>;

enum Part {
    Literal(&'static [u8]),
    Padding,
    Decimal(&'static str),
    Hex(&'static str),
    Text(&'static str),
    Choice(&'static str, &'static str),
    Constant(&'static str, i64),
}

impl Part {
    /// `field` is what stands between the braces.
    fn of_field(field: &'static str) -> Self {
        let Some((name, kind)) = field.split_once(':') else { return Self::Padding };
        if let Some(Ok(value)) = kind.strip_prefix('=').map(str::parse) {
            return Self::Constant(name, value);
        }
        match kind {
            "d" => Self::Decimal(name),
            "x" => Self::Hex(name),
            "s" => Self::Text(name),
            words => Self::Choice(name, words),
        }
    }
}

/// Literal text with fields in braces: `{name:d}` is decimal, `{name:x}` hexadecimal, `{name:s}`
/// text, `{name:a|b}` the index of a word, and `{name:=1}` a constant. Unnamed ones are dropped.
/// `{ }` takes any number of spaces.
pub(super) struct Pattern(Vec<Part>);

impl Pattern {
    pub fn new(text: &'static str) -> Self {
        let mut parts = Vec::new();
        for (index, piece) in text.split(['{', '}']).enumerate() {
            let is_in_braces = index % 2 == 1;
            if is_in_braces {
                parts.push(Part::of_field(piece));
            } else if !piece.is_empty() {
                parts.push(Part::Literal(piece.as_bytes()));
            }
        }
        Self(parts)
    }

    /// Appends the fields, if `body` starts with the pattern, and returns the rest of it.
    pub fn take<'a>(&self, body: &'a [u8], data: &mut Data<'a>) -> Option<&'a [u8]> {
        attempt(&self.0, body, data)
    }

    /// Whether the pattern is a row of `name=value`, and `body` is only its first `pairs`.
    pub fn is_begun_by(&self, body: &[u8], pairs: usize) -> bool {
        let Some(Part::Literal(start @ [.., b'='])) = self.0.first() else { return false };
        let names = self.0.iter().filter(|part| matches!(part, Part::Literal([.., b'=']))).count();
        let unnamed = self.0.iter().filter(|part| matches!(part, Part::Text(""))).count();
        body.starts_with(start) && pairs + unnamed < names
    }
}

fn attempt<'a>(parts: &[Part], text: &'a [u8], data: &mut Data<'a>) -> Option<&'a [u8]> {
    let known = data.len();
    let rest = take(parts, text, data);
    if rest.is_none() {
        data.truncate(known);
    }
    rest
}

fn take<'a>(parts: &[Part], mut text: &'a [u8], data: &mut Data<'a>) -> Option<&'a [u8]> {
    for (index, part) in parts.iter().enumerate() {
        let (name, datum, rest) = match *part {
            Part::Literal(literal) => {
                text = text.strip_prefix(literal)?;
                continue;
            }
            Part::Padding => {
                text = text.trim_ascii_start();
                continue;
            }
            Part::Constant(name, value) => (name, Datum::Number(value), text),
            Part::Decimal(name) => {
                let (word, rest) = split_word(text);
                (name, number(word)?, rest)
            }
            Part::Hex(name) => {
                let digits = text.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
                let (word, rest) = text.split_at(digits);
                (name, Datum::Hex(in_base(word.strip_prefix(b"0x").unwrap_or(word), 16)?), rest)
            }
            Part::Choice(name, words) => {
                let found =
                    |(index, word): (i64, &str)| Some((index, text.strip_prefix(word.as_bytes())?));
                let (index, rest) = (0..).zip(words.split('|')).find_map(found)?;
                (name, Datum::Number(index), rest)
            }
            Part::Text(name) => match parts.get(index + 1) {
                Some(Part::Literal(next)) => {
                    let mut ends =
                        (0..text.len().min(INNER_TEXT_LIMIT)).filter(|&end| text[end] == next[0]);
                    let place = data.len();
                    let (end, rest) = ends.find_map(|end| {
                        attempt(&parts[index + 1..], &text[end..], data).map(|rest| (end, rest))
                    })?;
                    if !name.is_empty() {
                        data.insert(place, (name.as_bytes(), Datum::Text(&text[..end])));
                    }
                    return Some(rest);
                }
                _ => (name, Datum::Text(text), &text[text.len()..]),
            },
        };
        if !name.is_empty() {
            data.push((name.as_bytes(), datum));
        }
        text = rest;
    }
    Some(text)
}

fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(
        text.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'-').count(),
    )
}

/// Appends `a=1 b=two words`, or `a 0x1 b 0x2`, or else the whole as a field called `text`.
pub(super) fn take_rest<'a>(text: &'a [u8], data: &mut Data<'a>) {
    let (text, known) = (text.trim_ascii(), data.len());
    for take in [assignments, spaced_pairs] {
        let distinct = |data: &Data<'_>| {
            (known..data.len()).all(|at| data[..at].iter().all(|old| old.0 != data[at].0))
        };
        if text.is_empty() || (take(text, data).is_some() && distinct(data)) {
            return;
        }
        data.truncate(known);
    }
    data.push((b"text", Datum::Text(text)));
}

fn assignments<'a>(mut text: &'a [u8], data: &mut Data<'a>) -> Option<()> {
    let key_length =
        |text: &[u8]| Some(name_length(text)).filter(|&n| n > 0 && text.get(n) == Some(&b'='));
    while !text.is_empty() {
        let (key, rest) = text.split_at(key_length(text).filter(|_| data.len() < PAIR_LIMIT)?);
        let end = memchr::memchr_iter(b' ', rest).find(|&at| key_length(&rest[at + 1..]).is_some());
        let (value, rest) = rest.split_at(end.unwrap_or(rest.len()));
        let value = value[1..].trim_ascii_end();
        let numeric = number(value.strip_suffix(b",").unwrap_or(value));
        data.push((key, numeric.unwrap_or(Datum::Text(value))));
        text = rest.trim_ascii_start();
    }
    Some(())
}

/// Only with `0x` is the base of such a value certain.
fn spaced_pairs<'a>(text: &'a [u8], data: &mut Data<'a>) -> Option<()> {
    let mut words = text.split(|&byte| byte == b' ');
    while let Some(key) = words.next() {
        let is_name = !key.is_empty() && name_length(key) == key.len() && data.len() < PAIR_LIMIT;
        data.push((
            key,
            number(words.next()?).filter(|value| is_name && matches!(value, Datum::Hex(_)))?,
        ));
    }
    Some(())
}

fn name_length(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count()
}

/// A decimal number, or a hexadecimal one with `0x`.
pub(super) fn number(word: &[u8]) -> Option<Datum<'static>> {
    match word {
        [b'0', b'x', digits @ ..] => in_base(digits, 16).map(Datum::Hex),
        [b'-', digits @ ..] => 0i64.checked_sub_unsigned(decimal(digits)?).map(Datum::Number),
        _ => decimal(word).map(|value| value.try_into().map_or(Datum::Hex(value), Datum::Number)),
    }
}

pub(super) fn decimal(digits: &[u8]) -> Option<u64> {
    in_base(digits, 10)
}
