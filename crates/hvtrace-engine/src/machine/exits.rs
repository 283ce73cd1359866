//! Guest entries and exits, the way through the VMM, and halts.

use hvtrace_model::{AddressSpace, CodeClass, Origin, RunState, TaskKind, Ticks, Topic};

use super::spans::SpanEnd;
use super::{Cutoff, Machine};
use crate::facts::{DelayKind, Exit, Phase, Switch, SwitchStep};
use crate::ids::{CodeId, TaskId};
use crate::observer::{Fact, Observer};
use crate::state::exits::{Entries, Side};
use crate::time::{Duration, Moment};

const HALT_BEGINS_WITHIN_US: u64 = 1000;

impl Machine {
    #[inline(always)]
    pub(super) fn guest_entry(&mut self, origin: &Origin, out: &mut impl Observer) {
        let lane = origin.lane;
        let id = self.holder(origin, out);
        let phase = match self.exits.side(id) {
            Side::Hypervisor if self.exits.entries(id) == Entries::Seen => Phase::Handling,
            _ => self.phase_before_odd_entry(id),
        };
        self.close_stretch(lane, phase, out);
        self.close_exit(id, None, out);
        self.exits.set_side(id, Side::Guest);

        self.cpus[lane].end_switch();
        if let Some(departure) = self.cpus[lane].take_departure()
            && self.task(id).kind == TaskKind::Vcpu
        {
            let step = SwitchStep::Entered(departure.time);
            out.observe(Fact::Switch(&Switch { lane, time: self.now, step }));
        }
        if self.open_irq(lane).is_some() {
            self.abandon_irqs(lane, out);
        }
        if !self.virqs.pending(id).is_empty() {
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
        let lane = origin.lane;
        let id = self.holder(origin, out);
        let phase = match self.exits.side(id) {
            Side::Guest if self.open_irq(lane).is_none() => Phase::Own,
            _ => self.phase_before_odd_exit(lane, id),
        };
        self.close_stretch(lane, phase, out);
        self.close_exit(id, Some(Cutoff::MissingRecords), out);
        self.cpus[lane].take_departure();
        let period = self.now.until(self.now);
        let selected = self.selected;
        self.exits.begin(id, Exit { lane, period, reason, pc, selected, ..Exit::default() });
        if !self.virqs.pending(id).is_empty() {
            self.note_exit_for_virqs(id);
        }
    }

    #[inline(never)]
    fn phase_before_odd_entry(&mut self, id: TaskId) -> Phase {
        self.note_enters_guest(id);
        self.exits.note_entries(id, Entries::Seen);
        self.systems.get_mut(self.task(id).system).note_entry();
        match self.exits.side(id) {
            // Two entries in a row: the moment of the exit between them is not known.
            Side::Guest => {
                self.states.count_contradiction();
                Phase::Unknown
            }
            Side::Vmm => Phase::UserSpace,
            Side::Hypervisor | Side::Unknown => Phase::Handling,
        }
    }

    #[inline(never)]
    fn phase_before_odd_exit(&mut self, lane: usize, id: TaskId) -> Phase {
        self.note_enters_guest(id);
        let side = self.exits.side(id);
        let system = self.systems.get_mut(self.cpus[lane].system());
        // A reader that knows every halt also knows whether entries were recorded.
        let is_second_exit = matches!(side, Side::Hypervisor | Side::Vmm);
        let may_lack_entries =
            !system.declares(Topic::Exits) && self.exits.entries(id) != Entries::Seen;
        if may_lack_entries && (is_second_exit || system.rules().halts_are_classed) {
            self.exits.note_entries(id, Entries::Missing);
            system.note_exit_without_entry();
        }
        match side {
            Side::Guest => self.phase(lane),
            Side::Unknown => Phase::Own,
            Side::Hypervisor | Side::Vmm if may_lack_entries => Phase::Unknown,
            // Two exits in a row: the moment of the entry between them is not known.
            Side::Hypervisor | Side::Vmm => {
                self.states.count_contradiction();
                Phase::Unknown
            }
        }
    }

    pub(super) fn note_enters_guest(&mut self, id: TaskId) {
        if !self.exits.has_entries(id) {
            self.exits.note_entries(id, Entries::Expected);
            self.identities.note_enters_guest(id);
        }
    }

    /// Tells the task's open exit. With no `cutoff`, an entry has ended it.
    #[inline(always)]
    pub(super) fn close_exit(
        &mut self,
        id: TaskId,
        cutoff: Option<Cutoff>,
        out: &mut impl Observer,
    ) {
        let Some(open) = self.exits.stamp_end(id, self.now, cutoff.is_none()) else { return };
        out.observe(Fact::Exit(id, &open.exit));
        if out.wants_delays() {
            self.find_delays_in_exit(id, cutoff);
        }
        self.exits.clear(id);
    }

    pub(super) fn exit_reason(&mut self, lane: usize, reason: CodeId) {
        if let Some(id) = self.cpus[lane].holder() {
            self.exits.note_reason(id, reason, self.selected);
        }
    }

    pub(super) fn exit_detail(&mut self, lane: usize, detail: CodeId) {
        let Some(id) = self.cpus[lane].holder() else { return };
        let Some(class) = self.class(Some(detail)) else { return };
        self.exits.note_detail(id, detail, class);
        if matches!(class, CodeClass::PowerOff | CodeClass::Fatal) {
            self.stopping.retain(|&other| other != id && self.exits.open(other).is_some());
            self.stopping.push(id);
        }
    }

    #[inline]
    pub(super) fn exit_access(
        &mut self,
        lane: usize,
        access: (AddressSpace, u64, Option<bool>),
        out: &mut impl Observer,
    ) {
        let Some(id) = self.cpus[lane].holder() else { return };
        self.exits.note_access(id, access, self.selected);
        if out.wants_delays() {
            self.look_for_kick(lane, id);
        }
    }

    pub(super) fn user_space(&mut self, lane: usize, entered: bool, out: &mut impl Observer) {
        let Some(id) = self.cpus[lane].holder() else { return };
        let phase = match (self.exits.side(id), entered) {
            (Side::Guest, _) => return,
            // Signs of a way back in are also logged within the kernel, and by other threads.
            (Side::Hypervisor, false) => return,
            (Side::Unknown, false) if !self.exits.has_entries(id) => return,
            (Side::Unknown, false) => Phase::UserSpace,
            (Side::Unknown, true) => Phase::Handling,
            (Side::Hypervisor | Side::Vmm, _) => self.phase(lane),
        };
        self.note_enters_guest(id);
        self.close_stretch(lane, phase, out);
        if entered {
            self.exits.set_side(id, Side::Vmm);
        } else {
            self.exits.set_side(id, Side::Hypervisor);
            self.exits.note_back_from_vmm(id);
        }
    }

    /// A halt ends that only polled.
    pub(super) fn halt_polled(&mut self, lane: usize, ticks: Ticks, out: &mut impl Observer) {
        let Some(id) = self.cpus[lane].holder() else { return };
        self.relabel_halt(lane, self.now - Duration::of(ticks), Phase::Polling, out);
        self.note_halt_end(lane, id, self.now);
    }

    /// A halt ends that slept.
    pub(super) fn halt_waited(&mut self, lane: usize, ticks: Ticks, out: &mut impl Observer) {
        let Some(id) = self.cpus[lane].holder() else { return };
        let began = self.now - Duration::of(ticks);
        let kept_cpu = self.exits.open(id).is_some_and(|open| open.exit.descheduled.is_none());
        if kept_cpu && !self.system_of_lane(lane).shows_states() {
            self.test_halt_against_exit(id, began);
            // This is the only sign that the vCPU slept. What its CPU did meanwhile is not known.
            self.relabel_halt(lane, began, Phase::Unknown, out);
            self.insert_sleep(lane, id, began, out);
        } else if kept_cpu {
            // It was woken as it was about to sleep.
            self.relabel_halt(lane, began, Phase::Polling, out);
        }
        self.note_halt_end(lane, id, began);
    }

    /// A halt begins soon after its exit. Otherwise that exit was on a CPU that is not traced.
    fn test_halt_against_exit(&mut self, id: TaskId, began: Moment) {
        let soon = self.rate.microseconds(HALT_BEGINS_WITHIN_US);
        if self.open_exit(id).is_some_and(|exit| began - exit.period.start > soon) {
            self.states.contradict(id);
        }
    }

    /// A halt reaches back no further than the open stretch: earlier time has been told.
    fn relabel_halt(&mut self, lane: usize, began: Moment, phase: Phase, out: &mut impl Observer) {
        if self.phase(lane) == Phase::Handling {
            let began = began.max(self.cpus[lane].stretch_start());
            self.close_stretch_at(lane, began, Phase::Handling, out);
            self.close_stretch(lane, phase, out);
        }
    }

    /// Tells that a task which seemed to run has slept from `began` until now.
    fn insert_sleep(&mut self, lane: usize, id: TaskId, began: Moment, out: &mut impl Observer) {
        let began = began.max(self.states.of(id).since());
        self.close_span(id, SpanEnd::at(began, RunState::Blocked), out);
        self.enter_state(id, RunState::Blocked, None);
        let end = SpanEnd { lane: Some(lane), ..SpanEnd::at(self.now, RunState::Running) };
        self.close_span(id, end, out);
        self.enter_state(id, RunState::Running, None);
    }

    fn note_halt_end(&mut self, lane: usize, id: TaskId, began: Moment) {
        self.systems.get_mut(self.cpus[lane].system()).note_halt_end();
        // A guest can halt in an exit of another reason, as when it resumes a guest of its own.
        if !self.exits.held(id).is_empty()
            && self.exits.open(id).is_some_and(|it| !self.is_halt(it))
        {
            self.exits.discard_held(id, DelayKind::BlockedInHost);
        }
        self.exits.note_halt_end(id, began, self.selected);
    }
}
