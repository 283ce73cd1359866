//! Runs a whole trace through a machine.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};

use hvtrace_model::{
    Activities, Batch, Entry, EventSelector, Interpreter, Origin, Selector, Ticks, Totals, Trace,
    Track, TrackReader,
};

use crate::{Machine, Observer};
use hvtrace_engine::Unordered;

/// Tells `observer` every fact of `trace`, and returns the finished machine.
///
/// The machine sees every event whatever the selector says. `--event` and `--where` only mark the
/// facts that they select; the other filters are the observer's to apply.
pub fn replay(
    trace: &Trace,
    selector: &Selector,
    observer: &mut impl Observer,
) -> (Machine, Totals) {
    let mut machine = Machine::new(trace);
    let totals = if selector.events.is_all() && !observer.needs_time_order() {
        trace.activities_in_runs(&mut Unordered(&mut machine, observer))
    } else if selector.events.is_all() {
        trace.activities(|origin, time, activity| machine.apply(origin, time, activity, observer))
    } else {
        replay_events(trace, selector, &mut machine, observer)
    };
    machine.finish(totals.last().unwrap_or(0), observer);
    (machine, totals)
}

/// The slower path, on which each activity says whether the filter took its event. Activities are
/// merged by their own times, as on the other paths: one may be dated before its event.
fn replay_events(
    trace: &Trace,
    selector: &Selector,
    machine: &mut Machine,
    observer: &mut impl Observer,
) -> Totals {
    let tracks = trace.tracks().iter().zip(trace.track_interpreters()).zip(trace.origins());
    let head = |((track, interpreter), origin): ((&Track, _), _)| {
        let (batch, meant) = Default::default();
        Head { origin, reader: track.reader(), interpreter, batch, next: 0, meant, selected: true }
    };
    let (mut heads, mut events): (Vec<_>, _) =
        (tracks.map(head).collect(), selector.events.clone());
    let start =
        |head: &mut Head| Some(Reverse((head.time(trace, &mut events)?, head.origin.track)));
    let mut queue: BinaryHeap<_> = heads.iter_mut().filter_map(start).collect();
    while let Some(mut first) = queue.peek_mut() {
        let head = &mut heads[first.0.1];
        if let Some((time, activity)) = head.meant.pop() {
            machine.select(head.selected);
            machine.apply(&head.origin, time, &activity, observer);
        }
        match head.time(trace, &mut events) {
            Some(time) => first.0.0 = time,
            None => _ = PeekMut::pop(first),
        }
    }
    Totals { tracks: heads.iter().map(|head| head.reader.tally()).collect() }
}

/// A place in one track.
struct Head {
    origin: Origin,
    reader: TrackReader,
    interpreter: Box<dyn Interpreter>,
    batch: Batch,
    next: usize,
    /// What is left of one entry's activities, last first.
    meant: Activities,
    selected: bool,
}

impl Head {
    /// Reads on until there is an activity, and gives its time.
    fn time(&mut self, trace: &Trace, events: &mut EventSelector) -> Option<Ticks> {
        while self.meant.is_empty() {
            if self.next == self.batch.len() {
                self.next = 0;
                self.reader.read(&mut self.batch);
            }
            let entry = self.batch.get(self.next)?;
            self.next += 1;
            self.interpreter.interpret_entry(&entry, &mut self.meant);
            self.meant.reverse();
            if let (Entry::Event(event), false) = (&entry, self.meant.is_empty()) {
                self.selected = events.accepts(trace.sources(), self.origin.source, event);
            }
        }
        self.meant.last().map(|&(time, _)| time)
    }
}
