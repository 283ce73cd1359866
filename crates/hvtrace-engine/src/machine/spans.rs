//! Cuts each task's time into spans of one state.
//!
//! Closing a span is where a wait gets its meaning. In order: the span is built; the conditions
//! that held in it are told; the span is told; and if the task was late, a delay is noted.

use hvtrace_model::{RunState, TaskKind};

use super::Machine;
use crate::facts::{Grounds, Sleep, StateSpan};
use crate::ids::{CodeId, TaskId};
use crate::observer::{Fact, Observer};
use crate::state::habits::Habits;
use crate::state::run_states::Waker;
use crate::time::{Duration, Moment};

/// What the record that ends a span says of it.
#[derive(Clone, Copy)]
pub(super) struct SpanEnd {
    pub time: Moment,
    pub after: RunState,
    /// The lane that the task takes, if `after` is running.
    pub lane: Option<usize>,
    pub waker: Waker,
}

impl SpanEnd {
    /// An end that no lane and no waker belong to.
    #[inline]
    pub fn at(time: Moment, after: RunState) -> Self {
        Self { time, after, lane: None, waker: Waker::default() }
    }
}

impl Machine {
    /// The span that a task is in, up to now. Later records may deny it.
    pub fn open_span(&self, id: TaskId) -> StateSpan {
        let (span, _) = self.span(id, SpanEnd::at(self.now, RunState::Unknown));
        span
    }

    /// How a task has behaved so far. It is known only to a machine that has looked for delays.
    pub fn habits(&self, id: TaskId) -> Habits {
        self.habits.get(id).copied().unwrap_or_default()
    }

    /// When the recent past begins. It moves on in steps, which are the same wherever a pass began.
    /// Only a machine that looks for delays keeps it.
    #[inline]
    pub fn start_of_recent_past(&self) -> Moment {
        self.recent_past.start()
    }

    /// Tells the task's span, and starts an empty one of the same state.
    #[inline]
    pub(super) fn close_span(&mut self, id: TaskId, end: SpanEnd, out: &mut impl Observer) {
        let (span, sleep_grounds) = self.span(id, end);
        self.tell_conditions(&span, sleep_grounds, out);
        out.observe(Fact::State(&span));
        if span.state != RunState::Running {
            self.calls.add_time_off_cpu(id, span.period.length());
        }
        if out.wants_delays() {
            self.recent_past.add_span(self.now);
            self.habits.entry(id).add_span(&span);
            self.find_delay_in_span(&span, sleep_grounds);
        }
        self.states.close_span(id, end.time, is_withheld(&span));
        let lane = if span.after == RunState::Running { span.lane } else { self.lane_of(id) };
        if let Some(lane) = lane {
            self.restart_stolen_time(lane);
        }
    }

    /// As [`Machine::close_span`], where no record of this task ends it.
    pub(super) fn cut_span(&mut self, id: TaskId, after: RunState, out: &mut impl Observer) {
        self.close_span(id, SpanEnd::at(self.now, after), out);
    }

    /// No later record can confirm a last wait. It is in doubt if this task's records have been
    /// missing, or if it wants a CPU and others' records show that some CPUs are not traced.
    pub(super) fn cut_last_span(&mut self, id: TaskId, out: &mut impl Observer) {
        let state = self.states.of(id);
        let waits = state.logged() != RunState::Running && !self.task(id).ended;
        let may_run_unseen = state.logged() == RunState::Runnable
            && (self.contradictions() > 0 || self.has_left_its_run_queue(id));
        if waits && (state.was_contradicted() || may_run_unseen) {
            self.states.doubt(id);
        }
        self.cut_span(id, RunState::Unknown, out);
    }

    /// Whether a runnable task's CPU has gone idle without running it, and no quota explains that.
    fn has_left_its_run_queue(&self, id: TaskId) -> bool {
        let state = self.states.of(id);
        let may_be_throttled = self.quotas.has_given_way(id) || !self.restraints.is_empty();
        self.system_of(id).rules().never_idles_with_work
            && state.before() == RunState::Running
            && !may_be_throttled
            && state.last_lane().is_some_and(|lane| self.cpus[lane].went_idle_since(state.since()))
    }

    /// Starts a state, once the span before is closed.
    #[inline]
    pub(super) fn enter_state(&mut self, id: TaskId, state: RunState, why: Option<CodeId>) {
        let is_blind = match self.last_lane(id).filter(|_| state == RunState::Running) {
            Some(lane) => self.cpus[lane].is_in_gap(),
            None => self.is_blind_to(id),
        };
        self.states.enter(id, state, why, is_blind);
    }

    /// Whether some CPU that could wake or run this task has records missing now.
    #[inline]
    pub(super) fn is_blind_to(&self, id: TaskId) -> bool {
        self.system_of(id).is_blind(self.now)
    }

    /// Who is to thank for a wake-up of `woken` that `lane` logs now.
    #[inline]
    pub(super) fn waker_on(&self, lane: usize, woken: TaskId) -> Waker {
        if self.open_irq(lane).is_some() {
            return self.interrupt_as_waker(lane);
        }
        let could_wake = |&task: &TaskId| task != woken && self.task(task).kind != TaskKind::Idle;
        Waker { task: self.current(lane).filter(could_wake), irq: None }
    }

    #[inline]
    pub(super) fn interrupt_as_waker(&self, lane: usize) -> Waker {
        Waker { task: None, irq: self.open_irq(lane).map(|irq| irq.code) }
    }

    /// Returns the grounds of its sleep too.
    #[inline]
    fn span(&self, id: TaskId, end: SpanEnd) -> (StateSpan, Grounds) {
        let task = self.states.of(id);
        let period = task.since().until(end.time);
        let runs_next = end.after == RunState::Running;
        let state =
            if self.may_have_run_in_hole(id, end.lane) { RunState::Unknown } else { task.known() };
        let mut span = StateSpan {
            task: id,
            period,
            state,
            why: task.why().filter(|_| state != RunState::Unknown),
            before: task.before(),
            after: end.after,
            lane: if runs_next { end.lane } else { task.last_lane() },
            migrates: runs_next && task.last_lane().is_some() && task.last_lane() != end.lane,
            waker: None,
            waking_irq: None,
            reason: self.exits.reason(id),
            sleep: None,
            slept_in: None,
            stolen: Duration::ZERO,
        };
        let mut grounds = Grounds::default();
        match state {
            RunState::Running => span.stolen = self.stolen_time(id).min(period.length()),
            RunState::Blocked | RunState::Offline => {
                let open_exit = self.exits.open(id);
                // A vCPU may be taken offline, inside its exit, while a device model works for it.
                if state == RunState::Blocked || open_exit.is_some() {
                    span.waker = end.waker.task;
                    span.waking_irq = end.waker.irq;
                }
                let (sleep, sleep_grounds) = self.classify_sleep(id, period);
                span.sleep = Some(sleep);
                span.slept_in = open_exit.and_then(|open| open.details.penalty).or(task.function());
                grounds = sleep_grounds;
            }
            RunState::Runnable | RunState::Unknown => {}
        }
        (span, grounds)
    }

    /// Whether switches went missing, while the task waited, on a CPU that it uses.
    #[inline]
    fn may_have_run_in_hole(&self, id: TaskId, next_lane: Option<usize>) -> bool {
        let task = self.states.of(id);
        if self.contradictions() == 0 || task.logged() == RunState::Running {
            return false;
        }
        let mut lanes = [task.last_lane(), next_lane].into_iter().flatten();
        !self.task(id).ended && lanes.any(|lane| self.cpus[lane].has_hole_after(task.since()))
    }

    /// For a guest's running thread: how long its host has withheld its vCPU in the open span.
    #[inline]
    fn stolen_time(&self, id: TaskId) -> Duration {
        let Some(lane) = self.last_lane(id) else { return Duration::ZERO };
        match self.host_vcpu(lane) {
            Some(vcpu) => self.withheld_so_far(vcpu) - self.cpus[lane].withheld_at_arrival(),
            None => Duration::ZERO,
        }
    }

    #[inline]
    fn restart_stolen_time(&mut self, lane: usize) {
        if let Some(vcpu) = self.host_vcpu(lane) {
            let withheld = self.withheld_so_far(vcpu);
            self.cpus[lane].set_withheld_at_arrival(withheld);
        }
    }

    /// A guest logs only while its vCPU runs, so that has no wait open when this is asked.
    fn withheld_so_far(&self, vcpu: TaskId) -> Duration {
        self.states.of(vcpu).withheld()
    }
}

/// Whether the task had work to do in this span, and could not do it.
#[inline]
fn is_withheld(span: &StateSpan) -> bool {
    span.state == RunState::Runnable || span.sleep.is_some_and(|sleep| sleep != Sleep::Chosen)
}
