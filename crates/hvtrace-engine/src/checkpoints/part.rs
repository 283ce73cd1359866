//! The part of a trace between two checkpoints, as a trace of its own.
//!
//! A track can be entered and left only between batches. So its cursor gives some entries from
//! outside the part, and its interpreter drops what those mean.

use std::ops::Range;
use std::sync::Arc;

use hvtrace_model::{
    Activities, Batch, Cursor, Entry, Event, Interpreter, Tally, Totals, Trace, Track,
};

use super::crossing::CrossingFacts;
use super::stored::{End, Start, TrackEnd};
use crate::machine::Machine;
use crate::merge::ActivityBookmark;
use crate::observer::Observer;

const SAME_TRACE: &str = "a store holds only the checkpoints of its own trace and build";

pub(crate) struct Part {
    pub trace: Trace,
    /// The machine before the part's first activity.
    pub machine: Machine,
    pub ending: Ending,
}

/// The facts that cross the end of a part; `None` if that is the end of the trace.
pub(crate) struct Ending(pub(super) Option<Vec<CrossingFacts>>);

impl Ending {
    /// Tells what is still open after the part's last activity. `all` are the whole trace's counts.
    pub fn tell(&self, machine: &mut Machine, all: &Totals, out: &mut impl Observer) {
        match &self.0 {
            Some(facts) => facts.iter().for_each(|facts| facts.tell(out)),
            None => machine.finish(all.last().unwrap_or(0), out),
        }
    }

    pub fn is_end_of_trace(&self) -> bool {
        self.0.is_none()
    }
}

/// What a part has of one track.
struct Extent {
    /// `None` for the start of the track.
    bookmark: Option<Arc<ActivityBookmark>>,
    /// Counted from the start of the track.
    activities: Range<u64>,
    end_batch: u64,
}

impl Part {
    pub fn whole(trace: &Trace) -> Self {
        Self { trace: trace.clone(), machine: Machine::new(trace), ending: Ending(None) }
    }

    /// Without a `start` or an `end`, it has that of `trace`.
    pub(super) fn new(
        trace: &Trace,
        start: Option<Start>,
        end: Option<End>,
        ending: Ending,
    ) -> Self {
        let mut extents = Vec::new();
        for track in 0..trace.tracks().len() {
            let from = start.as_ref().map(|start| &start.tracks[track]);
            let whole = TrackEnd { activities: u64::MAX, batches: u64::MAX };
            let until = end.as_ref().map_or(whole, |end| end.tracks[track]);
            extents.push(Extent {
                bookmark: from.map(|from| Arc::clone(&from.bookmark)),
                activities: from.map_or(0, |from| from.activities)..until.activities,
                end_batch: until.batches,
            });
        }
        let extents = Arc::new(extents);
        let for_cursors = Arc::clone(&extents);
        let mut part = trace.through(move |index, track| for_cursors[index].cursor(track));
        part.adapt_interpreters(move |index, fresh| Box::new(extents[index].interpreter(fresh)));
        Self {
            trace: part,
            machine: start.map_or_else(|| Machine::new(trace), |start| start.machine),
            ending,
        }
    }
}

impl Extent {
    fn cursor(&self, track: &Track) -> PartCursor {
        match self.bookmark.as_ref().map(|bookmark| &bookmark.reader) {
            Some(bookmark) => PartCursor {
                cursor: track.cursor_at(bookmark).expect(SAME_TRACE),
                first_tally: Some(bookmark.tally),
                batches_left: self.end_batch - bookmark.batches,
            },
            None => PartCursor {
                cursor: track.cursor(),
                first_tally: None,
                batches_left: self.end_batch,
            },
        }
    }

    fn interpreter(&self, mut own: Box<dyn Interpreter>) -> PartInterpreter {
        let mut position = 0;
        if let Some(bookmark) = &self.bookmark {
            own.restore(&bookmark.interpreter).expect(SAME_TRACE);
            position = bookmark.activities;
        }
        PartInterpreter { own, position, kept: self.activities.clone() }
    }
}

struct PartCursor {
    cursor: Box<dyn Cursor>,
    /// The counts before the part, until the first batch has been given them.
    first_tally: Option<Tally>,
    /// It is never 0 while the cursor is read, since a buffer holds at least one batch.
    batches_left: u64,
}

impl Cursor for PartCursor {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        if let Some(tally) = self.first_tally.take() {
            batch.restart(tally);
        }
        self.batches_left -= 1;
        self.cursor.next_batch(batch) && self.batches_left > 0
    }
}

struct PartInterpreter {
    own: Box<dyn Interpreter>,
    /// How many activities the track has had.
    position: u64,
    kept: Range<u64>,
}

impl PartInterpreter {
    /// Keeps the part's own activities of those that `interpret` appends.
    fn clip(
        &mut self,
        out: &mut Activities,
        interpret: impl FnOnce(&mut dyn Interpreter, &mut Activities),
    ) {
        let first = out.len();
        interpret(self.own.as_mut(), out);
        let added = (out.len() - first) as u64;
        let index_of = |place: u64| first + place.saturating_sub(self.position).min(added) as usize;
        out.truncate(index_of(self.kept.end));
        out.drain(first..index_of(self.kept.start));
        self.position += added;
    }
}

impl Interpreter for PartInterpreter {
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        self.clip(out, |own, out| own.interpret(event, out));
    }

    fn interpret_entry(&mut self, entry: &Entry<'_>, out: &mut Activities) {
        self.clip(out, |own, out| own.interpret_entry(entry, out));
    }

    fn interpret_batch(&mut self, batch: &Batch, out: &mut Activities) {
        self.clip(out, |own, out| own.interpret_batch(batch, out));
    }
}
