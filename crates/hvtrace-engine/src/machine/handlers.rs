//! Interrupts and calls: what is open, and how beginnings pair with ends.

use hvtrace_model::Origin;

use super::tasks::Side;
use super::{Call, CodeId, Irq, Machine, Observer, TaskId, Virq, VirqStep};

/// How many interrupts or calls may be open at once. Beyond it the oldest is taken to have no end,
/// so that a source which logs none cannot make the machine grow.
const OPEN_LIMIT: usize = 16;

impl Machine {
    pub(super) fn irq_begin(&mut self, lane: usize, code: CodeId, out: &mut impl Observer) {
        self.split_guest_time(lane, out);
        let task = self.cpus[lane].task;
        let irqs = &mut self.cpus[lane].irqs;
        if irqs.len() == OPEN_LIMIT {
            out.irq(&irqs.remove(0));
        }
        irqs.push(Irq {
            lane,
            code,
            start: self.now,
            end: None,
            task,
            nested: 0,
            selected: self.selected,
        });
    }

    pub(super) fn irq_end(&mut self, lane: usize, code: CodeId, out: &mut impl Observer) {
        let same = |open: &Irq| open.code.code().value == code.code().value;
        let Some(depth) = self.cpus[lane].irqs.iter().rposition(same) else { return };
        self.split_guest_time(lane, out);
        let irqs = &mut self.cpus[lane].irqs;
        irqs[depth].end = Some(self.now);
        let ticks = self.now - irqs[depth].start;
        irqs.drain(depth..).rev().for_each(|irq| out.irq(&irq));
        if let Some(outer) = irqs.last_mut() {
            outer.nested += ticks;
        }
    }

    /// An interrupt can be logged before the exit that it causes; its time is not the guest's.
    fn split_guest_time(&mut self, lane: usize, out: &mut impl Observer) {
        if self.cpus[lane].task.is_some_and(|id| self.task(id).side == Side::Inside) {
            self.close_stretch(lane, self.phase(lane), out);
        }
    }

    pub(super) fn whole_irq(
        &mut self,
        lane: usize,
        code: CodeId,
        ticks: Option<u32>,
        out: &mut impl Observer,
    ) {
        let start = self.now.saturating_sub(ticks.unwrap_or(0).into()).max(self.start);
        out.irq(&Irq {
            lane,
            code,
            start,
            end: ticks.map(|_| self.now),
            task: self.cpus[lane].task,
            nested: 0,
            selected: self.selected,
        });
    }

    pub(super) fn abandon_irqs(&mut self, lane: usize, out: &mut impl Observer) {
        self.cpus[lane].irqs.drain(..).rev().for_each(|irq| out.irq(&irq));
    }

    #[inline]
    fn open_call(&mut self, origin: &Origin, code: CodeId, out: &mut impl Observer) -> Call {
        let task = self.actor(origin, out);
        Call { lane: origin.lane, task, code, start: self.now, end: None, selected: self.selected }
    }

    #[inline]
    pub(super) fn call(&mut self, origin: &Origin, code: CodeId, out: &mut impl Observer) {
        let call = self.open_call(origin, code, out);
        out.call(&call);
    }

    pub(super) fn call_begin(&mut self, origin: &Origin, code: CodeId, out: &mut impl Observer) {
        let call = self.open_call(origin, code, out);
        let calls = &mut self.tasks[call.task.index()].calls;
        if calls.len() == OPEN_LIMIT {
            out.call(&calls.remove(0));
        }
        calls.push(call);
    }

    pub(super) fn call_end(&mut self, lane: usize, out: &mut impl Observer) {
        if let Some(call) = self.current(lane).and_then(|id| self.tasks[id.index()].calls.pop()) {
            out.call(&Call { end: Some(self.now), ..call });
        }
    }

    /// Tells a task's open exit and calls as unfinished.
    pub(super) fn abandon_work(&mut self, id: TaskId, out: &mut impl Observer) {
        self.close_exit(id, false, out);
        let task = &mut self.tasks[id.index()];
        task.side = Side::Untold;
        task.calls.drain(..).rev().for_each(|call| out.call(&call));
        task.pending_virqs.clear();
    }

    /// The guest may have taken them in the gap.
    fn forget_virqs_before_gap(&mut self, task: TaskId) {
        let pending = &mut self.tasks[task.index()].pending_virqs;
        pending.retain(|&(_, injected, _)| injected >= self.last_gap);
    }

    pub(super) fn virq_injected(
        &mut self,
        lane: usize,
        task: TaskId,
        code: CodeId,
        out: &mut impl Observer,
    ) {
        let (time, selected) = (self.now, self.selected);
        out.virq(&Virq { lane, task, code, time, step: VirqStep::Injected, selected });
        self.forget_virqs_before_gap(task);
        let pending = &mut self.tasks[task.index()].pending_virqs;
        // Injecting a pending interrupt again adds nothing: its wait began with the first.
        if pending.iter().all(|&(other, ..)| other != code) {
            if pending.len() == OPEN_LIMIT {
                pending.remove(0);
            }
            pending.push((code, time, selected));
        }
    }

    pub(super) fn virq_taken(&mut self, origin: &Origin, code: CodeId, out: &mut impl Observer) {
        let (lane, time, task) = (origin.lane, self.now, self.actor(origin, out));
        out.virq(&Virq { lane, task, code, time, step: VirqStep::Taken, selected: self.selected });
        self.forget_virqs_before_gap(task);
        let record = &mut self.tasks[task.index()];
        record.logs_virq_taken = true;
        let same = |&(other, ..): &(CodeId, _, _)| other.code().value == code.code().value;
        if let Some(index) = record.pending_virqs.iter().position(same) {
            let (code, injected, selected) = record.pending_virqs.remove(index);
            out.virq(&Virq {
                lane,
                task,
                code,
                time,
                step: VirqStep::Delivered(injected),
                selected,
            });
        }
    }

    pub(super) fn deliver_at_entry(&mut self, lane: usize, task: TaskId, out: &mut impl Observer) {
        self.forget_virqs_before_gap(task);
        let (time, record) = (self.now, &mut self.tasks[task.index()]);
        if !record.logs_virq_taken {
            for (code, injected, selected) in record.pending_virqs.drain(..) {
                out.virq(&Virq {
                    lane,
                    task,
                    code,
                    time,
                    step: VirqStep::Delivered(injected),
                    selected,
                });
            }
        }
    }
}
