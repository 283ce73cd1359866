//! The file that holds every span, in pages. A page gives each of a span's three numbers as many
//! bytes as its greatest needs, so that packing takes no branch and any span can be found at once.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use hvtrace_model::Ticks;

use super::summary::Span;

const BUFFER_BYTES: usize = 256 << 10;

/// Where some spans of one row are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Page {
    pub offset: u64,
    /// The earliest start.
    pub base: Ticks,
    pub count: u16,
    /// The bytes of a start, a length and a key.
    pub widths: [u8; 3],
}

impl Page {
    fn stride(&self) -> usize {
        self.widths.iter().map(|&width| usize::from(width)).sum()
    }

    /// Replaces `bytes` with the page, and padding so that any number can be read as a word.
    pub fn load(&self, file: &File, bytes: &mut Vec<u8>) -> io::Result<()> {
        let length = self.stride() * usize::from(self.count);
        bytes.resize(length + 8, 0);
        file.read_exact_at(&mut bytes[..length], self.offset)
    }

    /// Span `index` of the loaded page.
    #[inline]
    pub fn span(&self, bytes: &[u8], index: usize) -> Span {
        let mut at = index * self.stride();
        let mut next = |width: u8| {
            let word = bytes[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            at += usize::from(width);
            word & u64::MAX.checked_shr(64 - 8 * u32::from(width)).unwrap_or(0)
        };
        let (start, length, key) =
            (next(self.widths[0]), next(self.widths[1]), next(self.widths[2]));
        let start = self.base.saturating_add(start);
        Span { start, end: start.saturating_add(length), key }
    }
}

/// Writes a whole word; what follows overwrites the bytes that its number does not need.
#[inline(always)]
fn put(buffer: &mut [u8], at: usize, number: u64) {
    if let Some(word) = buffer[at..].first_chunk_mut() {
        *word = number.to_le_bytes();
    }
}

/// Appends pages. Another thread does the writing.
pub struct Store {
    buffer: Vec<u8>,
    filled: usize,
    /// The bytes handed over so far.
    written: u64,
    full: SyncSender<(Vec<u8>, usize)>,
    spare: Receiver<Vec<u8>>,
    writer: JoinHandle<io::Result<File>>,
}

impl Store {
    pub fn new(mut file: File) -> io::Result<Self> {
        let ((full, to_write), (done, spare)) = (mpsc::sync_channel(32), mpsc::channel());
        let writer = thread::Builder::new().name("store".into()).spawn(move || {
            for (buffer, filled) in to_write {
                file.write_all(&Vec::as_slice(&buffer)[..filled])?;
                // Nobody wants it back at the end.
                let _ = done.send(buffer);
            }
            Ok(file)
        })?;
        Ok(Self { buffer: vec![0; BUFFER_BYTES], filled: 0, written: 0, full, spare, writer })
    }

    /// Stores a page of spans, none of which starts before `base`.
    pub fn append(&mut self, base: Ticks, spans: &[Span]) -> Page {
        let (mut starts, mut lengths, mut keys) = (0, 0, 0);
        for span in spans {
            starts |= span.start - base;
            lengths |= span.end - span.start;
            keys |= span.key;
        }
        let widths =
            [starts, lengths, keys].map(|bits| (64 - bits.leading_zeros()).div_ceil(8) as u8);
        if self.filled + size_of_val(spans) + 8 > BUFFER_BYTES {
            self.hand_over();
        }
        let offset = self.written + self.filled as u64;
        let (buffer, mut at) = (&mut self.buffer[..], self.filled);
        let [first, second, third] = widths.map(usize::from);
        let (key_at, stride) = (first + second, first + second + third);
        for span in spans {
            let (start, length) = (span.start - base, span.end - span.start);
            if stride < 8 {
                put(buffer, at, start | length << (8 * first) | span.key << (8 * key_at));
            } else {
                put(buffer, at, start);
                put(buffer, at + first, length);
                put(buffer, at + key_at, span.key);
            }
            at += stride;
        }
        self.filled = at;
        Page { offset, base, count: spans.len() as u16, widths }
    }

    fn hand_over(&mut self) {
        let next = self.spare.try_recv().unwrap_or_else(|_| vec![0; BUFFER_BYTES]);
        self.written += self.filled as u64;
        let full = (std::mem::replace(&mut self.buffer, next), std::mem::take(&mut self.filled));
        // If the writer has failed, `finish` says why.
        let _ = self.full.send(full);
    }

    pub fn finish(mut self) -> io::Result<File> {
        self.hand_over();
        drop(self.full);
        self.writer.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))
    }
}
