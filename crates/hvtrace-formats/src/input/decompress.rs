//! Undoes zstd, gzip, xz and bzip2. A stream that is cut or damaged gives what came before.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use hvtrace_model::Diagnostics;

use super::budget::{Budget, Cost};
use super::store::{Store, is_zero};
use crate::{Error, Refusal, Result};

const READ_BYTES: usize = 128 << 10;
/// A decoder that fails drops what it decoded in that call, so the calls are kept small.
const DECODE_BYTES: usize = 32 << 10;
/// Enough to tell every [`Compression`].
const MAGIC_BYTES: u64 = 10;
/// `xz -9` needs 65 MiB.
const XZ_MEMORY_KIB: u32 = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Zstd,
    Gzip,
    Xz,
    Bzip2,
}

impl Compression {
    pub fn of(head: &[u8]) -> Self {
        match head {
            // The second is a skippable frame, with which `pzstd` starts its files.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [0x1f, 0x8b, 0x08, 0..0x20, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            // After the level comes the start of a block, or the end of an empty stream.
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, 0x41 | 0x72, ..] => Self::Bzip2,
            _ => Self::None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::None => "stream",
            Self::Zstd => "zstd stream",
            Self::Gzip => "gzip stream",
            Self::Xz => "xz stream",
            Self::Bzip2 => "bzip2 stream",
        }
    }

    /// How many zeros are charged as one byte. A memory dump is mostly zeros, which take no disk
    /// and are never parsed: they cost only the decoder's time.
    fn zeros_per_byte(self) -> u64 {
        match self {
            Self::None | Self::Zstd | Self::Gzip => 32,
            Self::Xz => 8,
            Self::Bzip2 => 2,
        }
    }

    fn decoder<'a>(self, source: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::None => Box::new(source),
            Self::Zstd => Box::new(zstd_decoder(source)?),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(source, true, XZ_MEMORY_KIB)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(source)),
        })
    }
}

#[cfg(feature = "zstd")]
pub(crate) fn zstd_decoder(source: impl BufRead) -> io::Result<impl Read> {
    zstd::stream::read::Decoder::with_buffer(source)
}

#[cfg(not(feature = "zstd"))]
pub(crate) fn zstd_decoder(source: impl BufRead) -> io::Result<impl Read> {
    Ok(super::pure_zstd::Frames::new(source))
}

/// Unpacks the streams of one file, all within that file's [`Budget`].
pub(super) struct Unpacker {
    /// `None` for a pipe, whose budget grows as it is read.
    budget: Option<Budget>,
    /// The bytes that were read from the last stream, before decompression.
    taken: u64,
    spent: u64,
}

impl Unpacker {
    pub fn within(budget: Budget) -> Self {
        Self { budget: Some(budget), taken: 0, spent: 0 }
    }

    pub fn for_pipe() -> Self {
        Self { budget: None, taken: 0, spent: 0 }
    }

    pub fn budget(&self) -> Budget {
        self.budget.unwrap_or(Budget::of(self.taken))
    }

    /// Reads `stream` to its end, and decompresses it if it is compressed. Damage goes to
    /// `diagnostics`. It fails only over the budget, or if the temporary file cannot be written.
    pub fn unpack(
        &mut self,
        name: &str,
        mut stream: impl Read,
        diagnostics: &Diagnostics,
    ) -> Result<Store> {
        // The decoders are large, and would otherwise be compiled for each type of stream.
        let stream: &mut dyn Read = &mut stream;
        let io_error = |cause| Error::io(name, cause);
        let taken = Cell::new(0);
        let mut stream = Counted { stream, count: &taken };
        let mut magic = Vec::new();
        stream.by_ref().take(MAGIC_BYTES).read_to_end(&mut magic).map_err(io_error)?;
        let compression = Compression::of(&magic);
        let source = BufReader::with_capacity(READ_BYTES, magic.as_slice().chain(stream));
        let mut decoder = compression.decoder(source).map_err(io_error)?;

        let mut store = Store::default();
        let mut buffer = vec![0; DECODE_BYTES];
        let mut limit = 0;
        loop {
            let outcome = decoder.read(&mut buffer);
            self.taken = taken.get();
            let bytes = match outcome {
                Ok(0) => return Ok(store),
                Ok(length) => &buffer[..length],
                Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
                Err(cause) => {
                    report_failure(compression, &cause, store.len(), diagnostics);
                    return Ok(store);
                }
            };
            store.append(bytes).map_err(io_error)?;
            let discount = if is_zero(bytes) { compression.zeros_per_byte() } else { 1 };
            self.spent += (bytes.len() as u64).div_ceil(discount);
            if self.spent > limit {
                // A pipe has earned more by now.
                limit = self.budget().bytes(Cost::Unpacked);
            }
            if self.spent > limit {
                return Err(Error::refused(name, Refusal::OverBudget(self.budget())));
            }
        }
    }
}

fn report_failure(compression: Compression, cause: &io::Error, at: u64, log: &Diagnostics) {
    let stream = compression.name();
    if cause.kind() == ErrorKind::UnexpectedEof {
        log.truncated(at, || format!("the {stream} is cut after giving {at} bytes"));
    } else {
        log.damage("bad_stream", at, || {
            format!("the {stream} fails after giving {at} bytes, some maybe wrong: {cause}")
        });
    }
}

/// Counts the bytes that are read through it.
struct Counted<'a, R> {
    stream: R,
    count: &'a Cell<u64>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        self.count.update(|count| count + length as u64);
        Ok(length)
    }
}
