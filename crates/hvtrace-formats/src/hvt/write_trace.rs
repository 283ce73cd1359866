//! Stores a trace of any format as `.hvt`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};

use hvtrace_model::{Batch, Trace};

use super::metadata::{RECORDING, Recording};
use super::{Codec, PACKED, Writer};

/// Now and then quiet tracks are written too, or a cut file would lack them altogether.
const FLUSH_BYTES_A_TRACK: u64 = 256 << 10;

/// Writes every source, track, event and mark of `trace`, and returns `out`.
pub fn write_trace<W: Write>(trace: &Trace, out: W, codec: Codec) -> io::Result<W> {
    let mut writer = Writer::new(out, codec)?;
    writer.set_metadata(RECORDING, &Recording::of(trace))?;
    let sources = trace.sources().iter().map(|source| writer.add_source(source));
    let sources = sources.collect::<io::Result<Vec<_>>>()?;
    let mut tracks = Vec::new();
    for track in trace.tracks() {
        let id = writer.add_track(sources[track.source], track.place, PACKED.name)?;
        tracks.push((id, track.reader()));
    }
    // The track that is furthest behind goes next, so that a piece of the file is a piece of time.
    let mut behind: BinaryHeap<_> = (0..tracks.len()).map(|index| Reverse((0, index))).collect();
    let mut batch = Batch::default();
    let (flush_bytes, mut flushed) = (FLUSH_BYTES_A_TRACK * tracks.len().max(8) as u64, 0);
    while let Some(Reverse((_, index))) = behind.pop() {
        if writer.bytes_written() - flushed > flush_bytes {
            writer.flush()?;
            flushed = writer.bytes_written();
        }
        let (id, reader) = &mut tracks[index];
        if reader.read(&mut batch) {
            batch.iter().try_for_each(|entry| writer.entry(*id, &entry))?;
            behind.push(Reverse((batch.tally().last, index)));
        }
    }
    // Reading has found the rest of the damage.
    writer.set_metadata(RECORDING, &Recording::of(trace))?;
    writer.finish()
}
