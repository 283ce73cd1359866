//! The value of a field.

use hvtrace_model::Value as Read;

/// A field of one event.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A number without a sign.
    Unsigned(u64),
    /// A number with one.
    Signed(i64),
    /// A number that is best shown in hexadecimal, such as an address.
    Hex(u64),
    /// A flag.
    Bool(bool),
    /// A real number.
    Float(f64),
    /// A number, and its name if it has one.
    Enum(u64, Option<&'a str>),
    /// Text from the trace. It may hold anything but NUL, and need not be UTF-8.
    Text(&'a [u8]),
    /// Data.
    Bytes(&'a [u8]),
    /// Integers, each `Unsigned`, `Signed` or `Hex`.
    Array(Vec<Value<'a>>),
}

impl<'a> Value<'a> {
    pub(crate) fn new(value: Read<'a>) -> Self {
        match value {
            Read::Unsigned(number) => Self::Unsigned(number),
            Read::Signed(number) => Self::Signed(number),
            Read::Hex(number) => Self::Hex(number),
            Read::Bool(on) => Self::Bool(on),
            Read::Float(real) => Self::Float(real),
            Read::Enum(number, name) => Self::Enum(number, name),
            Read::Text(text) => Self::Text(text),
            Read::Bytes(bytes) => Self::Bytes(bytes),
            Read::Array(numbers) => Self::Array(numbers.map(Value::new).collect()),
        }
    }

    /// The value as an integer, if it is one. A negative one is in two's complement.
    pub fn integer(&self) -> Option<u64> {
        match *self {
            Self::Unsigned(number) | Self::Hex(number) | Self::Enum(number, _) => Some(number),
            Self::Signed(number) => Some(number.cast_unsigned()),
            Self::Bool(on) => Some(on.into()),
            _ => None,
        }
    }
}
