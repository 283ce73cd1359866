//! Who holds each CPU, and each task's run state.

use hvtrace_model::{AddressSpace, Origin, RunState, TaskKind};

use super::tasks::Side;
use super::{CodeId, Machine, Observer, Phase, StateSpan, Stretch, SwitchStep, TaskId, Usage};

impl Machine {
    /// What the open stretch has been, if the record that ends it agrees with those before.
    #[inline]
    pub(super) fn phase(&self, lane: usize) -> Phase {
        let cpu = &self.cpus[lane];
        let Some(task) = cpu.task.map(|task| self.task(task)) else {
            return if cpu.left.is_some() { Phase::Switching } else { Phase::Unknown };
        };
        match task.side {
            Side::Inside if task.kind == TaskKind::Vcpu && !cpu.irqs.is_empty() => Phase::Handling,
            Side::Inside => Phase::Own,
            Side::UserSpace => Phase::UserSpace,
            Side::Outside => Phase::Handling,
            Side::Untold if task.has_entries => Phase::Handling,
            // It may be the idle task.
            Side::Untold if task.key.is_none() => Phase::Unknown,
            Side::Untold => Phase::Own,
        }
    }

    /// Ends the open stretch now, as `phase`.
    #[inline]
    pub(super) fn close_stretch(&mut self, lane: usize, phase: Phase, out: &mut impl Observer) {
        self.close_stretch_at(lane, self.now, phase, out);
    }

    #[inline(always)]
    pub(super) fn close_stretch_at(
        &mut self,
        lane: usize,
        end: u64,
        phase: Phase,
        out: &mut impl Observer,
    ) {
        if self.cpus[lane].since == end {
            return;
        }
        let stretch = self.stretch_until(lane, end, phase);
        self.cpus[lane].since = end;
        if let Some(exit) = stretch.task.and_then(|task| self.tasks[task.index()].exit.as_mut()) {
            match stretch.phase {
                Phase::Handling | Phase::Switching => exit.handling += end - stretch.start,
                Phase::UserSpace => exit.user_space += end - stretch.start,
                Phase::Polling => exit.polling += end - stretch.start,
                _ => {}
            }
        }
        out.stretch(&stretch);
    }

    #[inline(always)]
    fn stretch_until(&self, lane: usize, end: u64, mut phase: Phase) -> Stretch {
        let cpu = &self.cpus[lane];
        if cpu.gaps > 0 {
            phase = Phase::Unknown;
        } else if cpu.switching_since.is_some() {
            phase = Phase::Switching;
        }
        let task = cpu.task.map(|task| self.task(task));
        let usage = Usage::of(phase, task.map_or(TaskKind::Hypervisor, |task| task.kind));
        let reason = task.and_then(|task| task.exit.as_ref()?.reason);
        Stretch { lane, start: cpu.since, end, task: cpu.task, phase, usage, reason }
    }

    /// The stretch that a lane is in, up to now. It may be empty, and later records may deny it.
    pub fn open_stretch(&self, lane: usize) -> Stretch {
        self.stretch_until(lane, self.now, self.phase(lane))
    }

    /// The span that a task is in, up to now. Later records may deny it.
    pub fn open_span(&self, id: TaskId) -> StateSpan {
        self.span(id, RunState::Unknown, None)
    }

    #[inline]
    fn span(&self, id: TaskId, after: RunState, logged_on: Option<usize>) -> StateSpan {
        let task = self.task(id);
        let state = if task.doubtful { RunState::Unknown } else { task.state };
        // Xen takes a vCPU offline, inside its exit, while a device model works for it.
        let sleeps =
            state == RunState::Blocked || (state == RunState::Offline && task.exit.is_some());
        let woken_on = logged_on.filter(|_| sleeps);
        let waking_irq = woken_on.and_then(|lane| self.open_irq(lane)).map(|irq| irq.code);
        let could_wake = |&other: &TaskId| other != id && self.task(other).kind != TaskKind::Idle;
        let runs_next = after == RunState::Running;
        let access = task.exit.as_ref().and_then(|exit| exit.access);
        StateSpan {
            task: id,
            start: task.since,
            end: self.now,
            state,
            why: task.why.filter(|_| !task.doubtful),
            before: task.before,
            after,
            lane: if runs_next { logged_on } else { task.last_lane },
            migrates: runs_next && task.last_lane.is_some() && task.last_lane != logged_on,
            waker: woken_on
                .filter(|_| waking_irq.is_none())
                .and_then(|lane| self.current(lane))
                .filter(could_wake),
            waking_irq,
            reason: task.exit.as_ref().and_then(|exit| exit.reason),
            needs_host: task.side == Side::UserSpace
                || access.is_some_and(|(space, ..)| space != AddressSpace::Register),
        }
    }

    /// Ends the open stretch with no record to confirm it.
    pub(super) fn cut_stretch(&mut self, lane: usize, out: &mut impl Observer) {
        let task = self.cpus[lane].task.map(|task| self.task(task));
        let unsure = task.is_none_or(|task| task.side == Side::Untold && task.has_entries);
        self.close_stretch(lane, if unsure { Phase::Unknown } else { self.phase(lane) }, out);
    }

    /// Tells the task's present state span, and starts an empty one of the same state.
    pub(super) fn close_state(
        &mut self,
        id: TaskId,
        after: RunState,
        logged_on: Option<usize>,
        out: &mut impl Observer,
    ) {
        out.state(&self.span(id, after, logged_on));
        let task = &mut self.tasks[id.index()];
        (task.since, task.told) = (self.now, true);
    }

    /// Starts a state, once the one before is closed.
    pub(super) fn enter_state(&mut self, id: TaskId, state: RunState, why: Option<CodeId>) {
        let blind = self.blinding_gaps > 0 || self.now < self.blind_until;
        let task = &mut self.tasks[id.index()];
        task.doubtful = match task.last_lane.filter(|_| state == RunState::Running) {
            Some(lane) => self.cpus[lane].gaps > 0,
            None => blind,
        };
        (task.before, task.state, task.why) = (task.state, state, why);
        task.presumed = false;
        if !task.doubtful && !std::mem::replace(&mut task.listed, true) {
            self.trusted.push(id);
        }
    }

    /// The lane that a task holds.
    pub(super) fn lane_of(&self, id: TaskId) -> Option<usize> {
        self.task(id).last_lane.filter(|&lane| self.cpus[lane].task == Some(id))
    }

    /// Frees a lane. The open stretch is closed already.
    fn vacate(&mut self, lane: usize) {
        if let Some(id) = self.cpus[lane].task.take() {
            self.cpus[lane].left = Some((id, self.now));
            let task = &mut self.tasks[id.index()];
            if task.side == Side::Inside {
                task.side = Side::Untold;
            }
            if let Some(exit) = &mut task.exit {
                exit.descheduled.get_or_insert(self.now);
            }
        }
    }

    /// Notes that records of a task are missing: its present state and stretch are unknown.
    fn contradict(&mut self, id: TaskId, out: &mut impl Observer) {
        let task = &mut self.tasks[id.index()];
        if !std::mem::replace(&mut task.doubtful, true) {
            task.contradictions += 1;
            self.contradictions += 1;
        }
        if let Some(lane) = self.lane_of(id) {
            self.close_stretch(lane, Phase::Unknown, out);
            self.vacate(lane);
            self.cpus[lane].left = None;
        }
    }

    pub(super) fn change_state(
        &mut self,
        lane: usize,
        id: TaskId,
        from: Option<RunState>,
        to: RunState,
        why: Option<CodeId>,
        out: &mut impl Observer,
    ) {
        self.saw_states = true;
        if from == Some(RunState::Running) && self.cpus[lane].task != Some(id) {
            self.identify(lane, id, out);
        }
        if let Some(from) = from.filter(|&from| from != self.task(id).state) {
            if self.task(id).state != RunState::Unknown && !self.task(id).presumed {
                self.contradict(id, out);
            }
            // Some kernels log the old task's state just after the new one has arrived.
            let task = &mut self.tasks[id.index()];
            let just_displaced = (task.state, task.before, from)
                == (RunState::Unknown, RunState::Running, RunState::Running)
                && self.cpus[lane].left == Some((id, task.since));
            (task.state, task.doubtful) = (from, !just_displaced);
            if from == RunState::Running && self.cpus[lane].task.is_none() {
                self.close_stretch(lane, Phase::Unknown, out);
                self.cpus[lane].left = Some((id, self.now));
                self.tasks[id.index()].last_lane = Some(lane);
            }
        }
        if to == RunState::Running {
            return self.occupy(lane, id, out);
        }
        let task = self.task(id);
        if (task.state, task.why, task.doubtful) == (to, why, false) {
            return;
        }
        if let Some(held) = self.lane_of(id) {
            self.close_stretch(held, self.phase(held), out);
            self.vacate(held);
        }
        self.close_state(id, to, Some(lane), out);
        self.enter_state(id, to, why);
    }

    /// A wake-up shows that the task was waiting, even if nothing had said so.
    pub(super) fn wake(&mut self, lane: usize, id: TaskId, out: &mut impl Observer) {
        self.close_state(id, RunState::Runnable, Some(lane), out);
        self.tasks[id.index()].state = RunState::Blocked;
        self.enter_state(id, RunState::Runnable, None);
    }

    #[inline]
    pub(super) fn seen_running(&mut self, lane: usize, id: TaskId, out: &mut impl Observer) {
        if self.cpus[lane].task != Some(id) {
            self.identify(lane, id, out);
            self.occupy(lane, id, out);
        }
    }

    /// Puts a task on a lane, in place of whoever is there.
    fn occupy(&mut self, lane: usize, id: TaskId, out: &mut impl Observer) {
        match self.lane_of(id) {
            Some(held) if held == lane => return,
            Some(_) => self.contradict(id, out),
            None => {}
        }
        self.close_stretch(lane, self.phase(lane), out);
        if let Some(displaced) = self.cpus[lane].task {
            self.vacate(lane);
            self.close_state(displaced, RunState::Unknown, None, out);
            self.enter_state(displaced, RunState::Unknown, None);
        }
        match self.cpus[lane].left {
            Some((old, _)) if old != id => out.switch(lane, self.now, SwitchStep::Changed(old, id)),
            _ => self.cpus[lane].left = None,
        }
        self.close_state(id, RunState::Running, Some(lane), out);
        self.cpus[lane].task = Some(id);
        let task = &mut self.tasks[id.index()];
        (task.last_lane, task.arrivals) = (Some(lane), task.arrivals + 1);
        // It may have come from the CPU whose records are missing, and taken them there.
        if task.doubtful && self.blinding_gaps > 0 {
            task.pending_virqs.clear();
        }
        self.enter_state(id, RunState::Running, None);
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
        self.cpus[origin.lane].task.unwrap_or_else(|| self.occupy_anonymously(origin, out))
    }

    #[cold]
    fn occupy_anonymously(&mut self, origin: &Origin, out: &mut impl Observer) -> TaskId {
        let kind = self.sources[origin.source].default_kind;
        let id = self.cpus[origin.lane].writer.unwrap_or_else(|| self.add_task(None, kind));
        self.close_stretch(origin.lane, Phase::Unknown, out);
        self.cpus[origin.lane].left = None;
        self.occupy(origin.lane, id, out);
        id
    }

    /// If the lane's task is anonymous, it has been `id` all along.
    fn identify(&mut self, lane: usize, id: TaskId, out: &mut impl Observer) {
        let Some(anonymous) = self.cpus[lane].task.filter(|&task| self.task(task).key.is_none())
        else {
            return;
        };
        let since = self.task(anonymous).since;
        let task = self.task(id);
        // A record of `id` from that time says that it was elsewhere; so does another CPU.
        if (task.since > since && task.state != RunState::Unknown) || self.lane_of(id).is_some() {
            return;
        }
        self.abandon_work(id, out);
        let task = &mut self.tasks[id.index()];
        let since = if task.told { since.max(task.since) } else { since };
        if task.since < since {
            // Its arrival is not in the trace, so the end of its last state is not either.
            task.doubtful |= task.state != RunState::Running;
            let now = std::mem::replace(&mut self.now, since);
            self.close_state(id, RunState::Unknown, None, out);
            self.now = now;
        }

        let stand_in = &mut self.tasks[anonymous.index()];
        (stand_in.identified_as, stand_in.state) = (Some(id), RunState::Unknown);
        (stand_in.since, stand_in.ended) = (self.now, true);
        let (side, exit, has_entries) = (stand_in.side, stand_in.exit.take(), stand_in.has_entries);
        let calls = std::mem::take(&mut stand_in.calls);
        let task = &mut self.tasks[id.index()];
        (task.side, task.exit, task.calls) = (side, exit, calls);
        (task.since, task.state, task.last_lane) = (since, RunState::Unknown, Some(lane));
        if has_entries {
            self.note_entries(id);
        }
        self.cpus[lane].task = Some(id);
        self.enter_state(id, RunState::Running, None);
    }

    pub(super) fn end_task(&mut self, id: TaskId, out: &mut impl Observer) {
        if let Some(lane) = self.lane_of(id) {
            self.close_stretch(lane, self.phase(lane), out);
            self.vacate(lane);
        }
        self.abandon_work(id, out);
        self.close_state(id, RunState::Offline, None, out);
        self.enter_state(id, RunState::Offline, None);
        let task = &mut self.tasks[id.index()];
        (task.ended, task.doubtful) = (true, false);
    }

    pub(super) fn switch_begin(&mut self, lane: usize, out: &mut impl Observer) {
        self.close_stretch(lane, self.phase(lane), out);
        (self.cpus[lane].switching_since, self.saw_states) = (Some(self.now), true);
    }

    pub(super) fn switch_end(&mut self, lane: usize, switched: bool, out: &mut impl Observer) {
        if let Some(start) = self.cpus[lane].switching_since {
            self.close_stretch(lane, Phase::Switching, out);
            self.cpus[lane].switching_since = None;
            if switched {
                out.switch(lane, self.now, SwitchStep::Timed(start));
            }
        }
    }
}
