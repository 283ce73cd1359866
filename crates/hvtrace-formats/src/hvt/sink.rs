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
    compresses: bool,
    pending: Vec<u8>,
    offset: u64,
    index: Option<Vec<u8>>,
    /// After a failed write the output ends somewhere in a frame, and nothing may follow.
    failure: Option<io::ErrorKind>,
}

impl<W: Write> Sink<W> {
    pub fn new(out: W, codec: Codec) -> io::Result<Self> {
        let (compressor, pending) = (Compressor::new(codec)?, frame::preamble().to_vec());
        let (offset, compresses) = (pending.len() as u64, codec != Codec::None);
        Ok(Self {
            out,
            compressor,
            compresses,
            pending,
            offset,
            index: Some(Vec::new()),
            failure: None,
        })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn get_ref(&self) -> &W {
        &self.out
    }

    pub fn frame(&mut self, header: Header, plain: &[u8]) -> io::Result<()> {
        self.check()?;
        if plain.len() > MAX_BODY_BYTES {
            let text = format!("a frame of {} bytes is over the limit of 64 MiB", plain.len());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, text));
        }
        // Xen's schema is over 100 KB, and is written again with each new name or clock reading.
        let is_large_metadata = header.kind == kind::METADATA && plain.len() > PLAIN_METADATA_BYTES;
        let (codec, stored) = self.compressor.compress(plain, is_large_metadata);
        let header = describing(header, codec, plain, stored);
        self.pending.extend_from_slice(&header.to_bytes());
        self.pending.extend_from_slice(stored);
        self.note(&header);
        if self.pending.len() >= WRITE_BYTES { self.write_pending() } else { Ok(()) }
    }

    /// As [`Sink::frame`], for a body that follows room for its header. A large one that is not
    /// to be compressed is written from where it is.
    pub fn frame_in_place(&mut self, header: Header, framed: &mut [u8]) -> io::Result<()> {
        let (room, plain) = framed.split_at_mut(HEADER_BYTES);
        if self.compresses || !(WRITE_BYTES..=MAX_BODY_BYTES).contains(&plain.len()) {
            return self.frame(header, plain);
        }
        self.check()?;
        self.write_pending()?;
        let header = describing(header, Codec::None, plain, plain);
        room.copy_from_slice(&header.to_bytes());
        self.note(&header);
        self.out.write_all(framed).inspect_err(|cause| self.failure = Some(cause.kind()))
    }

    fn note(&mut self, header: &Header) {
        self.index.take_if(|index| index.len() == MAX_INDEXED_FRAMES * INDEX_ENTRY_BYTES);
        if let Some(index) = &mut self.index {
            index.extend(self.offset.to_le_bytes());
            index.extend_from_slice(&header.to_bytes());
        }
        self.offset += header.frame_bytes() as u64;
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

fn describing(header: Header, codec: Codec, plain: &[u8], stored: &[u8]) -> Header {
    let (plain_bytes, stored_bytes) = (plain.len() as u32, stored.len() as u32);
    let body_checksum = crc32fast::hash(stored);
    Header { codec: codec as u8, plain_bytes, stored_bytes, body_checksum, ..header }
}
