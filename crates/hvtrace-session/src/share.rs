//! Part of a file's events, for one of several workers that read it side by side, as Spark's do.

use std::ops::Range;

use hvtrace_formats::hvt;
use hvtrace_model::{Batch, Cursor, Selector, Ticks};

use crate::session::Session;
use crate::timeline;

/// The events that one worker reads.
#[derive(Clone, Debug)]
pub struct Share {
    /// A range of the file. A file that cannot be split belongs to the share that starts at 0.
    pub bytes: Range<u64>,
    /// A range of the trace's clock.
    pub ticks: Range<Ticks>,
}

impl Share {
    /// Narrows `selector` to this share, and returns a session that reads as little else as it can.
    pub fn of(&self, whole: &Session, selector: &mut Selector) -> hvtrace_formats::Result<Session> {
        let times = selector.window.clip(self.ticks.clone());
        selector.window.from = Some(times.start);
        selector.window.until = Some(times.end);

        // Which VM an event belongs to follows from all events before it, on every CPU. Whether it
        // is a copy follows from the other tracks of its CPU.
        let events_stand_alone = selector.vms.is_all() && !timeline::may_repeat(&whole.trace);
        let is_hvt = whole.trace.format == hvt::FORMAT.name;
        // A guest's times may follow from all of its host's events.
        let has_guests = whole.trace.sources().iter().any(|source| source.system.host.is_some());
        let splittable =
            whole.only_file.as_ref().filter(|_| events_stand_alone && is_hvt && !has_guests);

        let mut trace = whole.trace.clone();
        if let Some(file) = splittable {
            let part = hvt::Part { bytes: self.bytes.clone(), times: times.start..=times.end };
            trace = hvt::Reader::new(file)?.part(part);
            trace.clock = whole.trace.clock.clone();
            trace.diagnostics = whole.trace.diagnostics.clone();
        }

        let has_events = splittable.is_some() || self.bytes.start == 0;
        let is_read: Vec<bool> = (trace.origins().iter())
            .map(|origin| has_events && (!events_stand_alone || selector.cpus.contains(origin.cpu)))
            .collect();
        let trace =
            trace.through(move |index, track| Skippable(is_read[index].then(|| track.cursor())));
        Ok(Session { trace, alignments: whole.alignments.clone(), only_file: None, copy: None })
    }
}

/// A track's cursor, or none for a track that is left unread.
struct Skippable(Option<Box<dyn Cursor>>);

impl Cursor for Skippable {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        self.0.as_mut().is_some_and(|cursor| cursor.next_batch(batch))
    }
}
