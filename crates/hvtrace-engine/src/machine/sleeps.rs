//! Says why a task sleeps. Only a sleep that the task did not choose can be a delay.

use hvtrace_model::{AddressSpace, CodeClass, ConditionKind, RunState, Topic};

use super::Machine;
use crate::facts::{Evidence, Grounds, Sleep};
use crate::ids::{CodeId, TaskId};
use crate::state::exits::{OpenExit, Side};
use crate::state::restraints::Scope;
use crate::time::Period;

/// A VMM often signals a vCPU and then keeps it waiting for a lock. A longer sleep is a pause.
const SHORTEST_INFERRED_PAUSE_US: u64 = 20_000;
/// A signal is taken to have stopped a thread of an unknown process only this soon after it.
const SIGNAL_REACH_US: u64 = 100_000;

impl Machine {
    /// The task that last left `lane` sleeps in this kernel function.
    pub(super) fn slept_in(&mut self, lane: usize, function: CodeId) {
        self.note_topic(lane, Topic::SleepStacks);
        if let Some(departure) = self.cpus[lane].departure() {
            self.states.note_function(departure.task, function);
        }
    }

    /// For a task that has been blocked or offline during `period`.
    #[inline]
    pub(super) fn classify_sleep(&self, id: TaskId, period: Period) -> (Sleep, Grounds) {
        let state = self.states.of(id);
        let why = self.class(state.why());
        let function = self.class(state.function());
        let is_stopped = [why, function].contains(&Some(CodeClass::Paused));
        if let Some(grounds) = self.announced_pause(id, period) {
            return (Sleep::Paused, grounds);
        }
        if is_stopped {
            let grounds = self.stop_signal_before(id, period);
            let stopped_in = state.function().or(state.why());
            return (Sleep::Paused, Grounds { detail: grounds.detail.or(stopped_in), ..grounds });
        }
        if why == Some(CodeClass::Throttled) {
            return (Sleep::Throttled, Grounds { detail: state.why(), ..Grounds::default() });
        }
        if state.logged() == RunState::Offline
            && let Some(grounds) = self.restraint_on_task(id, ConditionKind::Throttled, period)
        {
            return (Sleep::Throttled, grounds);
        }
        let waits_for_memory =
            function == Some(CodeClass::MemoryFault) || self.memory.is_reclaiming(id);
        let sleep = match (self.exits.open(id), why) {
            _ if waits_for_memory => Sleep::ForPage,
            (Some(open), _) => self.classify_sleep_in_exit(id, open, period),
            (None, Some(CodeClass::LockWait)) => Sleep::ForLock,
            (None, Some(CodeClass::Uninterruptible)) => Sleep::InKernel,
            (None, _) => Sleep::Chosen,
        };
        let evidence =
            if sleep == Sleep::Paused { Evidence::SleptAfterSignal } else { Evidence::Measured };
        (sleep, Grounds { evidence, ..Grounds::default() })
    }

    fn classify_sleep_in_exit(&self, id: TaskId, open: &OpenExit, period: Period) -> Sleep {
        let state = self.states.of(id);
        let why = self.class(state.why());
        let reason = self.class(open.exit.reason);
        let is_in_vmm = self.exits.side(id) == Side::Vmm;
        let is_interruptible = why != Some(CodeClass::Uninterruptible);
        let knows_every_halt = self.system_of(id).rules().halts_are_classed;

        if self.is_stopping(open) {
            return Sleep::Chosen;
        }
        if state.logged() == RunState::Offline {
            // The address of a read may be logged only once it has its answer, so the reason counts.
            let is_access =
                matches!(reason, Some(CodeClass::DeviceAccess | CodeClass::MemoryFault));
            let waits_for_device = is_access || is_in_vmm || open.touches_device_or_memory();
            return if waits_for_device { Sleep::ForDevice } else { Sleep::Chosen };
        }
        if open.details.is_signalled && is_interruptible {
            if self.is_vm_stopping(id) {
                return Sleep::Chosen;
            }
            if period.length() >= self.rate.microseconds(SHORTEST_INFERRED_PAUSE_US) {
                return Sleep::Paused;
            }
        }
        if self.is_halt(open) && is_interruptible {
            return Sleep::Chosen;
        }
        if knows_every_halt && !is_in_vmm && self.is_page_fault(open) {
            return Sleep::ForPage;
        }
        if state.function().is_some() || open.details.penalty.is_some() {
            return Sleep::InKernel;
        }
        if is_in_vmm || open.touches_device_or_memory() {
            return Sleep::ForDevice;
        }
        match (why, reason) {
            (Some(CodeClass::LockWait), _) => Sleep::ForLock,
            _ if !knows_every_halt => Sleep::Chosen,
            (_, Some(CodeClass::DeviceAccess)) => Sleep::ForDevice,
            _ if !is_interruptible => Sleep::InKernel,
            // A guest may ask to sleep in a hypercall. It parks a vCPU by sending it an interrupt.
            (_, Some(CodeClass::Hypercall | CodeClass::Interrupt)) => Sleep::Chosen,
            _ if self.codes.knows_halts_among(open.exit.reason) => Sleep::InKernel,
            _ => Sleep::Chosen,
        }
    }

    /// Whether an exit is the guest's own wish to rest.
    #[inline]
    pub(super) fn is_halt(&self, open: &OpenExit) -> bool {
        open.details.is_halt || self.codes.is_halt(open.exit.reason)
    }

    pub(super) fn is_page_fault(&self, open: &OpenExit) -> bool {
        let is_fault = open.details.is_fault
            || self.class(open.exit.reason) == Some(CodeClass::MemoryFault)
            || matches!(open.exit.access, Some((AddressSpace::Memory, ..)));
        is_fault && !open.touches_device()
    }

    pub(super) fn is_power_off(&self, open: &OpenExit) -> bool {
        open.details.is_power_off || self.class(open.exit.reason) == Some(CodeClass::PowerOff)
    }

    /// The error that an exit has met, if its vCPU cannot go on from that.
    pub(super) fn fatal_error(&self, open: &OpenExit) -> Option<CodeId> {
        let is_fatal = self.class(open.exit.reason) == Some(CodeClass::Fatal);
        open.details.error.or(open.exit.reason.filter(|_| is_fatal))
    }

    pub(super) fn is_stopping(&self, open: &OpenExit) -> bool {
        self.is_power_off(open) || self.fatal_error(open).is_some()
    }

    /// A VMM pauses the other vCPUs when one powers off or fails.
    pub(super) fn is_vm_stopping(&self, id: TaskId) -> bool {
        self.stopping.iter().any(|&other| {
            self.exits.open(other).is_some_and(|open| self.is_stopping(open))
                && self.may_share_owner(id, other)
        })
    }

    /// The pause that an event announced, if that covers most of `period`.
    #[inline]
    fn announced_pause(&self, id: TaskId, period: Period) -> Option<Grounds> {
        if self.restraints.is_empty() {
            return None;
        }
        if let Some(grounds) = self.restraint_on_task(id, ConditionKind::Paused, period) {
            return Some(grounds);
        }
        let own_group = self.control_group_of(id);
        let is_signalled = self.exits.open(id).is_some_and(|open| open.details.is_signalled);
        self.restraints.frozen_control_groups().iter().find_map(|&frozen| {
            // Where the vCPU's control group is unknown, it shows by the signal that a freezer sends.
            let is_inside =
                own_group.map_or(is_signalled, |own| self.control_groups.is_within(own, frozen));
            self.mostly_held(Scope::ControlGroup(frozen), ConditionKind::Paused, period)
                .filter(|_| is_inside)
        })
    }

    /// A restraint on the task itself or on its VM, if that covers most of `period`.
    fn restraint_on_task(
        &self,
        id: TaskId,
        kind: ConditionKind,
        period: Period,
    ) -> Option<Grounds> {
        let on_group = || self.mostly_held(Scope::Group(self.task(id).group()?), kind, period);
        self.mostly_held(Scope::Task(id), kind, period).or_else(on_group)
    }

    fn mostly_held(&self, scope: Scope, kind: ConditionKind, period: Period) -> Option<Grounds> {
        let mut parts = self.restraints.during(scope, kind, period, true);
        let (_, grounds) = parts.find(|(part, _)| part.length() > period.length() / 2)?;
        Some(grounds)
    }

    /// The signal that has told this very task to stop, since it last got a CPU. One CPU may log
    /// that order, and another that the task goes offline.
    pub(super) fn order_to_stop(&self, id: TaskId) -> Option<CodeId> {
        let arrived = self.states.of(id).last_arrival();
        let mut recent = self.restraints.signals().take_while(|signal| signal.time >= arrived);
        recent.find(|signal| signal.target == id).map(|signal| signal.signal)
    }

    /// Who stopped a task at the start of `period`, and with which signal, as far as is known.
    fn stop_signal_before(&self, id: TaskId, period: Period) -> Grounds {
        let recently = period.start - self.rate.microseconds(SIGNAL_REACH_US);
        let signal = self.restraints.signals().find(|signal| {
            let groups = self.task(id).group().zip(self.task(signal.target).group());
            let reaches_it = match groups {
                _ if signal.target == id => true,
                Some((own, targeted)) => own == targeted,
                None => signal.time >= recently,
            };
            reaches_it && signal.time <= period.start
        });
        Grounds {
            detail: signal.map(|signal| signal.signal),
            by: signal.and_then(|signal| signal.sender),
            ..Grounds::default()
        }
    }
}
