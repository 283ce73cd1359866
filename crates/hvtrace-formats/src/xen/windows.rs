//! Finds the windows of a xentrace file: the runs of records that each come from one CPU.

use std::collections::BTreeMap;
use std::ops::Range;

use super::id;
use super::record::{ID_MASK, Record, word};
use crate::Input;

/// Xen can be built for at most 16,383 CPUs; a greater number is damage.
pub(super) const CPU_LIMIT: u32 = 1 << 14;
/// The bytes read at a time.
pub(super) const PIECE: usize = 64 << 10;
/// The longest header: one with a time, which xentrace itself does not write.
const HEADER_BYTES: usize = 20;

/// The place in the file of each CPU's windows, without their headers. None is empty.
pub(super) type Windows = BTreeMap<u32, Vec<Range<u64>>>;

pub(super) struct Header {
    cpu: u32,
    /// The bytes of this record.
    length: u64,
    /// The bytes of the records that follow, which the earliest xentrace did not log.
    size: Option<u64>,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let record = Record::at(bytes, 0).filter(|record| record.id == id::WINDOW)?;
        let words = bytes.get(record.payload.clone()).filter(|words| words.len() <= 8)?;
        let cpu = word(words, 0).filter(|&cpu| cpu < CPU_LIMIT)?;
        Some(Self { cpu, length: record.payload.end as u64, size: word(words, 1).map(u64::from) })
    }

    fn read(input: &Input, offset: u64) -> Option<Self> {
        let mut bytes = [0; HEADER_BYTES];
        let length = input.read_at(offset, &mut bytes);
        Self::parse(&bytes[..length])
    }
}

/// The offset of the first header in `bytes`, at any alignment.
pub(super) fn find_header(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(bytes, &id::WINDOW.to_le_bytes()[..3])
        .find(|&at| Header::parse(&bytes[at..]).is_some())
}

/// The offset of the first header from `offset` on, or else the end of the file.
fn search(input: &Input, mut offset: u64) -> u64 {
    let (mut bytes, mut length) = (Vec::new(), 256);
    loop {
        let whole = input.read_into(offset, length + HEADER_BYTES, &mut bytes);
        match find_header(&bytes) {
            Some(at) => return offset + at as u64,
            None if whole => (offset, length) = (offset + length as u64, PIECE.min(2 * length)),
            None => return input.len(),
        }
    }
}

/// Whether the file ends inside a header that starts at `offset`.
fn ends_in_header(input: &Input, offset: u64) -> bool {
    let mut bytes = id::WINDOW.to_le_bytes();
    input.read_at(offset, &mut bytes);
    input.len() - offset < 12 && u32::from_le_bytes(bytes) & ID_MASK == id::WINDOW
}

/// Hops from header to header. Where a window's size leads to no header, it searches for one.
pub(super) fn index(input: &Input) -> Windows {
    let (mut windows, diagnostics) = (Windows::new(), input.diagnostics());
    let skipped = |from: u64, to: u64| {
        diagnostics.damage("bad_window", from, || {
            format!(
                "at offset {from}: no window starts here; {} bytes of an unknown CPU are skipped",
                to - from
            )
        });
    };
    let mut offset = search(input, 0);
    if offset > 0 && !ends_in_header(input, 0) {
        skipped(0, offset);
    }
    let mut next = Header::read(input, offset);
    while let Some(header) = next {
        let start = offset + header.length;
        let claimed = start + header.size.unwrap_or(0);
        let mut end = claimed;
        (offset, next) = (claimed, Header::read(input, claimed));
        if next.is_none() && claimed != input.len() {
            offset = search(input, start);
            next = Header::read(input, offset);
            end = if claimed == start && !ends_in_header(input, start) {
                offset
            } else {
                claimed.min(offset)
            };
            if next.is_none() && (claimed > input.len() || ends_in_header(input, claimed)) {
                diagnostics.truncated(end, || {
                    format!("it is cut short at {} bytes; every whole record was read", input.len())
                });
            } else if end < offset {
                skipped(end, offset);
            } else if header.size.is_some() {
                diagnostics.damage("bad_window_size", start, || {
                    format!(
                        "at offset {start}: a window of {} bytes claims {}",
                        end - start,
                        claimed - start
                    )
                });
            }
        }
        if start < end {
            windows.entry(header.cpu).or_default().push(start..end);
        }
    }
    windows
}
