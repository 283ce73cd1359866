//! Reads the numbers, strings and counted blocks of a `trace.dat`'s metadata.

use crate::Input;

/// Larger than any format file, option or list of thread names.
pub(super) const BLOCK_LIMIT: u64 = 256 << 20;
/// The longest name of a system, an instance or a clock.
const STRING_LIMIT: usize = 1024;
const WINDOW_BYTES: usize = 64 << 10;

/// What is wrong, and where.
pub(super) type Scan<T> = Result<T, String>;

/// A position in the file, or in a section of it that was unpacked.
pub(super) struct Scanner {
    input: Input,
    at: u64,
    pub big_endian: bool,
    /// Bytes from `window_at` on, so that small reads cost no system call each.
    window: Vec<u8>,
    window_at: u64,
}

impl Scanner {
    pub fn new(input: &Input, at: u64, big_endian: bool) -> Self {
        Self { input: input.clone(), at, big_endian, window: Vec::new(), window_at: at }
    }

    /// A scanner of bytes that were taken out of the file.
    pub fn within(&self, bytes: Vec<u8>) -> Self {
        let input = Input::from_bytes("", []);
        Self { input, at: 0, big_endian: self.big_endian, window: bytes, window_at: 0 }
    }

    /// Another scanner of the same file.
    pub fn at(&self, offset: u64) -> Self {
        Self::new(&self.input, offset, self.big_endian)
    }

    pub fn offset(&self) -> u64 {
        self.at
    }

    pub fn skip(&mut self, bytes: u64) {
        self.at = self.at.saturating_add(bytes);
    }

    pub fn bytes(&mut self, count: u64) -> Scan<&[u8]> {
        let at = self.at;
        if count > BLOCK_LIMIT {
            return Err(format!("a block at offset {at} claims {count} bytes"));
        }
        if (at - self.window_at).saturating_add(count) > self.window.len() as u64 {
            self.input.read_into(at, (count as usize).max(WINDOW_BYTES), &mut self.window);
            self.window_at = at;
        }
        let bytes = self.window[(at - self.window_at) as usize..].get(..count as usize);
        self.at = at.saturating_add(count);
        bytes.ok_or_else(|| format!("it is cut short: {count} bytes are missing from offset {at}"))
    }

    /// An unsigned integer of `size` bytes.
    pub fn number(&mut self, size: u64) -> Scan<u64> {
        let big_endian = self.big_endian;
        Ok(crate::numbers::number(self.bytes(size)?, big_endian))
    }

    /// A string that ends with a NUL.
    pub fn string(&mut self) -> Scan<String> {
        let mut bytes = Vec::new();
        while bytes.len() < STRING_LIMIT {
            match self.bytes(1)?[0] {
                0 => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
                byte => bytes.push(byte),
            }
        }
        Err(format!("the name before offset {} has no end", self.at))
    }

    /// Text that follows its length, which takes `length_size` bytes.
    pub fn text(&mut self, length_size: u64) -> Scan<String> {
        let length = self.number(length_size)?;
        Ok(text_of(self.bytes(length)?))
    }

    /// Passes `word`, which must come next.
    pub fn expect(&mut self, word: &str) -> Scan<()> {
        let at = self.at;
        let found = self.bytes(word.len() as u64)? == word.as_bytes();
        found.then_some(()).ok_or_else(|| format!("{word:?} is missing at offset {at}"))
    }
}

/// `bytes` as text, without the NULs at its end.
pub(super) fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}
