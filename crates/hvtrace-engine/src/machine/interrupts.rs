//! Physical interrupts, and the virtual ones on their way to a guest.

use hvtrace_model::{CodeClass, Origin, RunState, Topic, VirqTarget};

use super::Machine;
use crate::facts::{Delay, DelayKind, Irq, Proviso, Sleep, Virq, VirqStep};
use crate::ids::{CodeId, TaskId};
use crate::observer::{Fact, Observer};
use crate::state::exits::{Entries, Side};
use crate::state::virqs::{Pending, Progress};
use crate::time::{Duration, Moment};

/// A hypervisor that must make a vCPU exit for an interrupt does so within this time.
const FORCED_EXIT_US: u64 = 1000;

/// Physical interrupts.
impl Machine {
    pub(super) fn irq_begin(&mut self, lane: usize, code: CodeId, out: &mut impl Observer) {
        self.note_topic(lane, Topic::Interrupts);
        self.split_guest_time(lane, out);
        if let Some(oldest) = self.irqs.begin(self.new_irq(lane, code)) {
            out.observe(Fact::Irq(&oldest));
        }
    }

    pub(super) fn irq_end(&mut self, lane: usize, code: CodeId, out: &mut impl Observer) {
        if self.irqs.is_open(lane, code) {
            self.split_guest_time(lane, out);
            self.irqs.end(lane, code, self.now, |irq| out.observe(Fact::Irq(&irq)));
            self.timers.end_firing(lane);
        }
    }

    /// An interrupt that is logged as one event, when it has ended.
    pub(super) fn whole_irq(
        &mut self,
        lane: usize,
        code: CodeId,
        ticks: Option<u32>,
        out: &mut impl Observer,
    ) {
        let start = (self.now - Duration::of(ticks.unwrap_or(0).into())).max(self.start);
        let end = ticks.map(|_| self.now);
        out.observe(Fact::Irq(&Irq { start, end, ..self.new_irq(lane, code) }));
    }

    pub(super) fn abandon_irqs(&mut self, lane: usize, out: &mut impl Observer) {
        self.irqs.abandon(lane).for_each(|irq| out.observe(Fact::Irq(&irq)));
    }

    #[inline]
    fn new_irq(&self, lane: usize, code: CodeId) -> Irq {
        Irq {
            lane,
            code,
            start: self.now,
            end: None,
            task: self.cpus[lane].holder(),
            nested: Duration::ZERO,
            was_preempted: false,
            selected: self.selected,
        }
    }

    /// An interrupt can be logged before the exit that it causes; its time is not the guest's.
    fn split_guest_time(&mut self, lane: usize, out: &mut impl Observer) {
        if self.cpus[lane].holder().is_some_and(|id| self.exits.side(id) == Side::Guest) {
            self.close_stretch(lane, self.phase(lane), out);
        }
    }
}

/// Virtual interrupts.
impl Machine {
    pub(super) fn virq_injected(
        &mut self,
        origin: &Origin,
        code: CodeId,
        target: VirqTarget,
        out: &mut impl Observer,
    ) {
        let is_for_own_vm = matches!(target, VirqTarget::InOwnVm(_) | VirqTarget::AnyInOwnVm);
        if is_for_own_vm {
            self.answer_kick(origin.lane);
        }
        if let Some(vcpu) = self.virq_target(origin, target, out) {
            if is_for_own_vm {
                self.note_injector(origin.lane, vcpu);
            }
            self.make_pending(origin.lane, vcpu, code, out);
        }
    }

    pub(super) fn virq_posted(
        &mut self,
        origin: &Origin,
        code: CodeId,
        target: VirqTarget,
        out: &mut impl Observer,
    ) {
        let Some(vcpu) = self.virq_target(origin, target, out) else { return };
        if !self.virqs.was_just_injected(vcpu, code) {
            self.virq_injected(origin, code, target, out);
        }
        self.virqs.post(vcpu, code);
        if self.may_be_in_guest(vcpu)
            && let Some(pending) = self.virqs.remove(vcpu, code)
        {
            self.deliver(origin.lane, vcpu, &Pending { injected: self.now, ..pending }, out);
        }
    }

    pub(super) fn virq_taken(&mut self, origin: &Origin, code: CodeId, out: &mut impl Observer) {
        let vcpu = self.actor(origin, out);
        self.tell_virq(origin.lane, vcpu, code, VirqStep::Taken, out);
        self.forget_virqs_before_gap(vcpu);
        self.virqs.note_logs_taking(vcpu);
        if let Some(pending) = self.virqs.remove(vcpu, code) {
            self.deliver(origin.lane, vcpu, &pending, out);
        }
    }

    pub(super) fn deliver_at_entry(&mut self, lane: usize, vcpu: TaskId, out: &mut impl Observer) {
        self.forget_virqs_before_gap(vcpu);
        while let Some(pending) = self.virqs.take_at_entry(vcpu) {
            self.deliver(lane, vcpu, &pending, out);
        }
    }

    pub(super) fn note_exit_for_virqs(&mut self, vcpu: TaskId) {
        // Only a reader that knows its hypervisor's exits can vouch that it forces one.
        let forces_exits = self.system_of(vcpu).rules().halts_are_classed;
        let recently =
            if forces_exits { self.microseconds_ago(FORCED_EXIT_US) } else { self.start };
        self.virqs.exit(vcpu, recently);
    }

    /// At the end of the trace, takes the interrupts whose vCPU has never entered its guest since.
    pub(super) fn find_undelivered_virqs(&mut self, vcpu: TaskId) {
        self.forget_virqs_before_gap(vcpu);
        for pending in self.virqs.pending(vcpu).to_vec() {
            let awaits_entry = matches!(pending.progress, Progress::AwaitsEntry | Progress::Posted);
            if awaits_entry && pending.selected && self.owes_entry(vcpu, pending.injected) {
                let period = pending.injected.until(self.now);
                self.note_delay(Delay {
                    code: Some(pending.code),
                    finished: false,
                    proviso: Some(Proviso::CpusTraced),
                    ..Delay::new(DelayKind::InterruptLatency, vcpu, period, self.last_lane(vcpu))
                });
            }
        }
    }

    /// Whether the trace proves that a vCPU should have entered its guest since `injected`.
    fn owes_entry(&self, vcpu: TaskId, injected: Moment) -> bool {
        let system = self.system_of(vcpu);
        let shows_deliveries =
            self.virqs.logs_taking(vcpu) || system.declares(Topic::VirtualInterrupts);
        let span = self.open_span(vcpu);
        let Some(open) = self.exits.open(vcpu) else { return false };
        let rests =
            self.is_halt(open) || self.class(open.exit.reason) == Some(CodeClass::Hypercall);
        // A parked vCPU has interrupts masked: it is woken, and rests again without an entry.
        let may_be_parked = rests
            && span.state != RunState::Runnable
            && (span.period.start > injected || !system.records(Topic::Wakeups));
        shows_deliveries
            && system.shows_entries()
            && !matches!(span.state, RunState::Unknown | RunState::Offline)
            && !may_be_parked
            && span.sleep != Some(Sleep::Paused)
            && !open.details.is_signalled
            && !self.is_stopping(open)
    }

    fn virq_target(
        &mut self,
        origin: &Origin,
        target: VirqTarget,
        out: &mut impl Observer,
    ) -> Option<TaskId> {
        match target {
            VirqTarget::Running => Some(self.actor(origin, out)),
            VirqTarget::Task(key) => Some(self.intern(key, origin.source)),
            _ => self.addressee(origin.lane, target),
        }
    }

    /// The vCPU that `lane` means, if `target` gives its hardware id.
    pub(super) fn addressee(&self, lane: usize, target: VirqTarget) -> Option<TaskId> {
        match (target, self.current(lane)) {
            (VirqTarget::InOwnVm(address), Some(sender)) => {
                self.identities.vcpu_in_vm_of(sender, address)
            }
            (VirqTarget::InOwnVm(address), None) | (VirqTarget::InAnyVm(address), _) => {
                self.identities.only_vcpu(self.cpus[lane].system(), address)
            }
            (VirqTarget::Running | VirqTarget::Task(_) | VirqTarget::AnyInOwnVm, _) => None,
        }
    }

    fn make_pending(&mut self, lane: usize, vcpu: TaskId, code: CodeId, out: &mut impl Observer) {
        self.note_topic(lane, Topic::VirtualInterrupts);
        self.tell_virq(lane, vcpu, code, VirqStep::Injected, out);
        self.forget_virqs_before_gap(vcpu);
        let progress =
            if self.may_be_in_guest(vcpu) { Progress::AwaitsExit } else { Progress::AwaitsEntry };
        let pending = Pending { code, injected: self.now, selected: self.selected, progress };
        self.virqs.inject(vcpu, pending);
    }

    fn may_be_in_guest(&self, vcpu: TaskId) -> bool {
        match self.exits.side(vcpu) {
            Side::Guest => true,
            Side::Unknown => {
                matches!(self.states.of(vcpu).known(), RunState::Running | RunState::Unknown)
            }
            Side::Hypervisor | Side::Vmm => self.exits.entries(vcpu) == Entries::Missing,
        }
    }

    fn deliver(&mut self, lane: usize, vcpu: TaskId, pending: &Pending, out: &mut impl Observer) {
        let Pending { code, injected, selected, .. } = *pending;
        let step = VirqStep::Delivered(injected);
        out.observe(Fact::Virq(&Virq { lane, task: vcpu, code, time: self.now, step, selected }));
        if selected && out.wants_delays() {
            let period = injected.until(self.now);
            let delay = Delay::new(DelayKind::InterruptLatency, vcpu, period, Some(lane));
            self.note_delay(Delay { code: Some(code), ..delay });
        }
    }

    fn tell_virq(
        &self,
        lane: usize,
        task: TaskId,
        code: CodeId,
        step: VirqStep,
        out: &mut impl Observer,
    ) {
        let selected = self.selected;
        out.observe(Fact::Virq(&Virq { lane, task, code, time: self.now, step, selected }));
    }

    /// The guest may have taken them in the gap.
    fn forget_virqs_before_gap(&mut self, vcpu: TaskId) {
        self.virqs.forget_before(vcpu, self.system_of(vcpu).last_gap_end());
    }
}
