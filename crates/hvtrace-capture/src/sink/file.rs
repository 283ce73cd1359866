//! A recording as `.hvt` bytes, in a file or a stream.

use std::io::{self, Write};
use std::sync::Arc;

use hvtrace_formats::hvt::{self, Call};
use hvtrace_formats::output::Claim;
use hvtrace_model::Ticks;

use super::compression::Compression;
use super::item::{Item, Room, Sink, SourceId, TrackId};
use crate::{Cannot, Result};

/// Writes a `.hvt` file, front to back.
pub struct FileSink<W: Write> {
    writer: hvt::Writer<W>,
    sources: Vec<hvt::SourceId>,
    tracks: Vec<hvt::TrackId>,
    room: Option<Arc<dyn Room>>,
    /// The claim to the file's name, until the first chunk confirms it.
    claim: Option<Claim>,
}

impl<W: Write> FileSink<W> {
    /// Writes to `out`, which needs no buffer.
    pub fn new(out: W, compression: Compression) -> Result<Self> {
        let writer = hvt::Writer::new(out, compression.into()).cannot("write the trace")?;
        Ok(Self { writer, sources: Vec::new(), tracks: Vec::new(), room: None, claim: None })
    }

    /// For an output that never waits, but says when it has had enough.
    pub fn with_room(self, room: Arc<dyn Room>) -> Self {
        Self { room: Some(room), ..self }
    }

    /// For a file that takes its name with its first event.
    pub fn with_claim(self, claim: Claim) -> Self {
        Self { claim: Some(claim), ..self }
    }

    fn chunk(&mut self, track: TrackId, time: Ticks, bytes: &[u8]) -> io::Result<()> {
        self.writer.chunk(self.tracks[track.0], time, bytes)?;
        if let Some(claim) = self.claim.take() {
            // Written first, so that an older file does not give way on a disk that is full.
            self.writer.flush()?;
            claim.confirm().map_err(io::Error::other)?;
        }
        Ok(())
    }
}

impl<W: Write + Send> Sink for FileSink<W> {
    fn put(&mut self, item: Item<'_>) -> io::Result<()> {
        let Self { writer, sources, tracks, .. } = self;
        match item {
            Item::Source(id, source) => match sources.get(id.0) {
                Some(&known) => writer.update_source(known, source),
                None => writer.add_source(source).map(|id| sources.push(id)),
            },
            Item::Track { source, place, encoding, .. } => {
                writer.add_track(sources[source.0], place, encoding).map(|id| tracks.push(id))
            }
            Item::Chunk { track, time, bytes } => self.chunk(track, time, bytes),
            Item::Loss { track, since, until, count } => {
                writer.loss(tracks[track.0], since, until, count)
            }
            Item::Mark { track, time, mark } => writer.mark(tracks[track.0], time, mark),
            Item::End(track) => writer.end_track(tracks[track.0]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.writer.finish()?.flush()?;
        if let Some(claim) = self.claim {
            claim.finish();
        }
        Ok(())
    }

    fn room(&self) -> Option<Arc<dyn Room>> {
        self.room.clone()
    }
}

/// The reverse of a [`FileSink`]: gives `sink` the recording that `reader` brings. A frame over
/// `frame_limit` bytes is an error.
pub fn relay(
    reader: impl io::Read,
    frame_limit: Option<u32>,
    mut sink: Box<dyn Sink>,
) -> io::Result<()> {
    hvt::relay(reader, frame_limit, |call| {
        sink.put(match call {
            Call::Source(id, source) => Item::Source(SourceId(id), source),
            Call::Track { track, source, place, encoding } => {
                Item::Track { track: TrackId(track), source: SourceId(source), place, encoding }
            }
            Call::Chunk { track, time, bytes } => {
                Item::Chunk { track: TrackId(track), time, bytes }
            }
            Call::Loss { track, since, until, count } => {
                Item::Loss { track: TrackId(track), since, until, count }
            }
            Call::Mark { track, time, mark } => Item::Mark { track: TrackId(track), time, mark },
            Call::End(track) => Item::End(TrackId(track)),
        })?;
        // There is no timer here, and the other end has gathered these already.
        sink.flush()
    })?;
    sink.finish()
}
