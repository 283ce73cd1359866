//! Undoes zstd and gzip. A stream that is cut or damaged gives what came before.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use hvtrace_model::Diagnostics;

use super::{Allowance, Store, is_zero};

const BUFFER_BYTES: usize = 128 << 10;
/// A memory dump is mostly zeros, which take no disk and little time. So many count as one byte.
const ZEROS_PER_BYTE: u64 = 32;

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Zstd,
    Gzip,
}

impl Compression {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            // The second is a skippable frame, with which `pzstd` starts its files.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0x1f, 0x8b, 0x08, 0..0x20, ..] => Some(Self::Gzip),
            _ => None,
        }
    }
}

struct Counted<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| self.1.update(|count| count + read as u64))
    }
}

/// The content, and the stream's own length, which is at least `known_length`. Fails only if the
/// stream gives nothing at all or more than its [`Allowance`], or the temporary file cannot be written.
pub(super) fn read_all(
    reader: impl Read,
    known_length: u64,
    diagnostics: &Diagnostics,
) -> io::Result<(Store, u64)> {
    let taken = Cell::new(0);
    let (mut reader, stored) = (Counted(reader, &taken), || taken.get().max(known_length));
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic)?;
    let source = BufReader::with_capacity(BUFFER_BYTES, magic.as_slice().chain(reader));
    let (what, mut stream): (_, Box<dyn Read>) = match Compression::of(&magic) {
        Some(Compression::Zstd) => ("zstd stream", Box::new(zstd_stream(source)?)),
        Some(Compression::Gzip) => {
            ("gzip stream", Box::new(flate2::bufread::MultiGzDecoder::new(source)))
        }
        None => ("stream", Box::new(source)),
    };
    // A decoder that fails drops what it decoded in that call, so the calls are kept small.
    let (mut store, mut buffer) = (Store::default(), vec![0; 32 << 10]);
    let (mut cost, mut limit) = (0, 0);
    loop {
        if cost > limit {
            limit = Allowance(stored()).unpacked();
            if cost > limit {
                return Err(io::Error::other(Allowance(stored()).refusal()));
            }
        }
        let at = store.len();
        match stream.read(&mut buffer) {
            Ok(0) => break,
            Ok(read) => {
                store.append(&buffer[..read])?;
                let per_byte = if is_zero(&buffer[..read]) { ZEROS_PER_BYTE } else { 1 };
                cost += (read as u64).div_ceil(per_byte);
            }
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
                diagnostics.truncated(at, || format!("the {what} is cut after giving {at} bytes"));
                break;
            }
            Err(cause) => {
                diagnostics.damage("bad_stream", at, || {
                    format!("the {what} fails after giving {at} bytes, some maybe wrong: {cause}")
                });
                break;
            }
        }
    }
    Ok((store, stored()))
}

#[cfg(feature = "zstd")]
fn zstd_stream(source: impl BufRead) -> io::Result<impl Read> {
    zstd::stream::read::Decoder::with_buffer(source)
}

#[cfg(not(feature = "zstd"))]
fn zstd_stream(source: impl BufRead) -> io::Result<impl Read> {
    Ok(super::pure_zstd::Frames::new(source))
}
