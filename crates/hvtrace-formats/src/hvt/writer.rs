//! Writes a `.hvt` file or stream, front to back.

use std::collections::BTreeMap;
use std::io::{self, Write};

use hvtrace_model::{Entry, Mark, Place, Source, Ticks};
use serde::Serialize;

use super::codec::Codec;
use super::description::Description;
use super::frame::{EncodingName, Header, Label, MAX_BODY_BYTES, MAX_TRACKS, kind};
use super::metadata::RECORDING;
use super::packed::{PACKED, Packer};
use super::parts::{self, Standing};
use super::sink::{LARGE_BYTES, Sink};

/// A track's chunks are gathered into frames of about this size.
const FRAME_BYTES: usize = 64 << 10;
/// The largest chunk or payload.
const MAX_PIECE_BYTES: usize = MAX_BODY_BYTES / 2;
/// Rows in the packed frames of all tracks together: a reader holds a frame of each.
const PACKED_ROWS: usize = 1 << 18;
/// New metadata gets its second copy this far on, so that one bad block does not take both.
const SECOND_COPY_BYTES: u64 = 16 << 10;
/// The least distance between later copies.
const REPEAT_BYTES: u64 = 4 << 20;

/// A source of one [`Writer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceId(u16);

/// A track of one [`Writer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrackId(usize);

#[derive(Default)]
struct Metadata {
    description: Description,
    copies: u32,
    /// The offset from which it is to be written again.
    due: u64,
}

#[derive(Default)]
struct OpenTrack {
    label: Label,
    frames: u32,
    /// Of the frame being gathered.
    body: Vec<u8>,
    packer: Packer,
    /// Rows already in `body`.
    rows: usize,
    /// The earliest and latest time in the frame being gathered.
    span: Option<(Ticks, Ticks)>,
    before: Standing,
    standing: Standing,
    has_ended: bool,
}

impl OpenTrack {
    fn cover(&mut self, time: Ticks) {
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
    }

    /// The body, ready for a part that follows all entries so far.
    fn body_at(&mut self, time: Ticks) -> &mut Vec<u8> {
        self.cover(time);
        self.pack();
        &mut self.body
    }

    fn pack(&mut self) {
        if self.packer.rows() > 0 {
            self.rows += self.packer.rows();
            parts::write_data(&mut self.body, |body| self.packer.take(body));
        }
    }

    fn header(&self, kind: u8) -> Header {
        Header { label: self.label, ordinal: self.frames, ..Header::new(kind) }
    }
}

/// Writes sources, tracks and their chunks, in any order and without seeking.
///
/// Whatever [`Writer::flush`] has returned from can be read, even if the writer is then killed.
/// Once a write has failed, on a full disk say, no more is written and every frame before it is
/// still readable. Ids belong to the writer that gave them: another's may make it panic.
pub struct Writer<W: Write> {
    sink: Sink<W>,
    metadata: BTreeMap<u16, Metadata>,
    sources: u16,
    tracks: Vec<OpenTrack>,
}

impl<W: Write> Writer<W> {
    /// Starts a file. `out` needs no buffer.
    pub fn new(out: W, codec: Codec) -> io::Result<Self> {
        let sink = Sink::new(out, codec)?;
        Ok(Self { sink, metadata: BTreeMap::new(), sources: 0, tracks: Vec::new() })
    }

    /// Adds a producer.
    pub fn add_source(&mut self, source: &Source) -> io::Result<SourceId> {
        if self.sources == RECORDING {
            return Err(refusal("a file holds at most 65,535 sources".into()));
        }
        self.update_source(SourceId(self.sources), source)?;
        self.sources += 1;
        Ok(SourceId(self.sources - 1))
    }

    /// Replaces what is known of a producer. A file's reader applies the last version to every
    /// chunk, so it must still describe the earlier ones. An unchanged one is not written.
    pub fn update_source(&mut self, id: SourceId, source: &Source) -> io::Result<()> {
        let codec = self.sink.codec();
        self.describe(id.0, |description| description.set_source(source, codec))
    }

    /// Adds a track whose chunks are in the [`crate::Encoding`] named `encoding`.
    pub fn add_track(
        &mut self,
        source: SourceId,
        place: Place,
        encoding: &str,
    ) -> io::Result<TrackId> {
        if self.tracks.len() == MAX_TRACKS {
            return Err(refusal("a file holds at most 65,536 tracks".into()));
        }
        let mut name = EncodingName::default();
        let too_long = || refusal(format!("the encoding name {encoding:?} is over 11 bytes"));
        name.get_mut(..encoding.len()).ok_or_else(too_long)?.copy_from_slice(encoding.as_bytes());
        let (Place::Cpu(number) | Place::Ring(number)) = place;
        let (track, ring) = (self.tracks.len() as u32, matches!(place, Place::Ring(_)));
        let label = Label { source: source.0, track, ring, number, encoding: name };
        let open = OpenTrack { label, ..OpenTrack::default() };
        self.sink.frame(open.header(kind::TRACK_BEGIN), &[])?;
        self.tracks.push(open);
        Ok(TrackId(track as usize))
    }

    /// Stores one of the producer's chunks as it is. Its decoder will get exactly these bytes.
    /// `time` places it in the index: the time of its first record, or one near that. Chunks of
    /// up to 64 KiB keep readers' memory small; the limit is 32 MiB.
    pub fn chunk(&mut self, track: TrackId, time: Ticks, bytes: &[u8]) -> io::Result<()> {
        check_size("a chunk", bytes.len())?;
        let body = self.tracks[track.0].body_at(time);
        if bytes.len() >= LARGE_BYTES && self.sink.codec() == Codec::None {
            parts::announce_data(body, bytes.len());
            return self.write_track_and(track, bytes);
        }
        parts::write_data(body, |body| body.extend_from_slice(bytes));
        self.write_if_full(track)
    }

    /// Stores a mark after the track's chunks so far.
    pub fn mark(&mut self, track: TrackId, time: Ticks, mark: Mark) -> io::Result<()> {
        let open = &mut self.tracks[track.0];
        parts::write_mark(open.body_at(time), time, mark);
        open.standing.apply(mark);
        self.write_if_full(track)
    }

    /// Says that `count` events were lost from `since` (else from the last event) until `until`.
    pub fn loss(
        &mut self,
        track: TrackId,
        since: Option<Ticks>,
        until: Ticks,
        count: Option<u64>,
    ) -> io::Result<()> {
        parts::write_loss(self.tracks[track.0].body_at(until), since, until, count);
        self.write_if_full(track)
    }

    /// Stores an event or a mark, on a track whose encoding is [`PACKED`].
    pub fn entry(&mut self, track: TrackId, entry: &Entry<'_>) -> io::Result<()> {
        let enough_rows = (PACKED_ROWS / self.tracks.len()).clamp(1 << 10, 1 << 13);
        let open = &mut self.tracks[track.0];
        if open.label.encoding() != PACKED.name.as_bytes() {
            return Err(refusal("only a packed track takes entries".into()));
        }
        match *entry {
            Entry::Event(event) => check_size("an event", event.payload.len())?,
            Entry::Mark(_, mark) => open.standing.apply(mark),
        }
        open.cover(entry.time());
        open.packer.push(entry);
        let full = open.rows + open.packer.rows() >= enough_rows
            || open.packer.payload_bytes() >= 32 * enough_rows;
        if full { self.write_track(track) } else { Ok(()) }
    }

    /// Writes out all that is gathered. A recorder calls this on a timer, after marking each track
    /// [`Mark::Complete`].
    pub fn flush(&mut self) -> io::Result<()> {
        (0..self.tracks.len()).try_for_each(|track| self.write_track(TrackId(track)))?;
        self.sink.flush()
    }

    /// Ends a track before the file, so that a live reader stops waiting for it. Store nothing
    /// more on it.
    pub fn end_track(&mut self, track: TrackId) -> io::Result<()> {
        self.write_track(track)?;
        let open = &mut self.tracks[track.0];
        if std::mem::replace(&mut open.has_ended, true) {
            return Ok(());
        }
        open.body = Vec::new();
        self.sink.frame(open.header(kind::TRACK_END), &[])
    }

    /// Ends the file with its index. Without this it reads as cut.
    pub fn finish(mut self) -> io::Result<W> {
        (0..self.tracks.len()).try_for_each(|track| self.write_track(TrackId(track)))?;
        (0..self.tracks.len()).try_for_each(|track| self.end_track(TrackId(track)))?;
        self.write_metadata(|metadata| metadata.copies < 2)?;
        self.sink.finish()
    }

    /// The size of the frames so far, of which the last 64 KiB may await a flush.
    pub fn bytes_written(&self) -> u64 {
        self.sink.offset()
    }

    /// The output.
    pub fn get_ref(&self) -> &W {
        self.sink.get_ref()
    }

    pub(super) fn set_metadata(&mut self, number: u16, value: &impl Serialize) -> io::Result<()> {
        self.describe(number, |description| description.set(value))
    }

    fn describe(
        &mut self,
        number: u16,
        change: impl FnOnce(&mut Description) -> io::Result<bool>,
    ) -> io::Result<()> {
        // One that is refused must not be written later.
        let mut metadata = self.metadata.remove(&number).unwrap_or_default();
        if change(&mut metadata.description)? {
            (metadata.copies, metadata.due) = (0, 0);
        }
        check_size("the metadata", metadata.description.plain_bytes())?;
        self.metadata.insert(number, metadata);
        self.write_metadata(|metadata| metadata.copies == 0)
    }

    fn write_metadata(&mut self, wanted: impl Fn(&Metadata) -> bool) -> io::Result<()> {
        for (&source, metadata) in self.metadata.iter_mut().filter(|(_, it)| wanted(it)) {
            let (label, start) = (Label { source, ..Label::default() }, self.sink.offset());
            self.sink
                .metadata(Header { label, ..Header::new(kind::METADATA) }, &metadata.description)?;
            metadata.copies = metadata.copies.saturating_add(1);
            let end = self.sink.offset();
            // Repeats take at most a hundredth of the file.
            let repeat = REPEAT_BYTES.max(100 * (end - start) * u64::from(self.sources));
            metadata.due = end + if metadata.copies == 1 { SECOND_COPY_BYTES } else { repeat };
        }
        Ok(())
    }

    fn write_if_full(&mut self, track: TrackId) -> io::Result<()> {
        if self.tracks[track.0].body.len() >= FRAME_BYTES {
            self.write_track(track)
        } else {
            Ok(())
        }
    }

    fn write_track(&mut self, track: TrackId) -> io::Result<()> {
        self.write_track_and(track, &[])
    }

    /// `chunk` is one that has been announced at the end of the body.
    fn write_track_and(&mut self, track: TrackId, chunk: &[u8]) -> io::Result<()> {
        let open = &mut self.tracks[track.0];
        let Some((first, last)) = open.span.take() else { return Ok(()) };
        open.pack();
        let (header, end) = (Header { first, last, ..open.header(kind::CHUNK) }, open.body.len());
        parts::write_standing(&mut open.body, open.before, open.standing);
        let outcome = match chunk {
            [] => self.sink.frame(header, &open.body),
            _ => self.sink.plain_frame(header, [&open.body[..end], chunk, &open.body[end..]]),
        };
        open.body.clear();
        (open.frames, open.rows, open.before) = (open.frames.wrapping_add(1), 0, open.standing);
        outcome?;
        let offset = self.sink.offset();
        self.write_metadata(|metadata| metadata.due <= offset)
    }
}

fn check_size(what: &str, bytes: usize) -> io::Result<()> {
    if bytes > MAX_PIECE_BYTES {
        return Err(refusal(format!("{what} of {bytes} bytes is over the limit of 32 MiB")));
    }
    Ok(())
}

fn refusal(text: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, text)
}
