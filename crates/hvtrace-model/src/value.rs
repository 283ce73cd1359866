//! Reading fields out of payloads. Neither the schema nor the payload is trusted.

use serde::{Serialize, Serializer};

use crate::{Field, Kind, Location};

/// A field of one event.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Unsigned(u64),
    Signed(i64),
    Hex(u64),
    Bool(bool),
    Float(f64),
    /// A number, and its name if it has one.
    Enum(u64, Option<&'a str>),
    /// Text from the trace: it may hold anything but NUL.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Array(Numbers<'a>),
}

impl Value<'_> {
    /// The value as an integer, if it is one. Negative ones are in two's complement.
    #[inline]
    pub fn integer(&self) -> Option<u64> {
        match *self {
            Self::Unsigned(n) | Self::Hex(n) | Self::Enum(n, _) => Some(n),
            Self::Signed(n) => Some(n as u64),
            Self::Bool(on) => Some(on.into()),
            _ => None,
        }
    }
}

/// What a value is in JSON, wherever that is written.
impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Unsigned(n) | Self::Hex(n) | Self::Enum(n, None) => out.serialize_u64(n),
            Self::Signed(n) => out.serialize_i64(n),
            Self::Bool(on) => out.serialize_bool(on),
            Self::Float(x) if x.is_finite() => out.serialize_f64(x),
            Self::Float(x) => out.collect_str(&x),
            Self::Enum(_, Some(label)) => out.serialize_str(label),
            Self::Text(text) => out.serialize_str(&String::from_utf8_lossy(text)),
            Self::Bytes(bytes) => out.serialize_str(&hex(bytes)),
            Self::Array(items) => out.collect_seq(items),
        }
    }
}

/// Two hexadecimal digits for each byte.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// The elements of an array field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Numbers<'a> {
    bytes: &'a [u8],
    size: u8,
    signed: bool,
    hex: bool,
    big_endian: bool,
}

impl Iterator for Numbers<'_> {
    type Item = Value<'static>;

    fn next(&mut self) -> Option<Self::Item> {
        // A ragged end is one more, shorter element, so that no byte is hidden.
        let (element, rest) = self.bytes.split_at(self.bytes.len().min(self.size.into()));
        self.bytes = rest;
        let raw = integer(element, self.big_endian)?;
        Some(match (self.signed, self.hex) {
            (true, _) => Value::Signed(sign_extend(raw, element.len() as u32 * 8)),
            (_, true) => Value::Hex(raw),
            _ => Value::Unsigned(raw),
        })
    }
}

impl Field {
    /// The field's value, or `None` if the payload is too short to hold it.
    #[inline]
    pub fn read<'a>(&'a self, payload: &'a [u8], big_endian: bool) -> Option<Value<'a>> {
        let number = || self.bits(payload, big_endian);
        let bytes = || self.bytes(payload, big_endian);
        Some(match self.kind {
            Kind::Unsigned => Value::Unsigned(number()?.0),
            Kind::Hex => Value::Hex(number()?.0),
            Kind::Bool => Value::Bool(number()?.0 != 0),
            Kind::Signed => number().map(|(raw, width)| Value::Signed(sign_extend(raw, width)))?,
            Kind::Float => match number()? {
                (raw, 32) => Value::Float(f32::from_bits(raw as u32).into()),
                (raw, _) => Value::Float(f64::from_bits(raw)),
            },
            Kind::Enum(ref labels) => {
                let (raw, _) = number()?;
                Value::Enum(raw, labels.get(&raw).map(String::as_str))
            }
            Kind::Text => Value::Text(bytes()?.split(|&byte| byte == 0).next()?),
            Kind::Bytes => Value::Bytes(bytes()?),
            Kind::Array { size, signed, hex } => {
                Value::Array(Numbers { bytes: bytes()?, size, signed, hex, big_endian })
            }
        })
    }

    /// The field as an integer, without looking up its label.
    #[inline]
    pub fn integer(&self, payload: &[u8], big_endian: bool) -> Option<u64> {
        let (raw, width) = self.bits(payload, big_endian)?;
        Some(if matches!(self.kind, Kind::Signed) { sign_extend(raw, width) as u64 } else { raw })
    }

    /// The raw integer and its width in bits.
    #[inline]
    fn bits(&self, payload: &[u8], big_endian: bool) -> Option<(u64, u32)> {
        if let Location::Constant(value) = self.location {
            return Some((value, 64));
        }
        let bytes = self.bytes(payload, big_endian)?;
        let raw = integer(bytes, big_endian)?;
        Some(match self.location {
            Location::Bits { shift, width, .. } => {
                let width = u32::from(width).clamp(1, 64);
                (raw.checked_shr(shift.into())? & (u64::MAX >> (64 - width)), width)
            }
            _ => (raw, bytes.len() as u32 * 8),
        })
    }

    /// The bytes that hold the field.
    #[inline]
    pub fn bytes<'a>(&self, payload: &'a [u8], big_endian: bool) -> Option<&'a [u8]> {
        let part = |offset: usize, size: usize| payload.get(offset..)?.get(..size);
        let word = |offset: usize| Some(integer(part(offset, 4)?, big_endian)? as usize);
        match self.location {
            Location::Fixed { offset, size } => part(offset as usize, size as usize),
            Location::Bits { offset, size, .. } => part(offset as usize, size.into()),
            Location::Constant(_) => None,
            Location::Tail { offset } => payload.get(offset as usize..),
            Location::Counted { start, index } => {
                let mut at = start as usize;
                for _ in 0..index {
                    at = word(at)?.checked_next_multiple_of(4)?.checked_add(at + 4)?;
                }
                let length = word(at)?;
                part(at + 4, length)
            }
            Location::Pointer { offset, relative } => {
                let pointer = word(offset as usize)?;
                let base = if relative { offset as usize + 4 } else { 0 };
                part(base + (pointer & 0xffff), pointer >> 16)
            }
        }
    }
}

#[inline]
fn integer(bytes: &[u8], big_endian: bool) -> Option<u64> {
    let little = match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        [] | [_, _, _, _, _, _, _, _, _, ..] => return None,
        _ => bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
    };
    Some(if big_endian { little.swap_bytes() >> (64 - 8 * bytes.len()) } else { little })
}

#[inline]
fn sign_extend(raw: u64, width: u32) -> i64 {
    ((raw << (64 - width)) as i64) >> (64 - width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_follow_byte_order_and_sign() {
        let payload = [0xfe, 0xff, 0x01];
        let signed = Field::at("n", 0, 2, Kind::Signed);
        assert_eq!(signed.read(&payload, false), Some(Value::Signed(-2)));
        assert_eq!(signed.read(&payload, true), Some(Value::Signed(-257)));
        assert_eq!(Field::at("n", 0, 3, Kind::Hex).integer(&payload, true), Some(0xfeff01));
        let bits = Location::Bits { offset: 1, size: 2, shift: 7, width: 3 };
        assert_eq!(Field::new("n", bits, Kind::Unsigned).integer(&payload, false), Some(0b011));
        assert_eq!(Field::at("n", 2, 2, Kind::Unsigned).read(&payload, false), None);
    }

    #[test]
    fn counted_items_skip_padding_and_stay_in_bounds() {
        let payload = b"\x01\0\0\0a\0\0\0\x02\0\0\0bc\0\0\xff\xff\xff\xff";
        let item = |index| Field::new("s", Location::Counted { start: 0, index }, Kind::Text);
        assert_eq!(item(1).read(payload, false), Some(Value::Text(b"bc")));
        assert_eq!(item(2).read(payload, false), None);
        assert_eq!(item(u32::MAX).read(payload, false), None);
    }
}
