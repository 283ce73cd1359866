//! The types that a field can have in [`events!`](crate::events).
//!
//! | Type | Argument |
//! |---|---|
//! | `u8` to `u64`, `i8` to `i64`, `bool` | The same |
//! | [`Hex<u8>`] to [`Hex<u64>`] | The integer |
//! | An enum of the block | The enum |
//! | [`Raw<E>`] | The enum's integer, which need not have a name |
//! | [`Str<N>`] | `&str`, cut to the characters that fit `N` bytes |
//! | [`Bytes<N>`] | `&[u8]`, cut to `N` bytes |

use core::marker::PhantomData;

use crate::schema::Type;

/// A type that a field can have. Only this crate and its macros implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the type of an event's field",
    note = "use an integer of fixed width, `bool`, `Hex<_>`, `Str<N>`, `Bytes<N>`, or an enum from `events!`"
)]
pub trait Field {
    /// What the logging function takes.
    type Arg<'a>: Copy;
    /// The type in the schema.
    #[doc(hidden)]
    const TYPE: Type<'static>;
    /// Its size among the fixed fields; 0 for strings and bytes.
    #[doc(hidden)]
    const BYTES: usize;

    /// The value of a fixed field, in the low `BYTES` bytes and with the others zero.
    #[inline(always)]
    #[doc(hidden)]
    fn bits(_: Self::Arg<'_>) -> u64 {
        0
    }

    /// The contents of a string or bytes field.
    #[inline(always)]
    #[doc(hidden)]
    fn tail<'a>(_: Self::Arg<'a>) -> Option<&'a [u8]> {
        None
    }
}

/// An enum declared in [`events!`](crate::events).
pub trait Enum: Field {
    /// The integer that stores it.
    type Repr: Field;
}

/// An unsigned integer that is shown in hexadecimal.
pub struct Hex<T>(PhantomData<T>);

/// An integer, such as a hardware code, that is shown by its name in `E` if it has one.
pub struct Raw<E>(PhantomData<E>);

/// Text of at most `N` bytes.
pub struct Str<const N: usize>;

/// Data of at most `N` bytes.
pub struct Bytes<const N: usize>;

macro_rules! fixed_fields {
    ($($field:ty: $arg:ty as $unsigned:ty = $ty:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Field for $field {
            type Arg<'a> = $arg;
            const TYPE: Type<'static> = $ty;
            const BYTES: usize = size_of::<$arg>();

            #[inline(always)]
            fn bits(value: $arg) -> u64 {
                (value as $unsigned).into()
            }
        }
    )*};
}

fixed_fields! {
    bool: bool as u8 = Type::Bool;
    u8: u8 as u8 = Type::Unsigned(1);
    u16: u16 as u16 = Type::Unsigned(2);
    u32: u32 as u32 = Type::Unsigned(4);
    u64: u64 as u64 = Type::Unsigned(8);
    i8: i8 as u8 = Type::Signed(1);
    i16: i16 as u16 = Type::Signed(2);
    i32: i32 as u32 = Type::Signed(4);
    i64: i64 as u64 = Type::Signed(8);
    Hex<u8>: u8 as u8 = Type::Hex(1);
    Hex<u16>: u16 as u16 = Type::Hex(2);
    Hex<u32>: u32 as u32 = Type::Hex(4);
    Hex<u64>: u64 as u64 = Type::Hex(8);
}

impl<E: Enum> Field for Raw<E> {
    type Arg<'a> = <E::Repr as Field>::Arg<'a>;
    const TYPE: Type<'static> = E::TYPE;
    const BYTES: usize = E::BYTES;

    #[inline(always)]
    fn bits(value: Self::Arg<'_>) -> u64 {
        E::Repr::bits(value)
    }
}

impl<const N: usize> Field for Str<N> {
    type Arg<'a> = &'a str;
    const TYPE: Type<'static> = Type::Str(bound(N));
    const BYTES: usize = 0;

    #[inline(always)]
    fn tail<'a>(text: Self::Arg<'a>) -> Option<&'a [u8]> {
        Some(text.as_bytes().get(..text.floor_char_boundary(N)).unwrap_or_default())
    }
}

impl<const N: usize> Field for Bytes<N> {
    type Arg<'a> = &'a [u8];
    const TYPE: Type<'static> = Type::Bytes(bound(N));
    const BYTES: usize = 0;

    #[inline(always)]
    fn tail<'a>(bytes: Self::Arg<'a>) -> Option<&'a [u8]> {
        Some(bytes.get(..N).unwrap_or(bytes))
    }
}

/// Clamped to a size that still fails the check of the whole event.
const fn bound(bytes: usize) -> u32 {
    if bytes < 1 << 24 { bytes as u32 } else { 1 << 24 }
}

/// An event's fields: `WORDS` words of fixed ones without padding, and `TAILS` strings or bytes.
///
/// Every offset is a constant and there is no loop, so this compiles to plain shifts.
#[doc(hidden)]
pub struct Packed<'a, const WORDS: usize, const TAILS: usize> {
    pub fixed: [u32; WORDS],
    pub tails: [&'a [u8]; TAILS],
    fixed_bytes: usize,
    tail_count: usize,
}

impl<'a, const WORDS: usize, const TAILS: usize> Packed<'a, WORDS, TAILS> {
    pub const EMPTY: Self =
        Self { fixed: [0; WORDS], tails: [&[]; TAILS], fixed_bytes: 0, tail_count: 0 };

    #[inline(always)]
    pub fn push<F: Field>(&mut self, value: F::Arg<'a>) {
        if let (Some(bytes), Some(tail)) = (F::tail(value), self.tails.get_mut(self.tail_count)) {
            *tail = bytes;
            self.tail_count += 1;
        }
        let (at, shift) = (self.fixed_bytes / 4, self.fixed_bytes % 4 * 8);
        let bits = F::bits(value);
        self.merge(at, bits << shift);
        self.merge(at + 1, bits >> (32 - shift));
        self.merge(at + 2, bits >> 32 >> (32 - shift));
        self.fixed_bytes += F::BYTES;
    }

    #[inline(always)]
    fn merge(&mut self, at: usize, bits: u64) {
        if let Some(word) = self.fixed.get_mut(at) {
            *word |= bits as u32;
        }
    }
}
