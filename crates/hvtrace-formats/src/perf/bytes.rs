//! Takes numbers and strings off the front of a record or a section.

use crate::numbers::number;

/// Bytes in the order of the machine that recorded them. Each method fails if too few are left.
#[derive(Clone, Copy)]
pub(super) struct Bytes<'a> {
    pub rest: &'a [u8],
    pub big_endian: bool,
}

impl<'a> Bytes<'a> {
    #[inline]
    pub fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(count).ok()?)
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        Some(number(self.take(2)?, self.big_endian) as u16)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        Some(number(self.take(4)?, self.big_endian) as u32)
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        Some(number(self.take(8)?, self.big_endian))
    }

    /// Bytes that follow their count, which has 32 bits.
    #[inline]
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let count = self.u32()?;
        self.take(count.into())
    }
}

/// `bytes` up to their first NUL, as text.
pub(super) fn text(bytes: &[u8]) -> String {
    let length = memchr::memchr(0, bytes).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..length]).into_owned()
}

/// `bytes` in lower-case hexadecimal.
pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
