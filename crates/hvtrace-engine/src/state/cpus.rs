//! Who holds each lane.

use hvtrace_model::{Lane, RunState, SystemId};
use serde::{Deserialize, Serialize};

use crate::ids::{CodeId, TaskId};
use crate::time::{Duration, Moment};

/// The last task to have left a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    pub task: TaskId,
    pub time: Moment,
    /// When it had arrived.
    pub held_since: Moment,
    /// The state that it left for.
    pub state: RunState,
}

/// A physical CPU, or a process's ring.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cpu {
    lane: Lane,
    holder: Option<TaskId>,
    held_since: Moment,
    stretch_start: Moment,
    /// Kept until the next task has entered its guest.
    departure: Option<Departure>,
    switching_since: Option<Moment>,
    open_gaps: u32,
    /// The thread that writes this ring.
    writer: Option<TaskId>,
    idle_task: Option<TaskId>,
    went_idle: Option<Moment>,
    deep_idle: Option<(CodeId, Moment)>,
    has_logged_switch: bool,
    /// When a record last showed that switches of this CPU are missing.
    last_hole_end: Option<Moment>,
    /// For a guest's CPU: how long its host had withheld it when the holder arrived.
    withheld_at_arrival: Duration,
}

impl Cpu {
    pub fn new(lane: Lane, now: Moment) -> Self {
        Self {
            lane,
            holder: None,
            held_since: now,
            stretch_start: now,
            departure: None,
            switching_since: None,
            open_gaps: 0,
            writer: None,
            idle_task: None,
            went_idle: None,
            deep_idle: None,
            has_logged_switch: false,
            last_hole_end: None,
            withheld_at_arrival: Duration::ZERO,
        }
    }

    #[inline]
    pub fn system(&self) -> SystemId {
        self.lane.system
    }

    /// The number that its own system gives it, if it is a physical CPU.
    #[inline]
    pub fn number(&self) -> Option<u32> {
        self.lane.physical.then_some(self.lane.number)
    }

    #[inline]
    pub fn holder(&self) -> Option<TaskId> {
        self.holder
    }

    #[inline]
    pub fn held_since(&self) -> Moment {
        self.held_since
    }

    #[inline]
    pub fn writer(&self) -> Option<TaskId> {
        self.writer
    }

    #[inline]
    pub fn idle_task(&self) -> Option<TaskId> {
        self.idle_task
    }

    #[inline]
    pub fn stretch_start(&self) -> Moment {
        self.stretch_start
    }

    #[inline]
    pub fn departure(&self) -> Option<Departure> {
        self.departure
    }

    #[inline]
    pub fn switching_since(&self) -> Option<Moment> {
        self.switching_since
    }

    #[inline]
    pub fn is_in_gap(&self) -> bool {
        self.open_gaps > 0
    }

    pub fn has_logged_switch(&self) -> bool {
        self.has_logged_switch
    }

    /// When a task last gave way to the idle task.
    pub fn went_idle(&self) -> Option<Moment> {
        self.went_idle
    }

    /// Whether a task gave way to the idle task at `moment` or later.
    pub fn went_idle_since(&self, moment: Moment) -> bool {
        self.went_idle >= Some(moment)
    }

    /// Whether switches have been found missing after `moment`.
    #[inline]
    pub fn has_hole_after(&self, moment: Moment) -> bool {
        self.last_hole_end > Some(moment)
    }

    #[inline]
    pub fn start_stretch(&mut self, start: Moment) {
        self.stretch_start = start;
    }

    #[inline]
    pub fn occupy(&mut self, task: TaskId, now: Moment, is_idle: bool) {
        self.holder = Some(task);
        self.held_since = now;
        if is_idle {
            self.went_idle = Some(now);
        }
    }

    /// Gives the holder another id, without a switch.
    pub fn rename_holder(&mut self, task: TaskId) {
        self.holder = Some(task);
    }

    /// Frees the lane, and returns who held it.
    #[inline]
    pub fn vacate(&mut self, now: Moment, state: RunState) -> Option<TaskId> {
        let task = self.holder.take()?;
        self.note_departure(task, now, state);
        Some(task)
    }

    #[inline]
    pub fn note_departure(&mut self, task: TaskId, time: Moment, state: RunState) {
        self.departure = Some(Departure { task, time, held_since: self.held_since, state });
    }

    #[inline]
    pub fn take_departure(&mut self) -> Option<Departure> {
        self.departure.take()
    }

    pub fn begin_switch(&mut self, now: Moment) {
        self.switching_since = Some(now);
    }

    #[inline]
    pub fn end_switch(&mut self) {
        self.switching_since = None;
    }

    #[inline]
    pub fn note_logged_switch(&mut self) {
        self.has_logged_switch = true;
    }

    pub fn note_hole(&mut self, end: Moment) {
        self.last_hole_end = Some(end);
    }

    pub fn withheld_at_arrival(&self) -> Duration {
        self.withheld_at_arrival
    }

    pub fn set_withheld_at_arrival(&mut self, withheld: Duration) {
        self.withheld_at_arrival = withheld;
    }

    pub fn set_writer(&mut self, task: TaskId) {
        self.writer = Some(task);
    }

    pub fn set_idle_task(&mut self, task: TaskId) {
        self.idle_task = Some(task);
    }

    /// Enters a sleep state or none, and returns the one that it was in, with its start.
    pub fn change_sleep_state(
        &mut self,
        state: Option<CodeId>,
        now: Moment,
    ) -> Option<(CodeId, Moment)> {
        std::mem::replace(&mut self.deep_idle, state.map(|state| (state, now)))
    }

    pub fn open_gap(&mut self) {
        self.open_gaps += 1;
    }

    pub fn close_gap(&mut self) {
        self.open_gaps -= 1;
    }

    /// Forgets all that a gap may have changed, and returns who held the lane.
    pub fn forget(&mut self) -> Option<TaskId> {
        self.departure = None;
        self.switching_since = None;
        self.deep_idle = None;
        self.holder.take()
    }

    /// Drops the references to tasks whose ids are about to be reused.
    pub fn retire(&mut self, is_gone: impl Fn(TaskId) -> bool) {
        self.departure.take_if(|departure| is_gone(departure.task));
        self.writer.take_if(|writer| is_gone(*writer));
    }
}
