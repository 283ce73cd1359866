//! The compression of a frame's body.

use std::cell::RefCell;

/// No frame is packed more tightly. LZ4 cannot do so.
#[cfg(feature = "zstd")]
const MOST_RATIO: u64 = 256;

/// How frames are compressed. One that would not shrink is stored plainly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// Not at all.
    None = 0,
    /// Fast enough for any recording.
    Lz4 = 1,
    /// Smaller and slower. A build without the `zstd` feature writes LZ4 instead.
    Zstd = 2,
}

impl std::str::FromStr for Codec {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "none" => Ok(Self::None),
            "lz4" => Ok(Self::Lz4),
            "zstd" => Ok(Self::Zstd),
            _ => Err(format!("no codec {name:?}; there are: none, lz4, zstd")),
        }
    }
}

pub(super) struct Compressor {
    codec: Codec,
    /// Only grows, so that it is not zeroed for each frame.
    buffer: Vec<u8>,
    #[cfg(feature = "zstd")]
    zstd: zstd::bulk::Compressor<'static>,
}

impl Compressor {
    pub fn new(codec: Codec) -> std::io::Result<Self> {
        Ok(Self {
            codec,
            buffer: Vec::new(),
            #[cfg(feature = "zstd")]
            zstd: zstd::bulk::Compressor::new(1)?,
        })
    }

    /// The codec used, and the bytes to store. With `always`, no codec means LZ4.
    pub fn compress<'a>(&'a mut self, plain: &'a [u8], always: bool) -> (Codec, &'a [u8]) {
        let wanted = if always && self.codec == Codec::None { Codec::Lz4 } else { self.codec };
        let room = lz4_flex::block::get_maximum_output_size(plain.len());
        if wanted != Codec::None && self.buffer.len() < room {
            self.buffer = vec![0; room];
        }
        let buffer = self.buffer.as_mut_slice();
        let (codec, size) = match wanted {
            Codec::None => (Codec::None, None),
            #[cfg(feature = "zstd")]
            // A file of tighter frames would be refused as a decompression bomb.
            Codec::Zstd
                if let Ok(size) = self.zstd.compress_to_buffer(plain, buffer)
                    && size as u64 * MOST_RATIO >= plain.len() as u64 =>
            {
                (Codec::Zstd, Some(size))
            }
            _ => (Codec::Lz4, lz4_flex::block::compress_into(plain, buffer).ok()),
        };
        match size {
            Some(size) if size < plain.len() => (codec, &self.buffer[..size]),
            _ => (Codec::None, plain),
        }
    }
}

/// The start of a text, compressed once for any number of endings.
///
/// An LZ4 block is a list of sequences, of which the last has only literals. Without that one, any
/// other block may follow it.
pub(super) struct Lz4Start {
    sequences: Vec<u8>,
    literals: Vec<u8>,
    plain_bytes: usize,
}

impl Lz4Start {
    pub fn new(plain: &[u8]) -> Self {
        let block = lz4_flex::block::compress(plain);
        // Half a token, continued in the bytes from `at` if it is 15.
        let length = |half: u8, at: &mut usize| {
            let (mut length, mut goes_on) = (usize::from(half), half == 15);
            while goes_on {
                (length, goes_on) = (length + usize::from(block[*at]), block[*at] == 255);
                *at += 1;
            }
            length
        };
        let mut token = 0;
        loop {
            let mut at = token + 1;
            let literals = length(block[token] >> 4, &mut at);
            if at + literals == block.len() {
                let (sequences, literals) = (block[..token].into(), block[at..].into());
                return Self { sequences, literals, plain_bytes: plain.len() };
            }
            // The match's offset, then the rest of its length.
            at += literals + 2;
            length(block[token] & 15, &mut at);
            token = at;
        }
    }

    pub fn plain_bytes(&self) -> usize {
        self.plain_bytes
    }

    /// The block of this start and `ending`.
    pub fn with(&self, ending: &[u8]) -> Vec<u8> {
        let last = lz4_flex::block::compress(&[&self.literals, ending].concat());
        [&self.sequences[..], &last].concat()
    }
}

/// Replaces `plain` with the `size` bytes that `stored` holds.
pub(super) fn decompress(
    codec: u8,
    stored: &[u8],
    size: usize,
    plain: &mut Vec<u8>,
) -> Result<(), String> {
    plain.resize(size, 0);
    let found = match codec {
        0 if stored.len() == size => {
            plain.copy_from_slice(stored);
            size
        }
        0 => stored.len(),
        1 => lz4_flex::block::decompress_into(stored, plain).map_err(|e| format!("LZ4: {e}"))?,
        2 => unzstd(stored, plain).map_err(|cause| format!("zstd: {cause}"))?,
        _ => return Err(format!("its codec, {codec}, needs a newer hvtrace")),
    };
    if found == size { Ok(()) } else { Err(format!("it holds {found} bytes, not {size}")) }
}

// Contexts are large, so there is one for each thread and not for each track.
#[cfg(feature = "zstd")]
fn unzstd(stored: &[u8], plain: &mut [u8]) -> Result<usize, impl std::fmt::Display + use<>> {
    thread_local!(static CONTEXT: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());
    CONTEXT.with_borrow_mut(|context| context.decompress_to_buffer(stored, plain))
}

#[cfg(not(feature = "zstd"))]
fn unzstd(stored: &[u8], plain: &mut [u8]) -> Result<usize, impl std::fmt::Display + use<>> {
    thread_local!(static CONTEXT: RefCell<ruzstd::decoding::FrameDecoder> = RefCell::default());
    CONTEXT.with_borrow_mut(|context| context.decode_all(stored, plain))
}
