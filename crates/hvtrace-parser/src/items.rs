//! Walks a trace in time order, and follows who runs.

use std::collections::HashMap;
use std::sync::Arc;

use hvtrace_analysis::Machine;
use hvtrace_engine::TaskId;
use hvtrace_model::{
    Activities, Activity, Entries, Entry, EventSelector, EventType, Interpreter, Mark, Origin,
    Trace, TypeCache,
};

use crate::{Event, Item, Loss, Task};

/// The iterator of [`crate::Parser::items`].
pub struct Items<'a> {
    trace: &'a Trace,
    entries: Entries,
    selector: EventSelector,
    kinds: TypeCache<Arc<EventType>>,
    follower: Follower,
}

struct Follower {
    machine: Machine,
    interpreters: Vec<Box<dyn Interpreter>>,
    meant: Activities,
    /// Emptied whenever a name may have changed.
    tasks: HashMap<TaskId, Arc<Task>>,
}

impl<'a> Items<'a> {
    pub(crate) fn new(trace: &'a Trace, selector: EventSelector) -> Self {
        let follower = Follower {
            machine: Machine::new(trace),
            interpreters: trace.track_interpreters(),
            meant: Activities::new(),
            tasks: HashMap::new(),
        };
        Self { trace, entries: trace.entries(), selector, kinds: TypeCache::default(), follower }
    }
}

impl Iterator for Items<'_> {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        let sources = self.trace.sources();
        loop {
            let (origin, entry) = self.entries.next()?;
            let task = self.follower.follow(origin, &entry);
            let Origin { source, cpu, .. } = *origin;
            match entry {
                Entry::Mark(time, Mark::Lost(count) | Mark::LostBefore(count)) => {
                    return Some(Item::Loss(Loss { time, cpu, count }));
                }
                Entry::Event(event) if self.selector.accepts(sources, source, &event) => {
                    let kind =
                        self.kinds.get(sources, source, &event, |_, it| Arc::new(it.clone()));
                    return Some(Item::Event(Event {
                        time: event.time,
                        cpu,
                        seq: event.seq,
                        id: event.id,
                        task: task.and_then(|task| self.follower.describe(task)),
                        payload: event.payload.into(),
                        kind: Arc::clone(kind),
                        source,
                        big_endian: sources[source].schema.big_endian,
                    }));
                }
                _ => {}
            }
        }
    }
}

impl Follower {
    /// Applies an entry, and says whose it is.
    fn follow(&mut self, origin: &Origin, entry: &Entry<'_>) -> Option<TaskId> {
        let before = self.machine.current(origin.lane);
        self.interpreters[origin.track].interpret_entry(entry, &mut self.meant);
        for (time, activity) in self.meant.drain(..) {
            self.machine.apply(origin, time, &activity, &mut ());
            if matches!(activity, Activity::Describe(_)) {
                self.tasks.clear();
            }
        }
        self.machine.current(origin.lane).or(before)
    }

    fn describe(&mut self, id: TaskId) -> Option<Arc<Task>> {
        let machine = &self.machine;
        let (group, number) = (machine.group(id).map(|it| it.id), machine.task(id).number()?);
        let new = || Arc::new(Task { group, id: number, label: machine.label(id) });
        Some(Arc::clone(self.tasks.entry(id).or_insert_with(new)))
    }
}
