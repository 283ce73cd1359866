//! The file that holds every span, in pages of leaves. A leaf gives each of a span's three numbers
//! as many bytes as its greatest needs, so that packing takes no branch.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use hvtrace_model::Ticks;

use super::row::LEAF_SPANS;
use super::summary::{Span, Summary};

const BUFFER_BYTES: usize = 256 << 10;

/// A leaf starts with the bytes of a start, a length and a key.
const HEADER_BYTES: usize = 3;

/// Where some leaves of one row are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Page {
    pub offset: u64,
    pub length: u16,
}

impl Page {
    /// Replaces `bytes` with the page, and padding so that any number can be read as a word.
    pub fn load(&self, file: &File, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.resize(usize::from(self.length) + 8, 0);
        file.read_exact_at(&mut bytes[..self.length.into()], self.offset)
    }
}

/// The spans of leaf `nth` of a loaded page. Only a row's last leaf may lack some.
#[inline]
pub fn unpack<'a>(
    mut page: &'a [u8],
    nth: usize,
    leaf: &Summary,
) -> impl Iterator<Item = Span> + use<'a> {
    let widths = |leaf: &[u8]| {
        leaf.first_chunk().map_or([0; 3], |it| it.map(|it: u8| usize::from(it.min(8))))
    };
    for _ in 0..nth {
        let length = HEADER_BYTES + LEAF_SPANS * widths(page).iter().sum::<usize>();
        page = page.get(length..).unwrap_or_default();
    }
    let (widths, base, mut at) = (widths(page), leaf.start, HEADER_BYTES);
    (0..leaf.count.min(LEAF_SPANS as u64)).map(move |_| {
        let [start, length, key] = widths.map(|width| {
            let word = page.get(at..).and_then(<[u8]>::first_chunk);
            at += width;
            let mask = u64::MAX.checked_shr(64 - 8 * width as u32).unwrap_or(0);
            word.map_or(0, |word| u64::from_le_bytes(*word)) & mask
        });
        let start = base.saturating_add(start);
        Span { start, end: start.saturating_add(length), key }
    })
}

/// Appends a leaf to `page`. None of its spans starts before `base`.
pub fn pack(base: Ticks, spans: &[Span], page: &mut Vec<u8>) {
    let (mut starts, mut lengths, mut keys) = (0, 0, 0);
    for span in spans {
        starts |= span.start - base;
        lengths |= span.end - span.start;
        keys |= span.key;
    }
    let widths = [starts, lengths, keys].map(|bits| (64 - bits.leading_zeros()).div_ceil(8) as u8);
    let [first, second, third] = widths.map(usize::from);
    let (key_at, stride) = (first + second, first + second + third);
    page.extend(widths);
    let mut at = page.len();
    page.resize(at + stride * spans.len() + 8, 0);
    let buffer = &mut page[..];
    for span in spans {
        let (start, length) = (span.start - base, span.end - span.start);
        if key_at < 8 && stride <= 8 {
            put(buffer, at, start | length << (8 * first) | span.key << (8 * key_at));
        } else {
            put(buffer, at, start);
            put(buffer, at + first, length);
            put(buffer, at + key_at, span.key);
        }
        at += stride;
    }
    page.truncate(at);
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
    /// The bytes handed over so far.
    written: u64,
    full: SyncSender<Vec<u8>>,
    spare: Receiver<Vec<u8>>,
    writer: JoinHandle<io::Result<File>>,
}

impl Store {
    pub fn new(mut file: File) -> io::Result<Self> {
        let ((full, to_write), (done, spare)) =
            (mpsc::sync_channel::<Vec<u8>>(32), mpsc::channel());
        let writer = thread::Builder::new().name("store".into()).spawn(move || {
            for mut buffer in to_write {
                file.write_all(&buffer)?;
                buffer.clear();
                // Nobody wants it back at the end.
                let _ = done.send(buffer);
            }
            Ok(file)
        })?;
        Ok(Self { buffer: Vec::new(), written: 0, full, spare, writer })
    }

    pub fn append(&mut self, page: &[u8]) -> Page {
        if self.buffer.len() + page.len() > BUFFER_BYTES {
            self.hand_over();
        }
        let offset = self.written + self.buffer.len() as u64;
        self.buffer.extend_from_slice(page);
        Page { offset, length: page.len() as u16 }
    }

    fn hand_over(&mut self) {
        let next = self.spare.try_recv().unwrap_or_else(|_| Vec::with_capacity(BUFFER_BYTES));
        self.written += self.buffer.len() as u64;
        // If the writer has failed, `finish` says why.
        let _ = self.full.send(std::mem::replace(&mut self.buffer, next));
    }

    pub fn finish(mut self) -> io::Result<File> {
        self.hand_over();
        drop(self.full);
        self.writer.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))
    }
}
