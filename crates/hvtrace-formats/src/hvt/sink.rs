//! Puts frames on the output, and remembers them for the index.

use std::io::{self, Write};

use super::codec::{Codec, Compressor};
use super::frame::{self, HEADER_BYTES, Header, MAX_BODY_BYTES, kind};

/// An offset and a header.
pub const INDEX_ENTRY_BYTES: usize = 8 + HEADER_BYTES;
/// A file with more frames gets no index, so that a recorder's memory stays bounded.
const MAX_INDEXED_FRAMES: usize = 1 << 18;
/// Small frames are gathered into writes of this size.
const WRITE_BYTES: usize = 64 << 10;
const PLAIN_METADATA_BYTES: usize = 16 << 10;

pub struct Sink<W> {
    out: W,
    compressor: Compressor,
    pending: Vec<u8>,
    offset: u64,
    index: Option<Vec<u8>>,
    /// After a failed write the output ends somewhere in a frame, and nothing may follow.
    failure: Option<io::ErrorKind>,
}

impl<W: Write> Sink<W> {
    pub fn new(out: W, codec: Codec) -> io::Result<Self> {
        let (compressor, pending) = (Compressor::new(codec)?, frame::preamble().to_vec());
        let offset = pending.len() as u64;
        Ok(Self { out, compressor, pending, offset, index: Some(Vec::new()), failure: None })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn get_ref(&self) -> &W {
        &self.out
    }

    pub fn frame(&mut self, mut header: Header, plain: &[u8]) -> io::Result<()> {
        self.check()?;
        if plain.len() > MAX_BODY_BYTES {
            let text = format!("a frame of {} bytes is over the limit of 64 MiB", plain.len());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, text));
        }
        // Xen's schema is over 100 KB, and is written again with each new name or clock reading.
        let is_large_metadata = header.kind == kind::METADATA && plain.len() > PLAIN_METADATA_BYTES;
        let (codec, stored) = self.compressor.compress(plain, is_large_metadata);
        header.codec = codec as u8;
        (header.stored_bytes, header.plain_bytes) = (stored.len() as u32, plain.len() as u32);
        header.body_checksum = crc32fast::hash(stored);
        let bytes = header.to_bytes();
        self.pending.extend_from_slice(&bytes);
        self.pending.extend_from_slice(stored);
        self.index.take_if(|index| index.len() == MAX_INDEXED_FRAMES * INDEX_ENTRY_BYTES);
        if let Some(index) = &mut self.index {
            index.extend(self.offset.to_le_bytes());
            index.extend_from_slice(&bytes);
        }
        self.offset += header.frame_bytes() as u64;
        if self.pending.len() >= WRITE_BYTES { self.write_pending() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.check()?;
        self.write_pending()?;
        self.out.flush()
    }

    pub fn finish(mut self) -> io::Result<W> {
        let mut end = Header::new(kind::END);
        if let Some(index) = self.index.take() {
            end.first = self.offset;
            self.frame(Header::new(kind::INDEX), &index)?;
        }
        end.last = self.offset;
        self.frame(end, &[])?;
        self.flush()?;
        Ok(self.out)
    }

    fn write_pending(&mut self) -> io::Result<()> {
        let outcome = self.out.write_all(&self.pending);
        self.pending.clear();
        outcome.inspect_err(|cause| self.failure = Some(cause.kind()))
    }

    fn check(&self) -> io::Result<()> {
        let failed = |kind| io::Error::new(kind, format!("an earlier write failed: {kind}"));
        self.failure.map_or(Ok(()), |kind| Err(failed(kind)))
    }
}
