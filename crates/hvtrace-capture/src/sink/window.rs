//! The recent part of a recording, in memory.
//!
//! Each system has a queue of its own, so that a guest's flood cannot push the host's events out.
//! While the guests together hold more than half of a full window, the largest of them gives way.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use hvtrace_model::{Mark, Source, SystemId, TaskInfo};

use super::item::{Item, OwnedItem, Sink, SourceId, TrackId};

const HOST: SystemId = SystemId(0);

/// A chunk, a loss or a mark, and when it came.
#[derive(Clone)]
struct Entry {
    arrived: Instant,
    item: OwnedItem,
}

impl Entry {
    fn memory(&self) -> usize {
        match &self.item {
            OwnedItem::Chunk { bytes, .. } => size_of::<Self>() + bytes.len(),
            _ => size_of::<Self>(),
        }
    }
}

/// The entries of one system, oldest first.
#[derive(Clone, Default)]
struct Queue {
    /// Dropped marks that are still true, because each holds until the next of its kind. They are
    /// filed by track and kind.
    standing_marks: BTreeMap<(usize, u32), Item<'static>>,
    entries: VecDeque<Entry>,
    memory: usize,
    /// The arrival of the newest entry that had to go for lack of room.
    last_overflow: Option<Instant>,
    /// It no longer begins where the recording did.
    has_dropped: bool,
}

impl Queue {
    fn push(&mut self, entry: Entry) {
        self.memory += entry.memory();
        self.entries.push_back(entry);
    }

    /// Returns when the dropped entry had come.
    fn drop_oldest(&mut self) -> Option<Instant> {
        let oldest = self.entries.pop_front()?;
        self.memory -= oldest.memory();
        self.has_dropped = true;
        if let OwnedItem::Plain(item @ Item::Mark { track, mark, .. }) = oldest.item {
            let (kind, _) = mark.encode();
            match mark {
                Mark::Masked(false) => _ = self.standing_marks.remove(&(track.0, kind)),
                Mark::Masked(true) | Mark::Writer(_) => {
                    self.standing_marks.insert((track.0, kind), item);
                }
                _ => {}
            }
        }
        Some(oldest.arrived)
    }

    fn has_overflowed_since(&self, moment: Instant) -> bool {
        self.last_overflow.is_some_and(|arrived| arrived >= moment)
    }
}

/// Pieces of a recording that can be written as a whole one. A clone shares the chunks.
#[derive(Clone, Default)]
pub struct WindowContents {
    sources: Vec<Arc<Source>>,
    /// The item that began each track, and the system of its source.
    tracks: Vec<(OwnedItem, SystemId)>,
    queues: BTreeMap<SystemId, Queue>,
}

impl WindowContents {
    /// Drops what came before `moment`.
    pub fn forget_before(&mut self, moment: Instant) {
        for queue in self.queues.values_mut() {
            while queue.entries.front().is_some_and(|oldest| oldest.arrived < moment) {
                queue.drop_oldest();
            }
        }
    }

    /// Whether something of the host's that came at `moment` or later was dropped for lack of room.
    pub fn has_overflowed_since(&self, moment: Instant) -> bool {
        self.queues.get(&HOST).is_some_and(|queue| queue.has_overflowed_since(moment))
    }

    /// The same for the guests.
    pub fn has_guest_overflowed_since(&self, moment: Instant) -> bool {
        self.guests().any(|(_, queue)| queue.has_overflowed_since(moment))
    }

    /// Writes it to `out` as a whole recording.
    pub fn write(&self, mut out: Box<dyn Sink>) -> io::Result<()> {
        for (index, source) in self.sources.iter().enumerate() {
            out.put(Item::Source(SourceId(index), source))?;
        }
        for (track, _) in &self.tracks {
            out.put(track.borrow())?;
        }
        self.write_entries(out)
    }

    /// The same, for a sink that has the sources and tracks already.
    pub(super) fn write_entries(&self, mut out: Box<dyn Sink>) -> io::Result<()> {
        for (id, source) in self.sources_without_stale_states() {
            out.put(Item::Source(id, &source))?;
        }
        for queue in self.queues.values() {
            for &mark in queue.standing_marks.values() {
                out.put(mark)?;
            }
            for entry in &queue.entries {
                out.put(entry.item.borrow())?;
            }
        }
        out.finish()
    }

    /// The sources that have to forget the states of the recording's start, as the window begins
    /// later. A task that is said to hold a CPU stays so: its recorder withdraws that when it ends.
    fn sources_without_stale_states(&self) -> Vec<(SourceId, Source)> {
        let is_stale = |task: &TaskInfo| task.initial_state.is_some() && task.initial_cpu.is_none();
        let mut changed = Vec::new();
        for (index, source) in self.sources.iter().enumerate() {
            let queue = self.queues.get(&source.system.id);
            if queue.is_some_and(|queue| queue.has_dropped) && source.tasks.iter().any(is_stale) {
                let mut source = Source::clone(source);
                for task in source.tasks.iter_mut().filter(|task| is_stale(task)) {
                    task.initial_state = None;
                }
                changed.push((SourceId(index), source));
            }
        }
        changed
    }

    fn guests(&self) -> impl Iterator<Item = (&SystemId, &Queue)> {
        self.queues.iter().filter(|(system, _)| **system != HOST)
    }

    fn set_source(&mut self, id: SourceId, source: &Source) {
        let source = Arc::new(source.clone());
        match self.sources.get_mut(id.0) {
            Some(known) => *known = source,
            None => self.sources.push(source),
        }
    }

    fn push(&mut self, track: TrackId, item: Item<'_>, limit: usize) {
        let (_, system) = self.tracks[track.0];
        let entry = Entry { arrived: Instant::now(), item: item.into() };
        self.queues.entry(system).or_default().push(entry);
        while let Some(queue) = self.next_to_give_way(limit) {
            queue.last_overflow = queue.drop_oldest();
        }
    }

    /// The queue that has to shrink, if the window is over `limit`. The host's last entry stays.
    fn next_to_give_way(&mut self, limit: usize) -> Option<&mut Queue> {
        let of_host = self.queues.get(&HOST).map_or(0, |queue| queue.memory);
        let of_guests: usize = self.guests().map(|(_, queue)| queue.memory).sum();
        if of_host + of_guests <= limit {
            return None;
        }
        if of_guests > limit / 2 {
            let (&largest, _) = self.guests().max_by_key(|(_, queue)| queue.memory)?;
            return self.queues.get_mut(&largest);
        }
        self.queues.get_mut(&HOST).filter(|queue| queue.entries.len() > 1)
    }
}

/// A sink that holds the newest chunks. Its clones are handles, through which others trim and copy it.
#[derive(Clone)]
pub struct Window {
    contents: Arc<Mutex<WindowContents>>,
    limit: usize,
}

impl Window {
    /// Holds `limit` bytes at most, or one chunk if that is more.
    pub fn new(limit: usize) -> Self {
        Self { contents: Arc::default(), limit }
    }

    /// What it holds. The recording waits while this is kept, so clone it in order to write it.
    pub fn contents(&self) -> MutexGuard<'_, WindowContents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sink for Window {
    fn put(&mut self, item: Item<'_>) -> io::Result<()> {
        let mut contents = self.contents();
        match item {
            Item::Source(id, source) => contents.set_source(id, source),
            Item::Track { source, .. } => {
                let system = contents.sources[source.0].system.id;
                contents.tracks.push((item.into(), system));
            }
            // These serve only a reader that follows the recording live.
            Item::Mark { mark: Mark::Complete, .. } | Item::End(_) => {}
            Item::Mark { track, .. } | Item::Chunk { track, .. } | Item::Loss { track, .. } => {
                contents.push(track, item, self.limit);
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use hvtrace_model::{Place, RunState, TaskKey};

    use super::*;

    #[test]
    fn a_window_that_has_moved_on_keeps_only_the_first_states_that_still_hold() {
        let task = |tid, state, initial_cpu| TaskInfo {
            initial_state: Some(state),
            initial_cpu,
            ..TaskInfo::new(TaskKey::thread(tid))
        };
        let tasks = vec![task(1, RunState::Offline, None), task(2, RunState::Running, Some(3))];
        let mut window = Window::new(1500);
        let source = SourceId(0);
        let track = TrackId(0);
        window.put(Item::Source(source, &Source { tasks, ..Source::default() })).unwrap();
        window.put(Item::Track { track, source, place: Place::Cpu(0), encoding: "" }).unwrap();
        let chunk = Item::Chunk { track, time: 0, bytes: &[0; 1000] };
        window.put(chunk).unwrap();
        assert_eq!(window.contents().sources_without_stale_states(), []);

        window.put(chunk).unwrap();
        let saved = Window::new(usize::MAX);
        window.contents().write(Box::new(saved.clone())).unwrap();
        let contents = saved.contents();
        let states = contents.sources[0].tasks.iter().map(|task| task.initial_state);
        assert_eq!(Vec::from_iter(states), [None, Some(RunState::Running)]);
    }

    #[test]
    fn a_guests_flood_pushes_out_only_its_own_chunks() {
        let mut window = Window::new(100_000);
        let start = Instant::now();
        for number in 0..3 {
            let mut source = Source::default();
            source.system.id = SystemId(number as u16);
            window.put(Item::Source(SourceId(number), &source)).unwrap();
            let track = TrackId(number);
            let source = SourceId(number);
            window.put(Item::Track { track, source, place: Place::Cpu(0), encoding: "" }).unwrap();
        }
        for (track, chunks) in [(0, 40), (1, 10), (2, 1000)] {
            for _ in 0..chunks {
                window
                    .put(Item::Chunk { track: TrackId(track), time: 0, bytes: &[0; 1000] })
                    .unwrap();
            }
        }
        let contents = window.contents();
        let kept: Vec<_> = contents.queues.values().map(|queue| queue.entries.len()).collect();
        assert_eq!(kept[..2], [40, 10]);
        assert!(contents.queues.values().map(|queue| queue.memory).sum::<usize>() <= 100_000);
        assert!(!contents.has_overflowed_since(start));
        assert!(contents.has_guest_overflowed_since(start));
    }
}
