//! Walks a trace in time order, and follows who runs.

use std::collections::HashMap;
use std::sync::Arc;

use hvtrace_engine::{Entries, Follower, InTimeOrder, TaskId};
use hvtrace_model::{Activity, Entry, EventSelector, EventType, Mark, Origin, Trace, TypeCache};

use crate::{Event, Item, Loss, Task};

/// The iterator of [`crate::Parser::items`].
pub struct Items<'a> {
    trace: &'a Trace,
    entries: Entries,
    selector: EventSelector,
    kinds: TypeCache<Arc<EventType>>,
    tasks: Tasks,
}

/// Follows who runs, and keeps what each task is called.
struct Tasks {
    follower: Follower,
    /// Emptied whenever a name may have changed.
    described: HashMap<TaskId, Arc<Task>>,
}

impl<'a> Items<'a> {
    pub(crate) fn new(trace: &'a Trace, selector: EventSelector) -> Self {
        let tasks = Tasks { follower: Follower::new(trace), described: HashMap::new() };
        Self { trace, entries: trace.entries(), selector, kinds: TypeCache::default(), tasks }
    }
}

impl Iterator for Items<'_> {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        let sources = self.trace.sources();
        loop {
            let (origin, entry) = self.entries.next()?;
            let task = self.tasks.follow(origin, &entry);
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
                        task: task.and_then(|task| self.tasks.describe(task)),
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

impl Tasks {
    /// Applies an entry, and says whose it is.
    fn follow(&mut self, origin: &Origin, entry: &Entry<'_>) -> Option<TaskId> {
        let before = self.follower.machine().current(origin.lane);
        self.follower.follow_and(origin, entry, &mut (), |_, activity| {
            if matches!(activity, Activity::Describe(_)) {
                self.described.clear();
            }
        });
        self.follower.machine().current(origin.lane).or(before)
    }

    fn describe(&mut self, id: TaskId) -> Option<Arc<Task>> {
        let machine = self.follower.machine();
        let number = machine.task(id).number()?;
        let task = self.described.entry(id).or_insert_with(|| {
            let group = machine.group(id).map(|group| group.id);
            Arc::new(Task { group, id: number, label: machine.label(id) })
        });
        Some(Arc::clone(task))
    }
}
