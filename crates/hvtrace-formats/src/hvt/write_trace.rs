//! Stores a trace of any format as `.hvt`.

use std::io::{self, Write};

use hvtrace_engine::Tournament;
use hvtrace_model::{Batch, CpuSet, Source, Trace};

use super::metadata::{RECORDING, Recording};
use super::{Codec, PACKED, SourceId, TrackId, Writer};

/// Now and then quiet tracks are written too, or a cut file would lack them altogether.
const FLUSH_BYTES_A_TRACK: u64 = 256 << 10;

/// Writes every source, track, event and mark of `trace`, and returns `out`.
pub fn write_trace<W: Write>(trace: &Trace, out: W, codec: Codec) -> io::Result<W> {
    let (mut copier, ids) = Copier::new(trace, out, codec, &CpuSet::default())?;
    let mut readers: Vec<_> = trace.tracks().iter().map(|track| track.reader()).collect();
    // The track that is furthest behind goes next, so that a piece of the file is a piece of time.
    let mut behind = Tournament::new(readers.iter().map(|_| Some(0)));
    let mut batch = Batch::default();
    while let Some(index) = behind.winner() {
        let Some(id) = ids[index].filter(|_| readers[index].read(&mut batch)) else {
            behind.replace(index, None);
            continue;
        };
        batch.iter().try_for_each(|entry| copier.writer.entry(id, &entry))?;
        behind.replace(index, Some(batch.tally().last));
        copier.flush_if_due()?;
    }
    copier.finish(trace)
}

pub(super) struct Copier<W: Write> {
    pub writer: Writer<W>,
    sources: Vec<SourceId>,
    flush_bytes: u64,
    flushed: u64,
}

impl<W: Write> Copier<W> {
    /// Also returns the id of each track of `cpus`.
    pub fn new(
        trace: &Trace,
        out: W,
        codec: Codec,
        cpus: &CpuSet,
    ) -> io::Result<(Self, Vec<Option<TrackId>>)> {
        let mut writer = Writer::new(out, codec)?;
        writer.set_metadata(RECORDING, &Recording::of(trace))?;
        let mut sources = Vec::new();
        for source in trace.sources() {
            sources.push(writer.add_source(source)?);
        }
        let mut ids = Vec::new();
        for (track, origin) in trace.tracks().iter().zip(trace.origins()) {
            let add = || writer.add_track(sources[track.source], track.place, PACKED.name);
            ids.push(cpus.contains(origin.cpu).then(add).transpose()?);
        }
        let flush_bytes = FLUSH_BYTES_A_TRACK * ids.len().max(8) as u64;
        Ok((Self { writer, sources, flush_bytes, flushed: 0 }, ids))
    }

    /// Replaces what was said of the sources at the start.
    pub fn update_sources(&mut self, sources: &[Source]) -> io::Result<()> {
        let mut pairs = self.sources.iter().zip(sources);
        pairs.try_for_each(|(&id, source)| self.writer.update_source(id, source))
    }

    pub fn flush_if_due(&mut self) -> io::Result<()> {
        if self.writer.bytes_written() - self.flushed > self.flush_bytes {
            self.writer.flush()?;
            self.flushed = self.writer.bytes_written();
        }
        Ok(())
    }

    pub fn finish(mut self, trace: &Trace) -> io::Result<W> {
        // Reading has found the rest of the damage.
        self.writer.set_metadata(RECORDING, &Recording::of(trace))?;
        self.writer.finish()
    }
}
