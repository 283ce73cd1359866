//! Reads `.hvt` bytes as they arrive, from a pipe or a socket.

use std::collections::BTreeMap;
use std::io::{self, Read};

use hvtrace_model::{Batch, Diagnostics, Place, Source, Tally};

use super::decode::TrackDecoder;
use super::frame::{self, HEADER_BYTES, Header, Label, PREAMBLE_BYTES, kind};
use super::metadata::{self, RECORDING, Recording};

/// The least that is asked of the reader at a time.
const READ_BYTES: usize = 64 << 10;

/// What a [`Stream`] has next. Sources and tracks have their writer's numbers, from 0 up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    /// This source is new or has changed: see [`Stream::source`].
    Source(usize),
    /// A track begins. This comes before its entries, and after its source.
    Track {
        /// Its number.
        track: usize,
        /// Its source's number.
        source: usize,
        /// Where it is logged.
        place: Place,
    },
    /// The batch holds this track's next entries, with times on its source's clock.
    Entries(usize),
}

struct LiveTrack {
    label: Label,
    decoder: TrackDecoder,
    tally: Tally,
}

/// Gives each frame as soon as its last byte has come, and holds no more than that frame.
///
/// Damage is reported and skipped as in a file. A stream may be joined in the middle; chunks that
/// come before any copy of their source's metadata are then a gap.
pub struct Stream<R> {
    reader: R,
    log: Diagnostics,
    /// `buffer[start..end]` is unread, and lies at `offset` in the stream.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    offset: u64,
    skipping_since: Option<u64>,
    /// The size of all damaged frames so far.
    damaged_bytes: u64,
    /// No more frames will come.
    over: bool,
    /// With the checksum of the frame that gave it.
    sources: BTreeMap<u16, (u32, Source)>,
    tracks: BTreeMap<u32, LiveTrack>,
}

impl<R: Read> Stream<R> {
    /// `name` is what diagnostics call it. `reader` needs no buffer.
    pub fn new(name: &str, reader: R) -> Self {
        Self {
            reader,
            log: Diagnostics::default().for_file(name),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            offset: 0,
            skipping_since: None,
            damaged_bytes: 0,
            over: false,
            sources: BTreeMap::new(),
            tracks: BTreeMap::new(),
        }
    }

    /// The latest version of a source that an [`Item`] has named. [`crate::interpreters`] gives
    /// its events meaning.
    pub fn source(&self, number: usize) -> Option<&Source> {
        self.sources.get(&number.try_into().ok()?).map(|(_, source)| source)
    }

    /// The damage so far. A stream that stops without its end frame is truncated.
    pub fn diagnostics(&self) -> &Diagnostics {
        &self.log
    }

    /// Waits for the next item; `None` at the end. After the reader's error, such as a timeout,
    /// nothing is lost and this may be called again.
    pub fn read(&mut self, batch: &mut Batch) -> io::Result<Option<Item>> {
        while !self.over {
            let Some(header) = self.next_frame()? else { break };
            if let Some(item) = self.begin_track(&header) {
                return Ok(Some(item));
            }
            let item = self.take_frame(&header, batch);
            self.consume(header.frame_bytes());
            if item.is_some() {
                return Ok(item);
            }
        }
        while let Some((number, mut track)) = self.tracks.pop_first() {
            batch.restart(track.tally);
            track.decoder.end(false, batch);
            if !batch.is_empty() {
                return Ok(Some(Item::Entries(number as usize)));
            }
        }
        Ok(None)
    }

    fn begin_track(&mut self, header: &Header) -> Option<Item> {
        let label = header.label;
        if !header.is_of_track() || self.tracks.contains_key(&label.track) {
            return None;
        }
        let (_, source) = self.sources.get(&label.source)?;
        let decoder = TrackDecoder::new(&label, source, 0, &self.log);
        self.tracks.insert(label.track, LiveTrack { label, decoder, tally: Tally::default() });
        let (track, source) = (label.track as usize, label.source.into());
        Some(Item::Track { track, source, place: label.place() })
    }

    fn take_frame(&mut self, header: &Header, batch: &mut Batch) -> Option<Item> {
        let (offset, log, number) = (self.offset, &self.log, header.label.source);
        let stored = &self.buffer[self.start..][HEADER_BYTES..header.frame_bytes()];
        match header.kind {
            kind::METADATA if number == RECORDING => {
                metadata::parse::<Recording>(header, offset, stored, log)?.report(log);
                None
            }
            kind::METADATA => {
                if self.sources.get(&number).is_some_and(|old| old.0 == header.body_checksum) {
                    return None;
                }
                let source = metadata::parse(header, offset, stored, log)?;
                self.sources.insert(number, (header.body_checksum, source));
                Some(Item::Source(number.into()))
            }
            kind::CHUNK | kind::TRACK_END => {
                let track = self.tracks.get_mut(&header.label.track);
                let Some(track) = track.filter(|track| track.label == header.label) else {
                    header.report(offset, "no_metadata", "its source is not known", log);
                    return None;
                };
                batch.restart(track.tally);
                if header.kind == kind::CHUNK {
                    track.decoder.frame(header, offset, stored, batch);
                    track.tally = *batch.tally();
                } else {
                    track.decoder.expect(header.ordinal, offset);
                    track.decoder.end(true, batch);
                    self.tracks.remove(&header.label.track);
                }
                (!batch.is_empty()).then_some(Item::Entries(header.label.track as usize))
            }
            other => {
                self.over = other == kind::END;
                None
            }
        }
    }

    /// Moves to the next sound frame, and has all of it in the buffer.
    fn next_frame(&mut self) -> io::Result<Option<Header>> {
        if self.offset == 0 && self.fill(PREAMBLE_BYTES)? {
            let sound = frame::has_preamble(self.unread());
            if sound.map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))? {
                self.consume(PREAMBLE_BYTES);
            }
        }
        while self.fill(HEADER_BYTES)? {
            let mut skipped = 1;
            match Header::parse(self.unread()) {
                Some(header) if self.fill(header.frame_bytes())? => {
                    if header.matches(&self.unread()[HEADER_BYTES..header.frame_bytes()]) {
                        if let Some(since) = self.skipping_since.take() {
                            frame::report_skipped(since, self.offset, &self.log);
                        }
                        return Ok(Some(header));
                    }
                    header.report_checksum(self.offset, &self.log);
                    // If bytes were dropped, the next frame starts inside this one. But frames
                    // nested in frames must not make that search take quadratic time.
                    let size = header.frame_bytes() as u64;
                    self.damaged_bytes += size;
                    if self.damaged_bytes > 2 * (self.offset + size) {
                        skipped = header.frame_bytes();
                    }
                }
                Some(_) => {}
                None => {
                    let unread = self.unread();
                    skipped = frame::find(unread).unwrap_or(unread.len() + 1 - HEADER_BYTES);
                }
            }
            self.skipping_since.get_or_insert(self.offset);
            self.consume(skipped);
        }
        frame::report_cut(self.skipping_since.unwrap_or(self.offset), &self.log);
        self.over = true;
        Ok(None)
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn consume(&mut self, bytes: usize) {
        self.start += bytes;
        self.offset += bytes as u64;
    }

    /// Reads until `wanted` bytes are unread; `false` if the stream ends first.
    fn fill(&mut self, wanted: usize) -> io::Result<bool> {
        while self.end - self.start < wanted {
            if self.buffer.len() - self.end < READ_BYTES {
                self.buffer.copy_within(self.start..self.end, 0);
                (self.start, self.end) = (0, self.end - self.start);
                self.buffer.resize(self.buffer.len().max(self.end + 2 * READ_BYTES), 0);
            }
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Ok(false),
                Ok(read) => self.end += read,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(true)
    }
}
