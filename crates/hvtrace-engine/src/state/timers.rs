//! Follows a timer from when a thread sets it until that thread runs.

use foldhash::HashMap;
use hvtrace_model::SystemId;
use serde::{Deserialize, Serialize};

use crate::ids::TaskId;
use crate::time::Moment;

/// A timer that is cancelled never fires, so such timers must not pile up.
const MOST_TIMERS: usize = 1 << 17;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timers {
    /// Who set each timer, and when it is due on its own clock.
    set: HashMap<(SystemId, u64), (TaskId, u64)>,
    /// By lane, whose timer is firing there, and when it was due.
    firing: HashMap<usize, (TaskId, Moment)>,
    /// The threads that a timer has woken and that have not run since, and when each was due.
    woken: HashMap<TaskId, Moment>,
}

impl Timers {
    pub fn set(&mut self, system: SystemId, timer: u64, thread: TaskId, due_ns: u64) {
        if self.set.len() == MOST_TIMERS {
            self.set.clear();
        }
        self.set.insert((system, timer), (thread, due_ns));
    }

    /// Returns who set it, and when it was due on its own clock.
    pub fn take(&mut self, system: SystemId, timer: u64) -> Option<(TaskId, u64)> {
        self.set.remove(&(system, timer))
    }

    pub fn begin_firing(&mut self, lane: usize, thread: TaskId, due: Moment) {
        self.firing.insert(lane, (thread, due));
    }

    #[inline]
    pub fn end_firing(&mut self, lane: usize) {
        if !self.firing.is_empty() {
            self.firing.remove(&lane);
        }
    }

    /// A timer counts only if its handler wakes the thread that set it.
    #[inline]
    pub fn note_wake(&mut self, lane: usize, thread: TaskId, asleep_since: Moment) {
        if !self.firing.is_empty()
            && let Some(&(owner, due)) = self.firing.get(&lane)
            && owner == thread
        {
            self.woken.insert(thread, due.max(asleep_since));
        }
    }

    /// When the timer that woke this thread was due.
    #[inline]
    pub fn take_due(&mut self, thread: TaskId) -> Option<Moment> {
        if self.woken.is_empty() { None } else { self.woken.remove(&thread) }
    }

    /// Drops the references to tasks whose ids are about to be reused.
    pub fn retire(&mut self, is_gone: impl Fn(TaskId) -> bool) {
        self.set.retain(|_, (thread, _)| !is_gone(*thread));
        self.firing.retain(|_, (thread, _)| !is_gone(*thread));
    }
}
