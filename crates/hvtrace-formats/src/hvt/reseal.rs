//! Lets a fuzzer's changes get past the checksums, to the parsers behind them.

use super::frame::{HEADER_BYTES, MAGIC, u32_at};

/// Makes the checksums of every frame in `bytes` right for what the frame now holds.
pub fn reseal(bytes: &mut [u8]) {
    let starts: Vec<_> = memchr::memmem::find_iter(bytes, &MAGIC).collect();
    for start in starts.into_iter().rev() {
        let Some((header, rest)) = bytes[start..].split_at_mut_checked(HEADER_BYTES) else {
            continue;
        };
        if let Some(body) = rest.get(..u32_at(header, 8) as usize) {
            header[56..60].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        }
        let checksum = crc32fast::hash(&header[..60]);
        header[60..].copy_from_slice(&checksum.to_le_bytes());
    }
}
