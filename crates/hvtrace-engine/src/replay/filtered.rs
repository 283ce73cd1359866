//! The replay on which each activity says whether a filter took its event.
//!
//! Activities are merged by their own times, as on the fast paths, because a reader may date one
//! before its event. Entries that are to be counted by VM travel between them.

use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, Batch, Entry, Interpreter, Mark, Origin, Selector, Tally, Ticks, Totals,
    Trace, TrackReader,
};

use crate::merge::{Buffer, Job, Merge, items_per_buffer};
use crate::ownership::{Ownership, VmFields};
use crate::{Machine, Observer};

/// The most entries that wait for their track's next activity, to learn its time.
const MOST_HELD: usize = 4096;

/// Returns the trace's counts. Those of the selected entries go to `selected`, if it is given.
pub(super) fn replay(
    trace: &Trace,
    selector: &Selector,
    machine: &mut Machine,
    mut selected: Option<&mut Totals>,
    observer: &mut impl Observer,
) -> Totals {
    let mut merge = Merge::new(trace, Filtering::each_track(trace, selector, selected.is_some()));
    let mut ownerships = vec![Ownership::default(); trace.tracks().len()];
    while let Some(track) = merge.earliest() {
        let head = merge.head(track);
        let ownership = &mut ownerships[track];
        match (&head.buffer.steps[head.next], &mut selected) {
            ((time, Step::Activity { activity, is_selected }), selected) => {
                machine.select(*is_selected);
                machine.apply(&head.origin, *time, activity, observer);
                if selected.is_some() {
                    ownership.note(machine, &selector.vms, head.origin.lane, activity);
                }
            }
            ((_, Step::Event { time, vm, is_selected }), Some(selected)) => {
                let is_in_vm =
                    std::mem::take(ownership).is_in(machine, &selector.vms, &head.origin, || *vm);
                if is_in_vm && *is_selected {
                    selected.tracks[track].count(*time);
                }
            }
            ((_, Step::Mark { time, mark }), Some(selected)) => {
                selected.tracks[track].count_entry(&Entry::Mark(*time, *mark));
            }
            (_, None) => unreachable!("entries are passed on only to be counted"),
        }
        merge.advance(track);
    }
    merge.totals()
}

/// An entry's activities come first, and then the entry itself.
enum Step {
    /// `is_selected` says whether the filters on events take its event.
    Activity { activity: Activity, is_selected: bool },
    /// `vm` is the VM that its fields name. `is_selected` is by all filters but that on VMs.
    Event { time: Ticks, vm: Option<u32>, is_selected: bool },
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
    /// `None` if entries are not to be counted.
    vm_fields: Option<VmFields>,
    /// Whether the filters took the last event that meant something. A mark's activities inherit it.
    is_selected: bool,
    activities: Activities,
    /// Entries since the last activity. None may be merged later than the next activity, or that
    /// would reach the machine late.
    held: Vec<(Ticks, Step)>,
}

impl Filtering {
    fn each_track(trace: &Trace, selector: &Selector, counts: bool) -> impl Iterator<Item = Self> {
        let shared = Arc::new(trace.clone());
        let origins = trace.origins().into_iter();
        origins.zip(trace.track_interpreters()).map(move |(origin, interpreter)| Self {
            reader: trace.tracks()[origin.track].reader(),
            interpreter,
            trace: Arc::clone(&shared),
            origin,
            selector: selector.clone(),
            items_per_buffer: items_per_buffer(trace),
            vm_fields: counts.then(VmFields::default),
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
        let Some(vm_fields) = &mut self.vm_fields else { return };
        let is_selected = self.selector.accepts(&self.trace, &self.origin, entry);
        let step = match *entry {
            Entry::Event(event) => {
                let vm = vm_fields.read(self.trace.sources(), self.origin.source, &event);
                Step::Event { time: event.time, vm, is_selected }
            }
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
