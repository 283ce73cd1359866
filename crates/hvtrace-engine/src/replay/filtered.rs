//! The replay on which each activity says whether a filter took its event.
//!
//! Activities are merged by their own times, as on the fast paths, because a reader may date one
//! before its event. Entries that the caller wants travel between them.

use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, Batch, Entry, Event, Interpreter, Mark, Origin, Selector, Tally, Ticks,
    Totals, Trace, TrackReader,
};

use crate::merge::{Buffer, Job, Merge, items_per_buffer};
use crate::ownership::{Ownership, VmFields};
use crate::{Machine, Observer};

/// The most entries that wait for their track's next activity, to learn its time.
const MOST_HELD: usize = 4096;

/// How much of each selected entry the caller needs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Nothing,
    /// Enough to count it: an event comes without its payload.
    Times,
    Everything,
}

/// Gives `each` the selected entries, if any are `wanted`, and returns the trace's counts.
pub(super) fn replay<O: Observer>(
    trace: &Trace,
    selector: &Selector,
    machine: &mut Machine,
    observer: &mut O,
    wanted: Wanted,
    mut each: impl FnMut(&mut O, &Origin, &Entry<'_>),
) -> Totals {
    let mut merge = Merge::new(trace, Filtering::each_track(trace, selector, wanted));
    let mut ownerships = vec![Ownership::default(); trace.tracks().len()];
    while let Some(track) = merge.earliest() {
        let head = merge.head(track);
        let ownership = &mut ownerships[track];
        match &head.buffer.steps[head.next] {
            (time, Step::Activity { activity, is_selected }) => {
                machine.select(*is_selected);
                machine.apply(&head.origin, *time, activity, observer);
                if wanted != Wanted::Nothing && !selector.vms.is_all() {
                    ownership.note(machine, &selector.vms, head.origin.lane, activity);
                }
            }
            (_, Step::Event { time, seq, id, payload, vm }) => {
                let ownership = std::mem::take(ownership);
                let vms = &selector.vms;
                if vms.is_all() || ownership.is_in(machine, vms, &head.origin, || *vm) {
                    let event = Event { time: *time, seq: *seq, id: *id, payload };
                    each(observer, &head.origin, &Entry::Event(event));
                }
            }
            (_, Step::OtherEvent) => *ownership = Ownership::default(),
            (_, Step::Mark { time, mark }) => {
                each(observer, &head.origin, &Entry::Mark(*time, *mark));
            }
        }
        merge.advance(track);
    }
    merge.totals()
}

/// An entry's activities come first, and then the entry itself.
enum Step {
    /// `is_selected` says whether the filters on events take its event.
    Activity { activity: Activity, is_selected: bool },
    /// An event that all filters but that on VMs take. `vm` is the VM that its fields name.
    Event { time: Ticks, seq: u64, id: u32, payload: Box<[u8]>, vm: Option<u32> },
    /// An event that they leave out.
    OtherEvent,
    /// A mark that the filters take.
    Mark { time: Ticks, mark: Mark },
}

#[derive(Default)]
struct Steps {
    steps: Vec<(Ticks, Step)>,
    tally: Tally,
}

impl Buffer for Steps {
    fn len(&self) -> usize {
        self.steps.len()
    }

    fn time(&self, index: usize) -> Option<Ticks> {
        self.steps.get(index).map(|&(time, _)| time)
    }

    fn tally(&self) -> Tally {
        self.tally
    }
}

/// Reads one track as [`Step`]s.
struct Filtering {
    reader: TrackReader,
    interpreter: Box<dyn Interpreter>,
    trace: Arc<Trace>,
    origin: Origin,
    selector: Selector,
    items_per_buffer: usize,
    wanted: Wanted,
    vm_fields: VmFields,
    /// Whether the filters took the last event that meant something. A mark's activities inherit it.
    is_selected: bool,
    activities: Activities,
    /// Entries since the last activity. None may be merged later than the next activity, or that
    /// would reach the machine late.
    held: Vec<(Ticks, Step)>,
}

impl Filtering {
    fn each_track(
        trace: &Trace,
        selector: &Selector,
        wanted: Wanted,
    ) -> impl Iterator<Item = Self> {
        let shared = Arc::new(trace.clone());
        let origins = trace.origins().into_iter();
        origins.zip(trace.track_interpreters()).map(move |(origin, interpreter)| Self {
            reader: trace.tracks()[origin.track].reader(),
            interpreter,
            trace: Arc::clone(&shared),
            origin,
            selector: selector.clone(),
            items_per_buffer: items_per_buffer(trace),
            wanted,
            vm_fields: VmFields::default(),
            is_selected: true,
            activities: Activities::new(),
            held: Vec::new(),
        })
    }

    fn push_activities(&mut self, entry: &Entry<'_>, out: &mut Vec<(Ticks, Step)>) {
        self.interpreter.interpret_entry(entry, &mut self.activities);
        let Some(&(first_time, _)) = self.activities.first() else { return };
        if let Entry::Event(event) = entry {
            let events = &mut self.selector.events;
            self.is_selected = events.accepts(self.trace.sources(), self.origin.source, event);
        }
        out.extend(self.held.drain(..).map(|(time, step)| (time.min(first_time), step)));
        for (time, activity) in self.activities.drain(..) {
            out.push((time, Step::Activity { activity, is_selected: self.is_selected }));
        }
    }

    fn hold(&mut self, entry: &Entry<'_>) {
        if self.wanted == Wanted::Nothing {
            return;
        }
        let is_selected = self.selector.accepts(&self.trace, &self.origin, entry);
        let step = match *entry {
            Entry::Event(event) if is_selected => {
                let vm = self.vm_fields.read(self.trace.sources(), self.origin.source, &event);
                let payload = if self.wanted == Wanted::Everything { event.payload } else { &[] };
                let Event { time, seq, id, .. } = event;
                Step::Event { time, seq, id, payload: payload.into(), vm }
            }
            Entry::Event(_) => Step::OtherEvent,
            Entry::Mark(time, mark) if is_selected => Step::Mark { time, mark },
            Entry::Mark(..) => return,
        };
        self.held.push((entry.time(), step));
    }
}

impl Job for Filtering {
    type Buffer = Steps;

    fn fill(&mut self, buffer: &mut Steps, scratch: &mut Batch) {
        buffer.steps.clear();
        let mut has_more = true;
        while has_more && buffer.steps.len() < self.items_per_buffer {
            has_more = self.reader.read(scratch);
            for entry in scratch.iter() {
                self.push_activities(&entry, &mut buffer.steps);
                self.hold(&entry);
            }
            if !has_more || self.held.len() > MOST_HELD {
                buffer.steps.append(&mut self.held);
            }
        }
        buffer.tally = self.reader.tally();
    }
}
