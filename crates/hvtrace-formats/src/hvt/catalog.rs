//! Finds a file's frames: from its index if that is sound, else by walking its headers.

use std::collections::BTreeMap;

use hvtrace_model::{Place, Ticks};

use super::frame::{self, HEADER_BYTES, Header, Label, PREAMBLE_BYTES, kind, u64_at};
use super::sink::INDEX_ENTRY_BYTES;
use crate::{Input, Result};

/// Read at a time in search of the next header.
const SEARCH_BYTES: usize = 16 << 10;

/// One entry of a file's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkInfo {
    /// Where its frame starts.
    pub offset: u64,
    /// The size of its frame.
    pub bytes: u32,
    /// The size of its body, unpacked.
    pub plain_bytes: u32,
    /// Its position in its track, from 0.
    pub ordinal: u32,
    /// About the time of its first record, on its source's clock; exactly, if it is packed.
    pub first: Ticks,
    /// The same for its last.
    pub last: Ticks,
}

pub(super) struct TrackFrames {
    pub label: Label,
    pub chunks: Vec<ChunkInfo>,
    /// The offset of its end frame, and the number of chunks that this states.
    pub end: Option<(u64, u32)>,
}

impl TrackFrames {
    pub fn place(&self) -> Place {
        self.label.place()
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    pub tracks: BTreeMap<u32, TrackFrames>,
    /// The sound copies of each source's metadata, oldest first.
    pub metadata: BTreeMap<u16, Vec<(u64, Header)>>,
    pub ended: bool,
}

impl Catalog {
    pub fn of(input: &Input) -> Result<Self> {
        let has_preamble = frame::has_preamble(input.head()).map_err(|why| input.invalid(why))?;
        let mut catalog = Self::default();
        match read_index(input).filter(|_| has_preamble) {
            Some(index) => {
                catalog.ended = true;
                index.iter().for_each(|(offset, header)| catalog.add(input, *offset, header));
            }
            None => catalog.walk(input, if has_preamble { PREAMBLE_BYTES as u64 } else { 0 }),
        }
        super::cost::check_metadata(input, &catalog)?;
        Ok(catalog)
    }

    fn add(&mut self, input: &Input, offset: u64, header: &Header) {
        // Chunks are checked as they are read, and all else here, so no damage goes untold.
        let sound = header.kind == kind::CHUNK || read_frame(input, offset, header).is_some();
        if !sound {
            header.report_checksum(offset, input.diagnostics());
        }
        if header.kind == kind::METADATA && sound {
            self.metadata.entry(header.label.source).or_default().push((offset, *header));
        }
        if !header.is_of_track() {
            return;
        }
        let &Header { label, plain_bytes, ordinal, first, last, .. } = header;
        let new = || TrackFrames { label, chunks: Vec::new(), end: None };
        let track = self.tracks.entry(label.track).or_insert_with(new);
        let bytes = header.frame_bytes() as u32;
        match header.kind {
            _ if track.label != label => {
                header.report(
                    offset,
                    "bad_frame",
                    "it is of another recording",
                    input.diagnostics(),
                );
            }
            kind::CHUNK => {
                track.chunks.push(ChunkInfo { offset, bytes, plain_bytes, ordinal, first, last })
            }
            kind::TRACK_END => track.end = Some((offset, ordinal)),
            _ => {}
        }
    }

    fn walk(&mut self, input: &Input, mut offset: u64) {
        let log = input.diagnostics();
        let mut previous: Option<(u64, Header)> = None;
        // Frames nested in frames must not make going back take quadratic time.
        let mut may_reread = input.len().saturating_mul(2);
        while !self.ended {
            let bytes = input.array_at::<HEADER_BYTES>(offset);
            let header = bytes.and_then(|bytes| Header::parse(&bytes));
            if let Some(header) = header.filter(|it| end_of(offset, it) <= input.len()) {
                self.add(input, offset, &header);
                self.ended = header.kind == kind::END;
                (previous, offset) = (Some((offset, header)), end_of(offset, &header));
                continue;
            }
            if offset > 0 && bytes.is_some_and(|bytes| frame::has_preamble(&bytes) != Ok(false)) {
                frame::report_cut(offset, log);
                break;
            }
            // If bytes were dropped from the frame before, its length has led past the next one.
            let short = previous.take().filter(|(at, header)| {
                may_reread = may_reread.saturating_sub(header.frame_bytes() as u64);
                may_reread > 0 && read_frame(input, *at, header).is_none()
            });
            match search(input, short.map_or(offset, |(at, _)| at) + 1) {
                Some(next) if next > offset => {
                    frame::report_skipped(offset, next, log);
                    offset = next;
                }
                Some(next) => offset = next,
                None => return frame::report_cut(offset, log),
            }
        }
        if offset < input.len() {
            log.damage("trailing_bytes", offset, || {
                format!(
                    "the recording ends at offset {offset}, and what follows is not read; \
                     to join recordings, name both to `hvtrace convert`"
                )
            });
        }
    }
}

fn end_of(offset: u64, header: &Header) -> u64 {
    offset + header.frame_bytes() as u64
}

/// The whole frame at `offset`, if it has this header and a sound body.
pub(super) fn read_frame(input: &Input, offset: u64, header: &Header) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    input.read_into(offset, header.frame_bytes(), &mut bytes);
    let sound = Header::parse(&bytes) == Some(*header) && header.matches(&bytes[HEADER_BYTES..]);
    sound.then_some(bytes)
}

/// The offset of the first sound header from `offset` on.
fn search(input: &Input, mut offset: u64) -> Option<u64> {
    let mut window = Vec::new();
    loop {
        let more = input.read_into(offset, SEARCH_BYTES, &mut window);
        if let Some(at) = frame::find(&window) {
            return Some(offset + at as u64);
        }
        more.then_some(())?;
        offset += (SEARCH_BYTES - HEADER_BYTES) as u64;
    }
}

/// The frames that the index lists, if they cover the file exactly.
fn read_index(input: &Input) -> Option<Vec<(u64, Header)>> {
    let header_at = |offset| Header::parse(&input.array_at::<HEADER_BYTES>(offset)?);
    let end_offset = input.len().checked_sub(HEADER_BYTES as u64)?;
    let end = header_at(end_offset).filter(|it| it.kind == kind::END && it.last == end_offset)?;
    let index = header_at(end.first).filter(|it| it.kind == kind::INDEX)?;
    let (frame, mut plain) = (read_frame(input, end.first, &index)?, Vec::new());
    index
        .unpack(end.first, &frame[HEADER_BYTES..], &mut plain, input.diagnostics())
        .then_some(())?;
    let (mut frames, mut offset) = (Vec::new(), PREAMBLE_BYTES as u64);
    for entry in plain.chunks_exact(INDEX_ENTRY_BYTES) {
        let header = Header::parse(&entry[8..]).filter(|_| u64_at(entry, 0) == offset)?;
        frames.push((offset, header));
        offset = end_of(offset, &header);
    }
    (offset == end.first && end_of(offset, &index) == end_offset).then_some(frames)
}
