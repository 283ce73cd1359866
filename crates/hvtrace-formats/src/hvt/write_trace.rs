//! Stores a trace of any format as `.hvt`, whole or in part.

use std::io::{self, Write};

use hvtrace_engine::InTimeOrder;
use hvtrace_engine::Tournament;
use hvtrace_model::{
    Activities, Activity, Batch, CpuSet, Entry, Interpreter, Mark, Origin, Ticks, Trace, Window,
};

use super::metadata::{RECORDING, Recording};
use super::parts::Standing;
use super::{Codec, PACKED, TrackId, Writer};

/// Now and then quiet tracks are written too, or a cut file would lack them altogether.
const FLUSH_BYTES_A_TRACK: u64 = 256 << 10;

/// Writes every source, track, event and mark of `trace`, and returns `out`.
pub fn write_trace<W: Write>(trace: &Trace, out: W, codec: Codec) -> io::Result<W> {
    let (mut copier, ids) = Copier::new(trace, out, codec, None)?;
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

/// Writes the tracks of `cpus`, with their marks in `window` and the events there that `accepts`
/// takes. That is shown every entry of the trace, in time order.
///
/// Where events that say who runs are left out, the track is marked as masked, so that an analysis
/// of the excerpt calls that time unknown.
pub fn write_excerpt<W: Write>(
    trace: &Trace,
    out: W,
    codec: Codec,
    (window, cpus): (Window, &CpuSet),
    mut accepts: impl FnMut(&Origin, &Entry<'_>) -> bool,
) -> io::Result<W> {
    let (mut copier, ids) = Copier::new(trace, out, codec, Some(cpus))?;
    let start = |(id, interpreter): (Option<TrackId>, _)| {
        Some(Excerpt { id: id?, interpreter, earlier: Some(Standing::default()), masked: false })
    };
    let mut tracks: Vec<_> = ids.into_iter().zip(trace.track_interpreters()).map(start).collect();
    let (from, mut meant) = (window.from.unwrap_or(0), Activities::new());
    let mut entries = trace.entries();
    while let Some((origin, entry)) = entries.next() {
        let accepted = accepts(origin, &entry);
        let Some(track) = &mut tracks[origin.track] else { continue };
        meant.clear();
        track.interpreter.interpret_entry(&entry, &mut meant);
        if window.contains(entry.time()) {
            track.enter(from, &mut copier.writer)?;
            track.copy(&entry, accepted, &meant, &mut copier.writer)?;
            copier.flush_if_due()?;
        } else if let (Some(earlier), Entry::Mark(time, mark)) = (&mut track.earlier, entry)
            && time < from
        {
            earlier.apply(mark);
        }
    }
    tracks.iter_mut().flatten().try_for_each(|track| track.enter(from, &mut copier.writer))?;
    copier.finish(trace)
}

struct Excerpt {
    id: TrackId,
    interpreter: Box<dyn Interpreter>,
    /// The marks in force before the window, until they are written.
    earlier: Option<Standing>,
    masked: bool,
}

impl Excerpt {
    fn enter(&mut self, from: Ticks, writer: &mut Writer<impl Write>) -> io::Result<()> {
        let Some(earlier) = self.earlier.take() else { return Ok(()) };
        let mut marks = Batch::default();
        Standing::default().catch_up(earlier, from, &mut marks);
        marks.iter().try_for_each(|mark| writer.entry(self.id, &mark))
    }

    fn copy(
        &mut self,
        entry: &Entry<'_>,
        accepted: bool,
        meant: &Activities,
        writer: &mut Writer<impl Write>,
    ) -> io::Result<()> {
        let says_who_runs = |(_, activity): &(Ticks, Activity)| {
            matches!(activity, Activity::Running(_) | Activity::State { .. })
        };
        let kept = accepted || matches!(entry, Entry::Mark(..));
        if self.masked == kept && meant.iter().any(says_who_runs) {
            self.masked = !kept;
            writer.entry(self.id, &Entry::Mark(entry.time(), Mark::Masked(self.masked)))?;
        }
        if kept { writer.entry(self.id, entry) } else { Ok(()) }
    }
}

struct Copier<W: Write> {
    writer: Writer<W>,
    flush_bytes: u64,
    flushed: u64,
}

impl<W: Write> Copier<W> {
    /// Also returns the id of each track that is kept. Only an excerpt has `cpus`.
    fn new(
        trace: &Trace,
        out: W,
        codec: Codec,
        cpus: Option<&CpuSet>,
    ) -> io::Result<(Self, Vec<Option<TrackId>>)> {
        let mut writer = Writer::new(out, codec)?;
        writer.set_metadata(RECORDING, &Recording::of(trace))?;
        let mut sources = Vec::new();
        for mut source in trace.sources().iter().cloned() {
            if cpus.is_some() {
                source.properties.insert("excerpt".into(), "filters have left events out".into());
            }
            sources.push(writer.add_source(&source)?);
        }
        let mut ids = Vec::new();
        for (track, origin) in trace.tracks().iter().zip(trace.origins()) {
            let add = || writer.add_track(sources[track.source], track.place, PACKED.name);
            ids.push(cpus.is_none_or(|cpus| cpus.contains(origin.cpu)).then(add).transpose()?);
        }
        let flush_bytes = FLUSH_BYTES_A_TRACK * ids.len().max(8) as u64;
        Ok((Self { writer, flush_bytes, flushed: 0 }, ids))
    }

    fn flush_if_due(&mut self) -> io::Result<()> {
        if self.writer.bytes_written() - self.flushed > self.flush_bytes {
            self.writer.flush()?;
            self.flushed = self.writer.bytes_written();
        }
        Ok(())
    }

    fn finish(mut self, trace: &Trace) -> io::Result<W> {
        // Reading has found the rest of the damage.
        self.writer.set_metadata(RECORDING, &Recording::of(trace))?;
        self.writer.finish()
    }
}
