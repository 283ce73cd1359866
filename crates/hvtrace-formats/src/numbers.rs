//! Numbers as files hold them: in bytes, or in digits.

/// An unsigned integer of up to eight bytes.
pub(crate) fn number(bytes: &[u8], big_endian: bool) -> u64 {
    let shift_in = |sum: u64, &byte: &u8| sum << 8 | u64::from(byte);
    if big_endian { bytes.iter().fold(0, shift_in) } else { bytes.iter().rev().fold(0, shift_in) }
}

/// One or more digits, with no sign or prefix.
#[inline]
pub(crate) fn in_base(digits: &[u8], base: u32) -> Option<u64> {
    let add = |sum: u64, &byte| {
        sum.checked_mul(base.into())?.checked_add(char::from(byte).to_digit(base)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}
