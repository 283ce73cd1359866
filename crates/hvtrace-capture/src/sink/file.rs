//! A recording as `.hvt` bytes, in a file or a stream.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hvtrace_formats::hvt::{self, Call, Codec};
use serde::{Deserialize, Serialize};

use super::{Item, Room, Sink, SourceId, TrackId};
use crate::{Cannot, Result};

/// How a recording is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Not at all: capture costs a copy.
    #[default]
    None,
    /// Quickly.
    Lz4,
    /// Well. A build without zstd uses LZ4.
    Zstd,
}

impl std::str::FromStr for Compression {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name.parse()? {
            Codec::None => Self::None,
            Codec::Lz4 => Self::Lz4,
            Codec::Zstd => Self::Zstd,
        })
    }
}

/// Writes a `.hvt` file, front to back.
pub struct FileSink<W: Write> {
    writer: hvt::Writer<W>,
    sources: Vec<hvt::SourceId>,
    tracks: Vec<hvt::TrackId>,
    room: Option<Arc<dyn Room>>,
}

impl<W: Write> FileSink<W> {
    /// Writes to `out`, which needs no buffer.
    pub fn new(out: W, compression: Compression) -> Result<Self> {
        let codec = match compression {
            Compression::None => Codec::None,
            Compression::Lz4 => Codec::Lz4,
            Compression::Zstd => Codec::Zstd,
        };
        let writer = hvt::Writer::new(out, codec).cannot("write the trace")?;
        Ok(Self { writer, sources: Vec::new(), tracks: Vec::new(), room: None })
    }

    /// For an output that never waits, but says when it has had enough.
    pub fn with_room(self, room: Arc<dyn Room>) -> Self {
        Self { room: Some(room), ..self }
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
            Item::Chunk { track, time, bytes } => writer.chunk(tracks[track.0], time, bytes),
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
        self.writer.finish()?.flush()
    }

    fn room(&self) -> Option<Arc<dyn Room>> {
        self.room.clone()
    }
}

/// The reverse of a [`FileSink`]: gives `sink` the recording that `reader` brings.
pub fn relay(reader: impl io::Read, mut sink: Box<dyn Sink>) -> io::Result<()> {
    hvt::relay(reader, |call| {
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

/// A file that is emptied only by the first write, so that a recording which fails to start
/// neither destroys an older one nor leaves an empty file.
pub struct OutputFile {
    file: File,
    path: PathBuf,
    is_new: bool,
    is_written: bool,
}

impl OutputFile {
    /// Opens `path`. A new file is private, as the pools that it comes from are.
    pub fn open(path: &Path) -> Result<Self> {
        let is_new = path.symlink_metadata().is_err();
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
        let file = file.cannot(format_args!("create {}", path.display()))?;
        Ok(Self { file, path: path.into(), is_new, is_written: false })
    }

    fn write_through(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.is_written, true)
            && !self.is_new
            && self.file.metadata()?.is_file()
        {
            self.file.set_len(0)?;
        }
        self.file.write_vectored(pieces)
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.write_through(pieces).map_err(|error| {
            let path = self.path.display();
            io::Error::new(error.kind(), format!("{path}: {error}; what it holds can be read"))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if self.is_new && !self.is_written {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
