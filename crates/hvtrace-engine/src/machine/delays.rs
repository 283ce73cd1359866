//! Decides which spans and exits are delays.

use hvtrace_model::{CodeClass, RunState, Topic};

use super::{Cutoff, Machine};
use crate::facts::{Delay, DelayKind, Evidence, Grounds, Proviso, Sleep, StateSpan};
use crate::ids::TaskId;
use crate::observer::{Fact, Observer};
use crate::state::exits::{OpenExit, Side};
use crate::time::Duration;

/// An exit that never ends has hung if it lasts this long. A shorter one may be its VMM's orderly
/// end, or an ordinary one that the trace happened to end in.
const HANG_US: u64 = 100_000;
/// A VMM pauses its vCPUs as it shuts down, but not for this long.
const LONGEST_SHUTDOWN_PAUSE_US: u64 = 1_000_000;
/// An exit holds at most so many delays back. Past that, they are told at once.
const MOST_HELD: usize = 64;
/// A recorder that runs for days must not collect them without end.
const MOST_SHUTDOWNS: usize = 4096;

impl Machine {
    #[inline]
    pub(super) fn note_delay(&mut self, mut delay: Delay) {
        // With CPUs missing, only what a task did without leaving its CPU is certain.
        if delay.kind != DelayKind::LongExit && self.system_of(delay.task).lacks_cpus() {
            delay.proviso.get_or_insert(Proviso::CpusTraced);
        }
        self.delays.push(delay);
        if let Some(lane) = self.guest_lane(delay.task) {
            self.pass_on_to_guest(lane, &delay);
        }
    }

    pub(super) fn tell_delays(&mut self, out: &mut impl Observer) {
        let delays = self.take_delays();
        for delay in &delays {
            out.observe(Fact::Delay(self, delay));
        }
        self.reuse_room_for_delays(delays);
    }

    #[inline]
    pub(crate) fn has_delays(&self) -> bool {
        !self.delays.is_empty()
    }

    #[inline]
    pub(crate) fn take_delays(&mut self) -> Vec<Delay> {
        std::mem::take(&mut self.delays)
    }

    #[inline]
    pub(crate) fn reuse_room_for_delays(&mut self, mut told: Vec<Delay>) {
        told.clear();
        self.delays = told;
    }

    /// While a host holds a vCPU back, the guest's thread on it seems to run, but is late too.
    fn pass_on_to_guest(&mut self, lane: usize, delay: &Delay) {
        let kind = match delay.kind {
            DelayKind::WakeLatency | DelayKind::Preempted => DelayKind::Preempted,
            DelayKind::BlockedInHost | DelayKind::Paused => delay.kind,
            DelayKind::PageWait if !delay.is_asynchronous => delay.kind,
            _ => return,
        };
        let cpu = &self.cpus[lane];
        if let Some(thread) = cpu.holder()
            && !self.is_idle(thread)
            && cpu.held_since() <= delay.period.start
        {
            self.delays.push(Delay { kind, task: thread, lane: Some(lane), ..*delay });
        }
    }

    #[inline]
    pub(super) fn find_delay_in_span(&mut self, span: &StateSpan, sleep_grounds: Grounds) {
        let is_woken = matches!(span.after, RunState::Runnable | RunState::Running);
        if span.state == RunState::Blocked && is_woken {
            self.messages.note_woken(span.task, span.period.start);
        }
        let Some(kind) = self.kind_of_delay(span) else { return };
        let mut delay = Delay::new(kind, span.task, span.period, span.lane);
        if span.state == RunState::Runnable {
            delay.finished = span.is_wake_latency() || span.is_preemption();
            delay.lane = self.lane_pulled_from(span).or(span.lane);
            // Without switches, a thread can run and sleep again, and log nothing.
            let may_run_unseen = !self.system_of(span.task).records(Topic::Scheduling)
                && self.task(span.task).tid().is_some();
            delay.proviso =
                Some(if may_run_unseen { Proviso::SleepsShown } else { Proviso::CpusTraced });
        } else {
            delay.finished = span.after != RunState::Unknown;
            if !self.system_of(span.task).records(Topic::Scheduling) {
                delay.proviso = Some(Proviso::SleepsShown);
            }
            delay.is_inferred = sleep_grounds.evidence != Evidence::Measured;
            delay.code = match kind {
                DelayKind::LockWait => span.why,
                _ => span.reason.filter(|_| kind.has_reason()),
            };
        }
        // How its exit ends may show that this was part of a halt, or of a shutdown. A VMM's device
        // also logs its handler only when that returns.
        if self.exits.open(span.task).is_none() {
            self.note_delay(delay);
        } else if self.exits.hold(delay) == MOST_HELD {
            self.release_held(span.task);
        }
    }

    /// Where each CPU has its own queue, a preempted task stays on its old one until a CPU that has
    /// nothing more to do takes it. Whatever that CPU did before is no cause of the wait.
    #[inline]
    fn lane_pulled_from(&self, span: &StateSpan) -> Option<usize> {
        if !span.migrates || !span.is_preemption() {
            return None;
        }
        let old = self.last_lane(span.task)?;
        let departure = self.cpus[span.lane?].departure()?;
        let had_nothing_to_do =
            departure.state != RunState::Runnable || self.is_idle(departure.task);
        let stayed = self.system_of(span.task).rules().never_idles_with_work
            && !self.cpus[old].went_idle_since(span.period.start);
        (had_nothing_to_do && stayed).then_some(old)
    }

    #[inline]
    fn kind_of_delay(&self, span: &StateSpan) -> Option<DelayKind> {
        if span.state == RunState::Runnable {
            let was_asleep = matches!(span.before, RunState::Blocked | RunState::Offline);
            let kind = if was_asleep { DelayKind::WakeLatency } else { DelayKind::Preempted };
            return (!self.is_idle(span.task)).then_some(kind);
        }
        let is_in_exit = self.exits.open(span.task).is_some();
        match span.sleep? {
            Sleep::Chosen => None,
            // Without an end, it is more likely a VM that was paused or shut down.
            Sleep::ForDevice if span.state == RunState::Offline => {
                let is_woken = matches!(span.after, RunState::Runnable | RunState::Running);
                is_woken.then_some(DelayKind::BlockedInHost)
            }
            Sleep::ForDevice | Sleep::InKernel => is_in_exit.then_some(DelayKind::BlockedInHost),
            // The fault that it waits for will be a delay of its own when the page is there.
            Sleep::ForPage if self.memory.has_faults(span.task) => None,
            Sleep::ForPage => Some(DelayKind::PageWait),
            Sleep::ForLock => Some(DelayKind::LockWait),
            // A VM is paused while it is built, and while it is taken down.
            Sleep::Paused => {
                let is_being_built =
                    self.last_lane(span.task).is_none() && span.period.start > self.start;
                (!is_being_built && !self.task(span.task).ended).then_some(DelayKind::Paused)
            }
            Sleep::Throttled => Some(DelayKind::Preempted),
        }
    }

    /// The task's open exit has just been given its end.
    #[inline]
    pub(super) fn find_delays_in_exit(&mut self, id: TaskId, cutoff: Option<Cutoff>) {
        let Some(open) = self.exits.open(id) else { return };
        let exit = &open.exit;
        let mut delay = Delay {
            duration: exit.handling + exit.user_space,
            code: exit.reason,
            access: exit.access.map(|(space, address, _)| (space, address)),
            finished: exit.finished,
            proviso: self.proviso_on_exit(id, open),
            ..Delay::new(DelayKind::LongExit, id, exit.period, Some(exit.lane))
        };
        if delay.proviso == Some(Proviso::HaltsShown) && self.may_have_polled(id, open) {
            delay.duration = Duration::ZERO;
        }
        let is_selected = exit.selected;
        if let Some(cutoff @ (Cutoff::TaskEnd | Cutoff::TraceEnd)) = cutoff {
            let Some(last) = self.judge_last_exit(delay, cutoff) else { return };
            delay = last;
        }
        if !self.exits.held(id).is_empty() {
            self.release_held(id);
        }
        if is_selected && !self.is_idle(id) {
            self.delays.push(delay);
        }
    }

    fn release_held(&mut self, id: TaskId) {
        while let Some(delay) = self.exits.pop_held(id) {
            self.note_delay(delay);
        }
    }

    /// A halt may outlast the history from which the delays before it could be explained.
    #[inline]
    pub(super) fn release_held_before_halt(&mut self, id: TaskId) {
        let rests = |open: &OpenExit| self.is_halt(open) && !open.details.is_signalled;
        if !self.exits.held(id).is_empty() && self.exits.open(id).is_some_and(rests) {
            self.release_held(id);
        }
    }

    #[inline]
    fn proviso_on_exit(&self, id: TaskId, open: &OpenExit) -> Option<Proviso> {
        let system = self.system_of(id);
        if self.is_halt(open) && !open.details.is_halt_timed {
            return Some(Proviso::HaltsShown);
        }
        if system.records(Topic::Scheduling) {
            return None;
        }
        // Without switches, its time includes any sleep, and any work on a CPU that is not traced.
        if system.lacks_cpus() {
            return Some(Proviso::CpusTraced);
        }
        let cannot_rest = match self.class(open.exit.reason) {
            _ if self.is_halt(open) => false,
            Some(CodeClass::Hypercall) => false,
            Some(_) => true,
            None => {
                open.exit.access.is_some()
                    || (system.rules().halts_are_classed
                        && self.codes.knows_halts_among(open.exit.reason))
            }
        };
        // A signal may have led to a pause.
        let may_rest = !cannot_rest || open.details.is_signalled;
        Some(if may_rest { Proviso::SleepsShown } else { Proviso::CpusTraced })
    }

    /// Whether a halt whose polling no event has timed may have polled all the same.
    fn may_have_polled(&self, id: TaskId, open: &OpenExit) -> bool {
        self.system_of(id).rules().halts_poll
            && (!open.exit.finished || open.exit.descheduled.is_some())
    }

    /// Judges an exit that its vCPU never came back from. Returns nothing for a shutdown.
    #[cold]
    fn judge_last_exit(&mut self, mut delay: Delay, cutoff: Cutoff) -> Option<Delay> {
        let id = delay.task;
        let open = *self.exits.open(id)?;
        if let Some(error) = self.fatal_error(&open) {
            self.exits.take_held(id);
            let duration = delay.period.length();
            let hung_asleep = duration - delay.duration;
            return Some(Delay {
                duration,
                hung_asleep,
                error: Some(error),
                proviso: None,
                ..delay
            });
        }
        if self.is_shutdown(id, &open, cutoff) {
            self.note_shutdown(&delay);
            return None;
        }
        if self.is_parked(id, &open) {
            self.exits.discard_held(id, DelayKind::Paused);
        }
        if self.may_have_quit(id, &open) {
            delay.proviso = Some(Proviso::SleepsShown);
        }
        let sleeps = self.exits.held(id).iter().filter(|held| {
            DelayKind::BlockedInHost.includes(held)
                && self.upholds(id, held.proviso)
                && !self.system_of(id).lacks_cpus()
        });
        let asleep: Duration = sleeps.map(|held| held.duration).sum();
        if asleep >= self.rate.microseconds(HANG_US) {
            delay.hung_asleep = asleep;
            delay.duration += asleep;
        }
        Some(delay)
    }

    /// A pause stops all of a VM's vCPUs. One that sleeps for good while another goes on has been
    /// unplugged.
    fn is_parked(&self, id: TaskId, open: &OpenExit) -> bool {
        let is_inferred_pause = |held: &Delay| held.kind == DelayKind::Paused && held.is_inferred;
        let later = open.exit.period.start + self.rate.microseconds(HANG_US);
        let mut siblings = self.group(id).into_iter().flat_map(|group| group.members());
        self.exits.held(id).iter().any(is_inferred_pause)
            && siblings.any(|&sibling| self.exits.latest_start(sibling) > later)
    }

    /// Without the scheduler's events, a VMM that has quit looks like one that hangs, unless another
    /// of its vCPUs goes on.
    fn may_have_quit(&self, id: TaskId, open: &OpenExit) -> bool {
        // An access may have gone to the VMM with no record of that.
        let may_be_in_vmm = self.exits.side(id) == Side::Vmm
            || (self.task(id).tid().is_some()
                && self.class(open.exit.reason) == Some(CodeClass::DeviceAccess));
        if !may_be_in_vmm || self.system_of(id).records(Topic::Scheduling) {
            return false;
        }
        let later = open.exit.period.start + self.rate.microseconds(HANG_US);
        let goes_on =
            |other| self.exits.latest_start(other) > later && self.may_share_owner(id, other);
        later >= self.now || !self.tasks().any(|(other, _)| goes_on(other))
    }

    fn is_shutdown(&self, id: TaskId, open: &OpenExit, cutoff: Cutoff) -> bool {
        if self.is_power_off(open) || self.is_vm_stopping(id) {
            return true;
        }
        // Its VMM called it out of the guest or out of a halt, or the guest called for the end.
        let was_called_out = open.details.is_signalled
            || self.is_halt(open)
            || matches!(
                self.class(open.exit.reason),
                Some(CodeClass::Interrupt | CodeClass::Hypercall)
            );
        let is_short = open.exit.period.length() < self.rate.microseconds(HANG_US);
        cutoff == Cutoff::TaskEnd && (was_called_out || is_short)
    }

    /// No guest waits for its shutdown, so the delays in that exit are none, but for a real pause.
    fn note_shutdown(&mut self, exit: &Delay) {
        let longest = self.rate.microseconds(LONGEST_SHUTDOWN_PAUSE_US);
        for delay in self.exits.take_held(exit.task) {
            if delay.kind == DelayKind::Paused && (!delay.is_inferred || delay.duration > longest) {
                self.note_delay(delay);
            }
        }
        if self.shutdowns.len() == MOST_SHUTDOWNS {
            self.shutdowns.remove(0);
        }
        self.shutdowns.push((exit.task, exit.period));
    }
}
