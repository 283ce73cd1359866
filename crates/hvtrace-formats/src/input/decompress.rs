//! Undoes zstd and gzip. A stream that is cut or damaged gives what came before.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use hvtrace_model::Diagnostics;

use super::Store;

const BUFFER_BYTES: usize = 128 << 10;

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

/// Fails only if the stream gives nothing at all, or the temporary file cannot be written.
pub(super) fn read_all(mut reader: impl Read, diagnostics: &Diagnostics) -> io::Result<Store> {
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
    loop {
        let at = store.len();
        match stream.read(&mut buffer) {
            Ok(0) => break,
            Ok(read) => store.append(&buffer[..read])?,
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
    Ok(store)
}

#[cfg(feature = "zstd")]
fn zstd_stream(source: impl BufRead) -> io::Result<impl Read> {
    zstd::stream::read::Decoder::with_buffer(source)
}

#[cfg(not(feature = "zstd"))]
fn zstd_stream(source: impl BufRead) -> io::Result<impl Read> {
    Ok(super::pure_zstd::Frames::new(source))
}
