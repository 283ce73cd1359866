//! Guest entries and exits. An exit belongs to its task, and follows it from CPU to CPU.

use hvtrace_model::{Origin, TaskKind, Ticks};

use super::tasks::Side;
use super::{CodeId, Exit, Machine, Observer, Phase, SwitchStep, TaskId};

impl Machine {
    #[inline(always)]
    pub(super) fn guest_entry(&mut self, origin: &Origin, out: &mut impl Observer) {
        let (lane, id) = (origin.lane, self.holder(origin, out));
        let phase = match self.task(id).side {
            Side::Outside if self.task(id).has_entries => Phase::Handling,
            _ => self.phase_before_odd_entry(id),
        };
        self.close_stretch(lane, phase, out);
        self.close_exit(id, true, out);
        self.tasks[id.index()].side = Side::Inside;

        let cpu = &mut self.cpus[lane];
        cpu.switching_since = None;
        if let Some((_, left_at)) = cpu.left.take()
            && self.task(id).kind == TaskKind::Vcpu
        {
            out.switch(lane, self.now, SwitchStep::Entered(left_at));
        }
        if !self.cpus[lane].irqs.is_empty() {
            self.abandon_irqs(lane, out);
        }
        if !self.task(id).pending_virqs.is_empty() {
            self.deliver_at_entry(lane, id, out);
        }
    }

    #[inline(always)]
    pub(super) fn guest_exit(
        &mut self,
        origin: &Origin,
        reason: Option<CodeId>,
        pc: u64,
        out: &mut impl Observer,
    ) {
        let (lane, id) = (origin.lane, self.holder(origin, out));
        let phase = match self.task(id).side {
            Side::Inside if self.cpus[lane].irqs.is_empty() && self.task(id).has_entries => {
                Phase::Own
            }
            _ => self.phase_before_odd_exit(lane, id),
        };
        self.close_stretch(lane, phase, out);
        self.close_exit(id, false, out);
        self.cpus[lane].left = None;
        let (start, selected) = (self.now, self.selected);
        let task = &mut self.tasks[id.index()];
        task.side = Side::Outside;
        task.exit = Some(Exit { lane, start, reason, pc, selected, ..Exit::default() });
    }

    #[inline(never)]
    fn phase_before_odd_entry(&mut self, id: TaskId) -> Phase {
        self.note_entries(id);
        match self.task(id).side {
            Side::Inside => self.unpaired(),
            Side::UserSpace => Phase::UserSpace,
            Side::Outside | Side::Untold => Phase::Handling,
        }
    }

    #[inline(never)]
    fn phase_before_odd_exit(&mut self, lane: usize, id: TaskId) -> Phase {
        self.note_entries(id);
        match self.task(id).side {
            Side::Inside => self.phase(lane),
            Side::Untold => Phase::Own,
            Side::Outside | Side::UserSpace => self.unpaired(),
        }
    }

    /// Two entries or two exits in a row: the moment of the one between is not known.
    #[cold]
    fn unpaired(&mut self) -> Phase {
        self.contradictions += 1;
        Phase::Unknown
    }

    /// A task that enters a guest is a vCPU, unless its source says otherwise.
    #[inline]
    pub(super) fn note_entries(&mut self, id: TaskId) {
        let task = &mut self.tasks[id.index()];
        if !task.has_entries {
            task.has_entries = true;
            if !task.kind_declared {
                task.kind = TaskKind::Vcpu;
            }
        }
    }

    #[inline(always)]
    pub(super) fn close_exit(&mut self, id: TaskId, finished: bool, out: &mut impl Observer) {
        let open = &mut self.tasks[id.index()].exit;
        if let Some(exit) = open {
            (exit.end, exit.finished) = (self.now, finished);
            out.exit(id, exit);
            *open = None;
        }
    }

    pub(super) fn amend_exit(&mut self, lane: usize, amend: impl FnOnce(&mut Exit)) {
        if let Some(exit) = self.cpus[lane].task.and_then(|id| self.tasks[id.index()].exit.as_mut())
        {
            exit.selected |= self.selected;
            amend(exit);
        }
    }

    pub(super) fn user_space(&mut self, lane: usize, entered: bool, out: &mut impl Observer) {
        let Some(id) = self.cpus[lane].task else { return };
        let side = if entered { Side::UserSpace } else { Side::Outside };
        let phase = match self.task(id).side {
            Side::Inside => return,
            // Signs of a way back in are also logged within the kernel, and by other threads.
            Side::Outside if !entered => return,
            Side::Untold if !entered && !self.task(id).has_entries => return,
            Side::Untold if entered => Phase::Handling,
            Side::Untold => Phase::UserSpace,
            _ => self.phase(lane),
        };
        self.note_entries(id);
        self.close_stretch(lane, phase, out);
        self.tasks[id.index()].side = side;
    }

    /// The time from the start of the halt until the task left its CPU was polling after all.
    pub(super) fn halt_waited(&mut self, lane: usize, ticks: Ticks) {
        let began = self.now.saturating_sub(ticks);
        self.amend_exit(lane, |exit| {
            let left = exit.descheduled.take().unwrap_or(0);
            let polled = left.saturating_sub(began.max(exit.start)).min(exit.handling);
            exit.handling -= polled;
            exit.polling += polled;
            exit.vain_polling += polled;
        });
    }

    /// Polling reaches back no further than the open stretch: earlier time has been told.
    pub(super) fn halt_polled(&mut self, lane: usize, ticks: Ticks, out: &mut impl Observer) {
        if self.phase(lane) == Phase::Handling {
            let began = self.now.saturating_sub(ticks).max(self.cpus[lane].since);
            self.close_stretch_at(lane, began, Phase::Handling, out);
            self.close_stretch(lane, Phase::Polling, out);
        }
    }
}
