//! An output buffer. Short items are copied at a fixed size, whatever their length, which compiles to
//! a few moves where a copy of the exact size would call `memcpy`.

const SHORT: usize = 32;
const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);

/// Text that is formatted once and written many times.
#[derive(Clone, Debug)]
pub struct Piece {
    start: [u8; SHORT],
    whole: Box<[u8]>,
}

impl Piece {
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        let (whole, mut start) = (text.as_ref(), [0; SHORT]);
        start.iter_mut().zip(whole).for_each(|(to, from)| *to = *from);
        Self { start, whole: whole.into() }
    }
}

#[derive(Default)]
pub struct Buffer {
    /// What lies past `len` is scratch space.
    bytes: Vec<u8>,
    len: usize,
}

impl std::io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.put(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Buffer {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Empties the buffer into a piece.
    pub fn take(&mut self) -> Piece {
        Piece::new(&self.bytes[..std::mem::take(&mut self.len)])
    }

    pub fn put(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        match self.bytes.get_mut(self.len..self.len + bytes.len()) {
            Some(room) => room.copy_from_slice(bytes),
            None => self.grow_with(bytes),
        }
        self.len += bytes.len();
    }

    /// As [`Buffer::put`], for what most lines have.
    #[inline(always)]
    pub fn fixed<const N: usize>(&mut self, bytes: &[u8; N]) {
        self.put_first(bytes, N);
    }

    /// Appends the first `length` of `bytes`.
    #[inline(always)]
    fn put_first<const N: usize>(&mut self, bytes: &[u8; N], length: usize) {
        let len = self.len;
        match self.bytes.get_mut(len..).and_then(<[u8]>::first_chunk_mut) {
            Some(room) => *room = *bytes,
            None => self.grow_with(bytes),
        }
        self.len = len + length;
    }

    #[cold]
    fn grow_with(&mut self, bytes: &[u8]) {
        self.bytes.truncate(self.len);
        self.bytes.extend_from_slice(bytes);
        self.bytes.resize(self.bytes.capacity(), 0);
    }

    #[inline(always)]
    pub fn piece(&mut self, piece: &Piece) {
        match piece.whole.len() {
            length @ ..=SHORT => self.put_first(&piece.start, length),
            _ => self.put(&piece.whole),
        }
    }

    /// Appends eight ASCII digits, the first in the lowest byte, without their leading zeros.
    #[inline(always)]
    fn significant(&mut self, digits: u64) {
        let zeros = (((digits ^ ZEROS) | 1 << 56).trailing_zeros() / 8) as usize;
        self.put_first(&(digits >> (8 * zeros)).to_le_bytes(), 8 - zeros);
    }

    #[inline(always)]
    pub fn decimal(&mut self, n: u64) {
        match n {
            ..100_000_000 => self.significant(decimal_digits(n as u32)),
            _ => self.long_decimal(n),
        }
    }

    fn long_decimal(&mut self, n: u64) {
        self.decimal(n / 100_000_000);
        self.eight_digits((n % 100_000_000) as u32);
    }

    /// Appends `n`, which is below 10^8, with leading zeros.
    #[inline(always)]
    pub fn eight_digits(&mut self, n: u32) {
        self.fixed(&decimal_digits(n).to_le_bytes());
    }

    #[inline(always)]
    pub fn signed(&mut self, n: i64) {
        if n < 0 {
            self.put("-");
        }
        self.decimal(n.unsigned_abs());
    }

    /// Appends `n`, which is below 10^9, with leading zeros.
    #[inline(always)]
    pub fn nine_digits(&mut self, n: u32) {
        self.fixed(&[b'0' + (n / 100_000_000) as u8]);
        self.eight_digits(n % 100_000_000);
    }

    /// Appends `n` in hexadecimal, without a prefix.
    #[inline(always)]
    pub fn hex(&mut self, n: u64) {
        let (high, low) = ((n >> 32) as u32, hex_digits(n as u32));
        if high == 0 {
            self.significant(low);
        } else {
            self.significant(hex_digits(high));
            self.fixed(&low.to_le_bytes());
        }
    }

    /// Appends two hexadecimal digits for each byte.
    pub fn hex_bytes(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.put(&hex_digits(byte.into()).to_le_bytes()[6..]);
        }
    }
}

/// The digits of `n`, below 10^8, the first in the lowest byte. Each step halves every lane by a
/// multiplication that is an exact division for lanes of that size.
#[inline(always)]
fn decimal_digits(n: u32) -> u64 {
    let fours = u64::from(n / 10_000) | u64::from(n % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (twos - 10 * tens) << 8 | ZEROS
}

/// The hexadecimal digits of `n`, the first in the lowest byte.
#[inline(always)]
fn hex_digits(n: u32) -> u64 {
    let halves = (u64::from(n) << 16 | u64::from(n)) & 0x0000_ffff_0000_ffff;
    let bytes = (halves << 8 | halves) & 0x00ff_00ff_00ff_00ff;
    let nibbles = ((bytes << 4 | bytes) & 0x0f0f_0f0f_0f0f_0f0f).swap_bytes();
    let letters = ((nibbles + 0x0606_0606_0606_0606) >> 4) & 0x0101_0101_0101_0101;
    nibbles + ZEROS + letters * u64::from(b'a' - b'9' - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_the_standard_library_writes_them() {
        let edges = (0..20).map(|n| 10u64.pow(n)).chain((0..64).map(|n| 1 << n));
        let edges = edges.flat_map(|n| [n - 1, n, n + 1]).chain([u64::MAX]);
        let scattered = (0..20_000u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (n % 64));
        for n in edges.chain(scattered).chain((0..10_000).map(|n| n * 10_001)) {
            let (mut buffer, short) = (Buffer::default(), (n % 1_000_000_000) as u32);
            buffer.decimal(n);
            buffer.hex(n);
            buffer.signed(n as i64);
            buffer.nine_digits(short);
            assert_eq!(buffer.as_bytes(), format!("{n}{n:x}{}{short:09}", n as i64).as_bytes());
        }
    }
}
