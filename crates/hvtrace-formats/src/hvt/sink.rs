//! Puts frames on the output, and remembers them for the index.

use std::io::{self, IoSlice, Write};

use super::codec::{Codec, Compressor};
use super::description::{Description, PLAIN_BYTES};
use super::frame::{self, HEADER_BYTES, Header, MAX_BODY_BYTES, kind};

/// An offset and a header.
pub const INDEX_ENTRY_BYTES: usize = 8 + HEADER_BYTES;
/// A file with more frames gets no index, so that a recorder's memory stays bounded.
const MAX_INDEXED_FRAMES: usize = 1 << 18;
/// Small frames are gathered into writes of this size.
const WRITE_BYTES: usize = 64 << 10;
/// From this size on, a write of its own costs less than a copy.
pub const LARGE_BYTES: usize = 40 << 10;

pub struct Sink<W> {
    out: W,
    compressor: Compressor,
    codec: Codec,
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
        Ok(Self { out, compressor, codec, pending, offset, index: Some(Vec::new()), failure: None })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn get_ref(&self) -> &W {
        &self.out
    }

    pub fn codec(&self) -> Codec {
        self.codec
    }

    pub fn frame(&mut self, header: Header, plain: &[u8]) -> io::Result<()> {
        let is_large_metadata = header.kind == kind::METADATA && plain.len() > PLAIN_BYTES;
        if self.codec == Codec::None && !is_large_metadata {
            return self.plain_frame(header, [plain, &[], &[]]);
        }
        let header = self.describe(header, plain.len())?;
        let (codec, stored) = self.compressor.compress(plain, is_large_metadata);
        let header = storing(header, codec, &[stored]);
        self.pending.extend_from_slice(&header.to_bytes());
        self.pending.extend_from_slice(stored);
        self.note(&header);
        self.write_if_full()
    }

    pub fn metadata(&mut self, header: Header, description: &Description) -> io::Result<()> {
        let Description { json, .. } = description;
        let Some(start) = description.start() else { return self.frame(header, json) };
        let header = self.describe(header, description.plain_bytes())?;
        self.put(header, Codec::Lz4, [&start.with(json), &[], &[]])
    }

    /// An uncompressed frame whose body is in pieces. A large one is written from where it is.
    pub fn plain_frame(&mut self, header: Header, body: [&[u8]; 3]) -> io::Result<()> {
        let header = self.describe(header, size(&body))?;
        self.put(header, Codec::None, body)
    }

    fn describe(&self, header: Header, plain_bytes: usize) -> io::Result<Header> {
        self.check()?;
        if plain_bytes > MAX_BODY_BYTES {
            let text = format!("a frame of {plain_bytes} bytes is over the limit of 64 MiB");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, text));
        }
        Ok(Header { plain_bytes: plain_bytes as u32, ..header })
    }

    fn put(&mut self, header: Header, codec: Codec, stored: [&[u8]; 3]) -> io::Result<()> {
        let header = storing(header, codec, &stored);
        self.pending.extend_from_slice(&header.to_bytes());
        self.note(&header);
        if size(&stored) >= LARGE_BYTES {
            return self.write_pending_and(stored);
        }
        stored.iter().for_each(|piece| self.pending.extend_from_slice(piece));
        self.write_if_full()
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
        self.write_pending_and([&[]; 3])?;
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

    fn write_if_full(&mut self) -> io::Result<()> {
        if self.pending.len() >= WRITE_BYTES { self.write_pending_and([&[]; 3]) } else { Ok(()) }
    }

    fn write_pending_and(&mut self, [first, second, third]: [&[u8]; 3]) -> io::Result<()> {
        let mut pieces = [&self.pending, first, second, third].map(IoSlice::new);
        let outcome = write_all(&mut self.out, &mut pieces);
        self.pending.clear();
        outcome.inspect_err(|cause| self.failure = Some(cause.kind()))
    }

    fn check(&self) -> io::Result<()> {
        let failed = |kind| io::Error::new(kind, format!("an earlier write failed: {kind}"));
        self.failure.map_or(Ok(()), |kind| Err(failed(kind)))
    }
}

fn size(pieces: &[&[u8]]) -> usize {
    pieces.iter().map(|piece| piece.len()).sum()
}

fn storing(header: Header, codec: Codec, stored: &[&[u8]]) -> Header {
    let mut checksum = crc32fast::Hasher::new();
    for piece in stored {
        checksum.update(piece);
    }
    let stored_bytes = size(stored) as u32;
    Header { codec: codec as u8, stored_bytes, body_checksum: checksum.finalize(), ..header }
}

fn write_all(out: &mut impl Write, mut pieces: &mut [IoSlice<'_>]) -> io::Result<()> {
    IoSlice::advance_slices(&mut pieces, 0);
    while !pieces.is_empty() {
        match out.write_vectored(pieces) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut pieces, written),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}
