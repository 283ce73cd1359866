//! Stores part of a trace as `.hvt`.

use std::io::{self, Write};

use hvtrace_engine::{InTimeOrder, cut_out};
use hvtrace_model::{
    Activities, Activity, Batch, CpuSet, Entry, Mark, Origin, Source, Ticks, Trace, Window,
};

use super::opening;
use super::parts::Standing;
use super::write_trace::Copier;
use super::{Codec, TrackId, Writer};

/// Writes the tracks of `cpus`, with their marks in `window` and the events there that `accepts`
/// takes. That is shown entries in time order: all of them, unless the trace has checkpoints.
///
/// The sources gain what the other events said of the tasks and devices. Where events that say who
/// runs are left out, the track is marked as masked, so that an analysis calls that time unknown.
pub fn write_excerpt<W: Write>(
    trace: &Trace,
    out: W,
    codec: Codec,
    (window, cpus): (Window, &CpuSet),
    mut accepts: impl FnMut(&Origin, &Entry<'_>) -> bool,
) -> io::Result<W> {
    let (mut copier, ids) = Copier::new(trace, out, codec, cpus)?;
    let mut tracks: Vec<_> = ids.into_iter().map(|id| id.map(TrackExcerpt::new)).collect();
    let from = window.from.unwrap_or(0);
    let cutting = cut_out(trace, window.into());
    let mut sources = trace.sources().to_vec();
    let mut interpreters = cutting.trace.track_interpreters();
    let mut activities = Activities::new();
    let mut has_begun = false;
    let mut has_every_state = true;

    let mut entries = cutting.trace.entries();
    while let Some((origin, entry)) = entries.next() {
        let is_kept = accepts(origin, &entry) || matches!(entry, Entry::Mark(..));
        has_begun |= entry.time() >= from;
        let mut says_who_runs = false;
        let mut wakes = false;
        interpreters[origin.track].interpret_entry(&entry, &mut activities);
        for (_, activity) in activities.drain(..) {
            match activity {
                Activity::Running(_) | Activity::State { .. } => says_who_runs = true,
                Activity::Wake(_) | Activity::WakeByInterrupt(_) => wakes = true,
                Activity::Device(fact) if !has_begun => {
                    opening::note_device(&mut sources[origin.source].devices, &fact);
                }
                _ => {}
            }
        }
        let track = tracks[origin.track].as_mut();
        if window.contains(entry.time()) {
            has_every_state &= !(says_who_runs || wakes) || (is_kept && track.is_some());
            let Some(track) = track else { continue };
            track.enter(from, &mut copier.writer)?;
            if says_who_runs {
                track.set_masked(!is_kept, entry.time(), &mut copier.writer)?;
            }
            if is_kept {
                copier.writer.entry(track.id, &entry)?;
                copier.flush_if_due()?;
            }
        } else if let (Some(track), Entry::Mark(time, mark)) = (track, entry)
            && let Some(earlier) = track.earlier.as_mut().filter(|_| time < from)
        {
            earlier.apply(mark);
        }
    }
    for track in tracks.iter_mut().flatten() {
        track.enter(from, &mut copier.writer)?;
    }

    let mut sources = opening::with_tasks(sources, &cutting, has_every_state);
    sources.iter_mut().for_each(mark_as_excerpt);
    copier.update_sources(&sources)?;
    copier.finish(trace)
}

fn mark_as_excerpt(source: &mut Source) {
    source.properties.insert("excerpt".into(), "filters have left events out".into());
}

struct TrackExcerpt {
    id: TrackId,
    /// The marks in force before the window, until they are written.
    earlier: Option<Standing>,
    is_masked: bool,
}

impl TrackExcerpt {
    fn new(id: TrackId) -> Self {
        Self { id, earlier: Some(Standing::default()), is_masked: false }
    }

    fn enter(&mut self, from: Ticks, writer: &mut Writer<impl Write>) -> io::Result<()> {
        let Some(earlier) = self.earlier.take() else { return Ok(()) };
        let mut marks = Batch::default();
        Standing::default().catch_up(earlier, from, &mut marks);
        marks.iter().try_for_each(|mark| writer.entry(self.id, &mark))
    }

    fn set_masked(
        &mut self,
        is_masked: bool,
        time: Ticks,
        writer: &mut Writer<impl Write>,
    ) -> io::Result<()> {
        if std::mem::replace(&mut self.is_masked, is_masked) == is_masked {
            return Ok(());
        }
        writer.entry(self.id, &Entry::Mark(time, Mark::Masked(is_masked)))
    }
}
