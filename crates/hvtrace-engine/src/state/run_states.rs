//! What the scheduler thinks of each task, and how far that can be trusted.
//!
//! ```text
//!            wake              arrive
//!  Asleep ─────────▶ Runnable ────────▶ Running
//!    ▲                  ▲     preempt     │ │
//!    │                  └─────────────────┘ │
//!    └──────────────────────────────────────┘
//!                      sleep
//! ```
//! A gap, or a record that contradicts the ones before, makes the state that it ends unknown.

use hvtrace_model::RunState;
use serde::{Deserialize, Serialize};

use crate::ids::{CodeId, PerTask, TaskId};
use crate::time::{Duration, Moment};

/// A task is trusted if it gets a CPU this many times for each contradiction.
const ARRIVALS_PER_CONTRADICTION: u64 = 16;

/// Who ended a sleep, as far as the trace says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waker {
    pub task: Option<TaskId>,
    pub irq: Option<CodeId>,
}

/// A wake-up that was logged while its task still ran. It may be meant for the sleep that follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct EarlyWake {
    time: Moment,
    waker: Waker,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum State {
    #[default]
    Unknown,
    Running {
        early_wake: Option<EarlyWake>,
    },
    Runnable {
        why: Option<CodeId>,
    },
    Asleep {
        why: Option<CodeId>,
        function: Option<CodeId>,
        early_waker: Option<Waker>,
    },
    Offline {
        why: Option<CodeId>,
    },
    /// Another task took its CPU, and no record has said what became of this one.
    Displaced {
        /// It was in an exit and the CPU went idle, so it has nothing to do.
        rests: bool,
    },
}

impl State {
    #[inline]
    fn new(state: RunState, why: Option<CodeId>) -> Self {
        match state {
            RunState::Running => Self::Running { early_wake: None },
            RunState::Runnable => Self::Runnable { why },
            RunState::Blocked => Self::Asleep { why, function: None, early_waker: None },
            RunState::Offline => Self::Offline { why },
            RunState::Unknown => Self::Unknown,
        }
    }

    #[inline]
    fn coarse(&self) -> RunState {
        match self {
            Self::Running { .. } => RunState::Running,
            Self::Runnable { .. } => RunState::Runnable,
            Self::Asleep { .. } | Self::Displaced { rests: true } => RunState::Blocked,
            Self::Offline { .. } => RunState::Offline,
            Self::Unknown | Self::Displaced { rests: false } => RunState::Unknown,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Trust {
    /// A record gave the state.
    #[default]
    Logged,
    /// The recorder read the state a moment after the trace began, so it may be out of date.
    Presumed,
    /// Records that would have changed it may be missing.
    Doubted,
}

/// How a record's claim about the state that a task leaves fits what was known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// It is the state that the task was in.
    Agrees,
    /// Some kernels log the old task's state just after the new task has arrived.
    LateDeparture,
    /// Nothing certain was known, so the record fills a blank.
    Reveals,
    /// A change of state is missing from the trace.
    Contradicts,
}

/// One task's state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskState {
    state: State,
    trust: Trust,
    since: Moment,
    before: Option<RunState>,
    last_lane: Option<usize>,
    last_arrival: Moment,
    /// Once a span has been told, `since` can no longer move back.
    has_spans: bool,
    is_in_trusted_list: bool,
    arrivals: u64,
    contradictions: u64,
    /// All the time so far in which it wanted to run and could not.
    withheld: Duration,
}

impl TaskState {
    /// The state that its last record gave it.
    #[inline]
    pub fn logged(&self) -> RunState {
        self.state.coarse()
    }

    /// That state, unless it is in doubt.
    #[inline]
    pub fn known(&self) -> RunState {
        if self.is_doubted() { RunState::Unknown } else { self.logged() }
    }

    #[inline]
    pub fn why(&self) -> Option<CodeId> {
        match self.state {
            State::Runnable { why } | State::Asleep { why, .. } | State::Offline { why } => why,
            State::Unknown | State::Running { .. } | State::Displaced { .. } => None,
        }
    }

    /// The kernel function in which it sleeps.
    #[inline]
    pub fn function(&self) -> Option<CodeId> {
        match self.state {
            State::Asleep { function, .. } => function,
            _ => None,
        }
    }

    /// Who woke it just before it fell asleep, if no other wake-up has come since.
    #[inline]
    pub fn early_waker(&self) -> Option<Waker> {
        match self.state {
            State::Asleep { early_waker, .. } => early_waker,
            _ => None,
        }
    }

    #[inline]
    pub fn since(&self) -> Moment {
        self.since
    }

    #[inline]
    pub fn before(&self) -> RunState {
        self.before.unwrap_or(RunState::Unknown)
    }

    /// The lane that it runs on, or last ran on.
    #[inline]
    pub fn last_lane(&self) -> Option<usize> {
        self.last_lane
    }

    /// When it last got a CPU.
    pub fn last_arrival(&self) -> Moment {
        self.last_arrival
    }

    #[inline]
    pub fn is_doubted(&self) -> bool {
        self.trust == Trust::Doubted
    }

    #[inline]
    pub fn is_presumed(&self) -> bool {
        self.trust == Trust::Presumed
    }

    pub fn has_spans(&self) -> bool {
        self.has_spans
    }

    pub fn was_contradicted(&self) -> bool {
        self.contradictions > 0
    }

    /// Whether its records are so often missing that it must also run on CPUs that are not traced.
    pub fn is_often_missing(&self) -> bool {
        self.contradictions * ARRIVALS_PER_CONTRADICTION > self.arrivals
    }

    /// Whether it got a CPU too rarely for missing records to show.
    pub fn is_rarely_seen(&self) -> bool {
        self.arrivals < ARRIVALS_PER_CONTRADICTION
    }

    pub fn withheld(&self) -> Duration {
        self.withheld
    }

    /// `just_left` says that it is the last task to have left the CPU that logs the record.
    #[inline]
    pub fn fit(&self, from: RunState, just_left: bool) -> Fit {
        match (self.state, self.trust) {
            _ if self.logged() == from => Fit::Agrees,
            (State::Displaced { .. }, _) if from == RunState::Running && just_left => {
                Fit::LateDeparture
            }
            (State::Unknown | State::Displaced { .. }, _) | (_, Trust::Presumed) => Fit::Reveals,
            _ => Fit::Contradicts,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunStates {
    tasks: PerTask<TaskState>,
    /// The tasks whose state is not in doubt, so that a gap need not visit the others.
    trusted: Vec<TaskId>,
    contradictions: u64,
}

impl RunStates {
    pub fn add(&mut self, id: TaskId, now: Moment) {
        *self.tasks.entry(id) = TaskState { since: now, ..TaskState::default() };
    }

    #[inline]
    pub fn of(&self, id: TaskId) -> &TaskState {
        &self.tasks[id]
    }

    pub fn contradictions(&self) -> u64 {
        self.contradictions
    }

    /// Notes that the open span has been told up to `end`, and whether the task lost that time.
    #[inline]
    pub fn close_span(&mut self, id: TaskId, end: Moment, was_withheld: bool) {
        let task = &mut self.tasks[id];
        if was_withheld {
            task.withheld += end - task.since;
        }
        task.since = end;
        task.has_spans = true;
    }

    /// Starts a state, once the span before is closed.
    #[inline]
    pub fn enter(&mut self, id: TaskId, state: RunState, why: Option<CodeId>, is_blind: bool) {
        self.replace(id, State::new(state, why), is_blind);
    }

    /// As [`RunStates::enter`], for a sleep. A wake-up since `recently` may be meant for it.
    #[inline]
    pub fn fall_asleep(&mut self, id: TaskId, why: Option<CodeId>, recently: Moment, blind: bool) {
        let early_waker = match self.tasks[id].state {
            State::Running { early_wake: Some(wake) } if wake.time >= recently => Some(wake.waker),
            _ => None,
        };
        self.replace(id, State::Asleep { why, function: None, early_waker }, blind);
    }

    pub fn displace(&mut self, id: TaskId, rests: bool, is_blind: bool) {
        self.replace(id, State::Displaced { rests }, is_blind);
    }

    /// A wake-up shows that the task was asleep, even if nothing had said so.
    #[inline]
    pub fn wake(&mut self, id: TaskId, is_blind: bool) {
        self.replace(id, State::Runnable { why: None }, is_blind);
        self.tasks[id].before = Some(RunState::Blocked);
    }

    #[inline]
    fn replace(&mut self, id: TaskId, state: State, is_blind: bool) {
        let task = &mut self.tasks[id];
        task.before = Some(task.logged());
        task.state = state;
        task.trust = if is_blind { Trust::Doubted } else { Trust::Logged };
        if !is_blind && !task.is_in_trusted_list {
            task.is_in_trusted_list = true;
            self.trusted.push(id);
        }
    }

    #[inline]
    pub fn note_arrival(&mut self, id: TaskId, lane: usize) {
        let task = &mut self.tasks[id];
        task.arrivals += 1;
        task.last_arrival = task.since;
        self.place(id, lane);
    }

    #[inline]
    pub fn place(&mut self, id: TaskId, lane: usize) {
        self.tasks[id].last_lane = Some(lane);
    }

    pub fn note_early_wake(&mut self, id: TaskId, time: Moment, waker: Waker) {
        if let State::Running { early_wake } = &mut self.tasks[id].state {
            *early_wake = Some(EarlyWake { time, waker });
        }
    }

    pub fn note_function(&mut self, id: TaskId, code: CodeId) {
        if let State::Asleep { function, .. } = &mut self.tasks[id].state {
            *function = Some(code);
        }
    }

    /// Marks the state that was just entered as the recorder's reading.
    pub fn presume(&mut self, id: TaskId) {
        let task = &mut self.tasks[id];
        if task.trust == Trust::Logged {
            task.trust = Trust::Presumed;
        }
    }

    /// Takes a record's word for the state that the task leaves. When that began is not known,
    /// unless the task has only just been displaced.
    pub fn adopt(&mut self, id: TaskId, state: RunState, fit: Fit) {
        let task = &mut self.tasks[id];
        task.state = State::new(state, None);
        task.trust = if fit == Fit::LateDeparture { Trust::Logged } else { Trust::Doubted };
    }

    /// Makes the open span unknown, and starts it at `since`.
    pub fn restart(&mut self, id: TaskId, since: Moment) {
        let task = &mut self.tasks[id];
        task.state = State::Unknown;
        task.since = since;
    }

    pub fn doubt(&mut self, id: TaskId) {
        self.tasks[id].trust = Trust::Doubted;
    }

    /// As [`RunStates::doubt`], because a record shows that others of this task are missing.
    pub fn contradict(&mut self, id: TaskId) {
        let task = &mut self.tasks[id];
        if task.trust == Trust::Logged {
            task.contradictions += 1;
            self.contradictions += 1;
        }
        task.trust = Trust::Doubted;
    }

    /// Counts a missing record that puts no state in doubt.
    pub fn count_contradiction(&mut self) {
        self.contradictions += 1;
    }

    /// Takes the tasks that `choose` picks off the list of those whose state is trusted.
    pub fn take_trusted(&mut self, choose: impl Fn(TaskId, &TaskState) -> bool) -> Vec<TaskId> {
        let chosen: Vec<_> =
            self.trusted.extract_if(.., |id| choose(*id, &self.tasks[*id])).collect();
        for &id in &chosen {
            self.tasks[id].is_in_trusted_list = false;
        }
        chosen
    }
}
