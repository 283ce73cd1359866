//! The two kinds of compression inside a version 7 file.

use std::io::Read;

/// How sections and pages are packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packing {
    Zstd,
    Zlib,
}

/// Unpacks block after block. It keeps its tables between them, as blocks are small.
pub(super) struct Unpacker {
    packing: Packing,
    #[cfg(feature = "zstd")]
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Clone for Unpacker {
    fn clone(&self) -> Self {
        Self::new(self.packing)
    }
}

impl Unpacker {
    pub fn new(packing: Packing) -> Self {
        Self {
            packing,
            #[cfg(feature = "zstd")]
            zstd: None,
        }
    }

    /// Replaces `plain` with the `size` bytes that `packed` holds, and says whether it held them.
    pub fn unpack(&mut self, packed: &[u8], size: usize, plain: &mut Vec<u8>) -> bool {
        plain.clear();
        let outcome = match self.packing {
            Packing::Zstd => self.zstd(packed, size, plain),
            Packing::Zlib => flate2::bufread::ZlibDecoder::new(packed)
                .take(size as u64 + 1)
                .read_to_end(plain)
                .ok(),
        };
        outcome == Some(size)
    }

    #[cfg(feature = "zstd")]
    fn zstd(&mut self, packed: &[u8], size: usize, plain: &mut Vec<u8>) -> Option<usize> {
        if self.zstd.is_none() {
            self.zstd = zstd::bulk::Decompressor::new().ok();
        }
        plain.try_reserve(size).ok()?;
        self.zstd.as_mut()?.decompress_to_buffer(packed, plain).ok()
    }

    #[cfg(not(feature = "zstd"))]
    fn zstd(&mut self, packed: &[u8], size: usize, plain: &mut Vec<u8>) -> Option<usize> {
        let decoder = ruzstd::decoding::StreamingDecoder::new(packed).ok()?;
        decoder.take(size as u64 + 1).read_to_end(plain).ok()
    }
}
