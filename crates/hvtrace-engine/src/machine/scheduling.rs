//! Who holds each CPU, and how tasks change their run state.

use hvtrace_model::{CodeClass, Origin, RunState, TaskKind, Topic};

use super::spans::SpanEnd;
use super::{Cutoff, Machine};
use crate::facts::{Phase, Switch, SwitchStep};
use crate::ids::{CodeId, TaskId};
use crate::observer::{Fact, Observer};
use crate::state::run_states::{Fit, Waker};

/// A wake-up can be logged this long before the sleep that it ends.
const EARLY_WAKE_US: u64 = 100;

impl Machine {
    /// A record says that a task changes state, and perhaps which state it leaves.
    pub(super) fn change_state(
        &mut self,
        lane: usize,
        id: TaskId,
        from: Option<RunState>,
        to: RunState,
        why: Option<CodeId>,
        out: &mut impl Observer,
    ) {
        self.systems.get_mut(self.cpus[lane].system()).note_state_change();
        if from == Some(RunState::Running) && self.cpus[lane].holder() != Some(id) {
            self.identify(lane, id, out);
        }
        if let Some(from) = from {
            self.reconcile(lane, id, from, out);
        }
        if to == RunState::Running {
            self.cpus[lane].note_logged_switch();
            return self.occupy(lane, id, out);
        }
        let why = match (to, why) {
            (RunState::Offline, None) => self.order_to_stop(id),
            _ => why,
        };
        let task = self.states.of(id);
        if task.logged() == to && task.why() == why && !task.is_doubted() {
            return;
        }
        // Some sources log a wake-up as a change of state.
        if to == RunState::Runnable && task.logged() == RunState::Blocked {
            self.note_topic(lane, Topic::Wakeups);
        }
        if let Some(held) = self.lane_of(id) {
            self.close_stretch(held, self.phase(held), out);
            self.vacate(held, to);
        }
        let waker = self.waker_on(lane, id);
        self.close_span(id, SpanEnd { waker, ..SpanEnd::at(self.now, to) }, out);
        if to == RunState::Blocked {
            let recently = self.microseconds_ago(EARLY_WAKE_US);
            self.states.fall_asleep(id, why, recently, self.is_blind_to(id));
            self.note_worker_asleep(id);
            self.release_held_before_halt(id);
        } else {
            self.enter_state(id, to, why);
        }
    }

    /// Makes the task's state the one that a record says it leaves.
    #[inline]
    fn reconcile(&mut self, lane: usize, id: TaskId, from: RunState, out: &mut impl Observer) {
        let state = self.states.of(id);
        let departure = self.cpus[lane].departure();
        let just_left = departure.is_some_and(|left| left.task == id && left.time == state.since());
        let fit = state.fit(from, just_left);
        match fit {
            Fit::Agrees => return,
            Fit::LateDeparture => {}
            // If it was presumed to hold a CPU, it did not.
            Fit::Reveals => self.lose_track_of(id, out),
            Fit::Contradicts => {
                self.states.contradict(id);
                self.lose_track_of(id, out);
            }
        }
        self.states.adopt(id, from, fit);
        // It leaves this CPU, so it was here, but since when is not known.
        if from == RunState::Running && self.cpus[lane].holder().is_none() {
            self.close_stretch(lane, Phase::Unknown, out);
            self.cpus[lane].note_departure(id, self.now, RunState::Unknown);
            self.states.place(id, lane);
        }
    }

    /// The task has left the lane that it was thought to hold, at a moment that is not known.
    fn lose_track_of(&mut self, id: TaskId, out: &mut impl Observer) {
        if let Some(lane) = self.lane_of(id) {
            self.close_stretch(lane, Phase::Unknown, out);
            self.vacate(lane, RunState::Unknown);
            self.cpus[lane].take_departure();
        }
    }

    /// Frees a lane, whose open stretch is closed already. Its holder leaves for `state`.
    #[inline]
    pub(super) fn vacate(&mut self, lane: usize, state: RunState) {
        let Some(id) = self.cpus[lane].vacate(self.now, state) else { return };
        self.exits.note_descheduled(id, self.now);
        let handler = self.open_irq(lane).map(|irq| irq.code);
        if self.class(handler) == Some(CodeClass::SoftInterrupt) {
            self.irqs.suspend(lane, id, self.now);
        }
        if state == RunState::Runnable {
            self.claim_run_queue(lane, id);
        }
    }

    pub(super) fn wake(&mut self, lane: usize, id: TaskId, waker: Waker, out: &mut impl Observer) {
        self.note_topic(lane, Topic::Wakeups);
        match self.states.of(id).logged() {
            // A kernel may log both the start and the end of one wake-up.
            RunState::Runnable => {}
            RunState::Running => self.states.note_early_wake(id, self.now, waker),
            RunState::Blocked | RunState::Offline | RunState::Unknown => {
                self.timers.note_wake(lane, id, self.states.of(id).since());
                self.close_span(
                    id,
                    SpanEnd { waker, ..SpanEnd::at(self.now, RunState::Runnable) },
                    out,
                );
                self.states.wake(id, self.is_blind_to(id));
                if let Some(waker) = waker.task.filter(|_| out.wants_delays()) {
                    self.follow_io_through_wake(lane, waker, id);
                }
            }
        }
    }

    /// A record shows that a task is on a lane, though it is no record of a switch.
    #[inline]
    pub(super) fn seen_running(&mut self, lane: usize, id: TaskId, out: &mut impl Observer) {
        if self.cpus[lane].holder() == Some(id) {
            return;
        }
        self.identify(lane, id, out);
        if let Some(holder) = self.cpus[lane].holder().filter(|&holder| holder != id) {
            self.doubt_unlogged_switch(lane, holder, id, out);
        }
        self.occupy(lane, id, out);
    }

    /// `newcomer` shows up on the lane that `holder` was thought to hold.
    fn doubt_unlogged_switch(
        &mut self,
        lane: usize,
        holder: TaskId,
        newcomer: TaskId,
        out: &mut impl Observer,
    ) {
        let logs_every_switch = self.system_of_lane(lane).declares(Topic::Scheduling)
            && self.cpus[lane].has_logged_switch();
        let is_in_doubt = self.states.of(holder).is_doubted();
        let is_hole = logs_every_switch && !is_in_doubt;
        if is_hole || self.states.of(holder).is_presumed() {
            self.close_stretch(lane, Phase::Unknown, out);
            self.states.doubt(holder);
        }
        // It has arrived at some moment that the trace does not give.
        if is_hole && !self.is_idle(newcomer) {
            self.states.doubt(newcomer);
            self.abandon_work(newcomer, Cutoff::MissingRecords, out);
        }
        // Some kernels log nothing as they leave their deepest idle states.
        if is_hole && !self.is_idle(holder) {
            self.states.count_contradiction();
            self.cpus[lane].note_hole(self.now);
            self.abandon_work(holder, Cutoff::MissingRecords, out);
        }
    }

    /// Puts a task on a lane, in place of whoever is there.
    fn occupy(&mut self, lane: usize, id: TaskId, out: &mut impl Observer) {
        match self.lane_of(id) {
            Some(held) if held == lane => return,
            // Its move would have been logged, so records are missing.
            Some(_) if self.system_of_lane(lane).shows_states() => {
                self.states.contradict(id);
                self.lose_track_of(id, out);
            }
            // No switch is recorded, so a move is nothing odd.
            Some(_) => self.lose_track_of(id, out),
            None => {}
        }
        self.close_stretch(lane, self.phase(lane), out);
        let is_idle = self.task(id).kind == TaskKind::Idle;
        if let Some(displaced) = self.cpus[lane].holder() {
            let rests = is_idle && self.exits.open(displaced).is_some();
            self.vacate(lane, RunState::Unknown);
            self.cut_span(displaced, RunState::Unknown, out);
            self.states.displace(displaced, rests, self.is_blind_to(displaced));
        }
        match self.cpus[lane].departure() {
            Some(departure) if departure.task != id => {
                let step = SwitchStep::Changed(departure.task, id);
                out.observe(Fact::Switch(&Switch { lane, time: self.now, step }));
                self.judge_succession(departure, id);
            }
            _ => _ = self.cpus[lane].take_departure(),
        }
        self.apply_early_wake(id, out);

        let waker = self.waker_on(lane, id);
        let end = SpanEnd { time: self.now, after: RunState::Running, lane: Some(lane), waker };
        self.close_span(id, end, out);
        // It may have come from the CPU whose records are missing, and taken them there.
        if self.states.of(id).is_doubted() && self.system_of_lane(lane).is_in_gap() {
            self.virqs.forget(id);
        }
        self.cpus[lane].occupy(id, self.now, is_idle);
        self.states.note_arrival(id, lane);
        self.enter_state(id, RunState::Running, None);
        self.irqs.resume(lane, id, self.now);
        self.find_timer_latency(lane, id);
    }

    /// A task runs again with no wake-up since it slept, so the one just before was meant for that.
    #[inline]
    fn apply_early_wake(&mut self, id: TaskId, out: &mut impl Observer) {
        let state = self.states.of(id);
        let Some(waker) = state.early_waker().filter(|_| !state.is_doubted()) else { return };
        self.close_span(
            id,
            SpanEnd { waker, ..SpanEnd::at(state.since(), RunState::Runnable) },
            out,
        );
        self.states.wake(id, false);
    }

    /// The task that an activity with no task is about. If nothing has said who runs, it is an
    /// anonymous one, which a later record may identify.
    #[inline]
    pub(super) fn actor(&mut self, origin: &Origin, out: &mut impl Observer) -> TaskId {
        self.current(origin.lane).unwrap_or_else(|| self.occupy_anonymously(origin, out))
    }

    /// As [`Machine::actor`], for activities that only the holder of a CPU can have.
    #[inline]
    pub(super) fn holder(&mut self, origin: &Origin, out: &mut impl Observer) -> TaskId {
        self.cpus[origin.lane].holder().unwrap_or_else(|| self.occupy_anonymously(origin, out))
    }

    #[cold]
    fn occupy_anonymously(&mut self, origin: &Origin, out: &mut impl Observer) -> TaskId {
        let writer = self.cpus[origin.lane].writer();
        let id = writer.unwrap_or_else(|| self.add_anonymous(origin.source));
        self.close_stretch(origin.lane, Phase::Unknown, out);
        self.cpus[origin.lane].take_departure();
        self.occupy(origin.lane, id, out);
        id
    }

    /// If the lane's task is anonymous, it has been `id` all along.
    fn identify(&mut self, lane: usize, id: TaskId, out: &mut impl Observer) {
        let holder = self.cpus[lane].holder();
        let Some(anonymous) = holder.filter(|&task| self.task(task).key.is_none()) else { return };
        let arrived = self.states.of(anonymous).since();
        let state = self.states.of(id);
        let was_seen_since = state.since() > arrived && state.logged() != RunState::Unknown;
        if was_seen_since || self.lane_of(id).is_some() {
            return;
        }
        let since = if state.has_spans() { arrived.max(state.since()) } else { arrived };
        self.abandon_work(id, Cutoff::MissingRecords, out);
        if self.states.of(id).since() < since {
            // Its arrival is not in the trace, so the end of its last state is not either.
            if self.states.of(id).logged() != RunState::Running {
                self.states.doubt(id);
            }
            self.close_span(id, SpanEnd::at(since, RunState::Unknown), out);
        }

        self.identities.identify(anonymous, id);
        self.states.restart(anonymous, self.now);
        self.exits.hand_over(anonymous, id);
        self.calls.hand_over(anonymous, id);
        if self.exits.has_entries(id) {
            self.identities.note_enters_guest(id);
        }
        self.cpus[lane].rename_holder(id);
        self.states.restart(id, since);
        self.states.place(id, lane);
        self.enter_state(id, RunState::Running, None);
    }

    pub(super) fn switch_begin(&mut self, lane: usize, out: &mut impl Observer) {
        self.note_topic(lane, Topic::Scheduling);
        self.close_stretch(lane, self.phase(lane), out);
        self.cpus[lane].begin_switch(self.now);
    }

    pub(super) fn switch_end(&mut self, lane: usize, switched: bool, out: &mut impl Observer) {
        let Some(start) = self.cpus[lane].switching_since() else { return };
        self.close_stretch(lane, Phase::Switching, out);
        self.cpus[lane].end_switch();
        if switched {
            let step = SwitchStep::Timed(start);
            out.observe(Fact::Switch(&Switch { lane, time: self.now, step }));
        }
    }
}
