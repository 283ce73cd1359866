//! Recognises a guest's kick, the requests that it leads to, and the interrupt that answers it.
//! [`crate::state::io`] has the picture.

use hvtrace_model::{CodeClass, ConditionKind, RequestStep, RunState, TaskKind, Topic};

use super::Machine;
use super::conditions::tell;
use crate::facts::{Delay, DelayKind, Grounds, Proviso};
use crate::ids::{CodeId, TaskId};
use crate::observer::Observer;
use crate::state::exits::Side;
use crate::state::io::{Doorbell, Kick, Request};

/// A kernel thread that injects an interrupt for a worker does so within this time.
const HANDOVER_US: u64 = 1000;

/// Kicks.
impl Machine {
    /// A kick is a write to a device that wakes a thread. Either may be logged first.
    #[inline]
    pub(super) fn look_for_kick(&mut self, lane: usize, vcpu: TaskId) {
        let Some(open) = self.exits.open(vcpu) else { return };
        let Some(doorbell) = open.written_register() else { return };
        // A worker that is awake needs no waking, so it is known only by its doorbell.
        let is_awake = |&worker: &TaskId| {
            matches!(self.states.of(worker).known(), RunState::Running | RunState::Runnable)
        };
        let known_worker = || self.io.worker_behind(vcpu, doorbell).filter(is_awake);
        if let Some(worker) = open.details.woke.or_else(known_worker) {
            self.begin_kick(lane, vcpu, worker, doorbell);
        }
    }

    /// `waker` has woken `woken` from a sleep.
    #[inline]
    pub(super) fn follow_io_through_wake(&mut self, lane: usize, waker: TaskId, woken: TaskId) {
        if self.task(woken).kind != TaskKind::Thread {
            return;
        }
        if self.task(waker).kind != TaskKind::Vcpu {
            if self.io.kick_of(waker).is_some() {
                self.io.involve(waker, woken);
            }
            return;
        }
        // Whatever it does next is for this wake-up, and not for a kick that it had put aside.
        if self.io.kick_of(woken).is_some_and(Kick::is_dormant) {
            self.abandon_kick(woken);
        }
        if self.exits.side(waker) == Side::Hypervisor && self.may_share_owner(waker, woken) {
            self.exits.note_woke(waker, woken);
            self.look_for_kick(lane, waker);
        }
    }

    fn begin_kick(&mut self, lane: usize, vcpu: TaskId, worker: TaskId, doorbell: Doorbell) {
        if let Some(earlier) = self.io.kick_of(worker) {
            let is_untouched = !earlier.is_dormant()
                && earlier.finished_requests.is_empty()
                && self.states.of(worker).known() == RunState::Runnable;
            // The next interrupt will answer the earlier kick too.
            if is_untouched || earlier.has_requests_in_flight() {
                return;
            }
            self.abandon_kick(worker);
        }
        self.io.begin_kick(Kick::new(vcpu, worker, doorbell, lane, self.now));
    }

    /// A thread has fallen asleep, which may leave its kick with nobody at work on it.
    #[inline]
    pub(super) fn note_worker_asleep(&mut self, thread: TaskId) {
        let Some(kick) = self.io.kick_of(thread) else { return };
        let process = self.task(kick.worker()).group();
        let is_at_work = |&other: &TaskId| {
            let state = self.states.of(other);
            let is_own = other == kick.worker()
                || (process.is_some() && self.task(other).group() == process);
            let is_held = self.class(state.why()) == Some(CodeClass::Uninterruptible);
            is_own && (state.logged() != RunState::Blocked || is_held)
        };
        if !kick.has_requests_in_flight() && !kick.threads.iter().any(is_at_work) {
            self.io.note_dormant(thread, self.now);
        }
    }

    /// The task on `lane` injects an interrupt into its own VM.
    pub(super) fn answer_kick(&mut self, lane: usize) {
        let Some(sender) = self.current(lane) else { return };
        if self.task(sender).kind != TaskKind::Thread || self.open_irq(lane).is_some() {
            return;
        }
        self.identities.note_does_io(sender);
        let Some(kick) = self.io.end_kick(sender) else { return };
        let worker = kick.worker();
        self.identities.note_serves(worker, kick.vcpu);
        self.io.learn_doorbell(&kick);
        let is_plain = kick.is_plain(self.microseconds_ago(HANDOVER_US));
        let only_slept = kick.is_dormant() && kick.finished_requests.is_empty();
        if !(is_plain || only_slept) || self.states.of(worker).was_contradicted() {
            return self.let_requests_stand(kick);
        }
        let proviso = (!is_plain).then_some(Proviso::RequestShown);
        self.note_delay(Delay { proviso, ..self.delay_of_kick(&kick) });
    }

    fn delay_of_kick(&self, kick: &Kick) -> Delay {
        let period = kick.start.until(self.now);
        Delay {
            access: Some(kick.doorbell),
            peer: Some(kick.worker()),
            is_asynchronous: true,
            ..Delay::new(DelayKind::IoLatency, kick.vcpu, period, Some(kick.lane))
        }
    }

    /// Where a trace gives no processes, only its interrupts show whom a thread does I/O for.
    pub(super) fn note_injector(&mut self, lane: usize, vcpu: TaskId) {
        let Some(sender) = self.current(lane).filter(|_| self.open_irq(lane).is_none()) else {
            return;
        };
        let task = self.task(sender);
        if task.kind == TaskKind::Thread && task.group().is_none() && task.has_issued_requests() {
            self.identities.note_serves(sender, vcpu);
        }
    }

    #[inline]
    pub(super) fn abandon_kick(&mut self, thread: TaskId) {
        if let Some(kick) = self.io.end_kick(thread) {
            self.let_requests_stand(kick);
        }
    }

    /// No interrupt can be tied to this kick, so each of its requests is a delay by itself.
    fn let_requests_stand(&mut self, kick: Kick) {
        for delay in kick.finished_requests {
            self.note_delay(Delay { task: kick.vcpu, ..delay });
        }
    }
}

/// Requests to block devices.
impl Machine {
    pub(super) fn request(
        &mut self,
        lane: usize,
        device: CodeId,
        position: u64,
        step: RequestStep,
        out: &mut impl Observer,
    ) {
        self.note_topic(lane, Topic::BlockRequests);
        match step {
            RequestStep::Issued if self.io.issue_queued(device, position) => {}
            RequestStep::Queued | RequestStep::Issued => {
                self.begin_request(lane, device, position, step == RequestStep::Issued);
            }
            RequestStep::Completed => {
                if let Some(request) = self.io.remove_request(device, position) {
                    self.end_request(request, true, out);
                }
            }
        }
    }

    fn begin_request(&mut self, lane: usize, device: CodeId, position: u64, is_issued: bool) {
        // A handler issues requests for anyone, whichever task it has interrupted.
        let owner =
            self.current(lane).filter(|&it| !self.is_idle(it) && self.open_irq(lane).is_none());
        let Some(owner) = owner else {
            self.io.remove_request(device, position);
            return;
        };
        // A vCPU that has not entered its guest yet is known by its number.
        let is_vcpu = self.is_vcpu(owner) || self.task(owner).vcpu_number().is_some();
        let is_io =
            !self.memory.is_reclaiming(owner) && (!is_vcpu || self.exits.side(owner) == Side::Vmm);
        self.io.add_request(
            position,
            Request { device, owner, lane, start: self.now, is_issued, is_io },
        );
        if is_io && !is_vcpu {
            self.identities.note_issues_requests(owner);
            if let Some(kick) = self.io.attach_request(owner) {
                self.let_requests_stand(kick);
            }
        }
    }

    fn end_request(&mut self, request: Request, finished: bool, out: &mut impl Observer) {
        let Request { device, owner, lane, start, .. } = request;
        let period = start.until(self.now);
        let grounds = Grounds { detail: Some(device), ..Grounds::default() };
        tell(owner, ConditionKind::WaitingForDisk, period, grounds, out);
        // A vCPU that is still in the same exit has slept for it, which is a delay already.
        let is_awaited = self.open_exit(owner).is_some_and(|exit| exit.period.start <= start);
        // So has any thread that sleeps for a page: the request brings that page in.
        let is_for_page =
            self.class(self.states.of(owner).function()) == Some(CodeClass::MemoryFault);
        if !request.is_io || is_awaited || is_for_page || !out.wants_delays() {
            return;
        }
        let victim = self.identities.served_vcpu(owner).unwrap_or(owner);
        let delay = Delay {
            code: Some(device),
            peer: Some(owner),
            finished,
            is_asynchronous: true,
            is_inferred: true,
            proviso: (!finished).then_some(Proviso::CpusTraced),
            ..Delay::new(DelayKind::IoLatency, victim, period, Some(lane))
        };
        if let Some(delay) = self.io.finish_request(owner, delay) {
            self.note_delay(delay);
        }
    }

    /// At the end of the trace, takes the kicks that are stuck and the requests that no disk has
    /// finished.
    pub(super) fn find_unfinished_io(&mut self, out: &mut impl Observer) {
        for kick in self.io.take_kicks() {
            if kick.has_requests_in_flight() {
                self.identities.note_serves(kick.worker(), kick.vcpu);
            } else if self.is_stuck(&kick) {
                let delay = self.delay_of_kick(&kick);
                self.note_delay(Delay {
                    finished: false,
                    proviso: Some(Proviso::CpusTraced),
                    ..delay
                });
                continue;
            }
            self.let_requests_stand(kick);
        }
        for request in self.io.take_issued() {
            if self.contradictions() == 0 && !self.task(request.owner).ended {
                self.end_request(request, false, out);
            }
        }
    }

    /// Whether its worker is in a sleep of the kernel's that no mere lack of input could cause, as
    /// on a file server that has died.
    fn is_stuck(&self, kick: &Kick) -> bool {
        let worker = self.states.of(kick.worker());
        let sleeps = worker.known() == RunState::Blocked
            && self.class(worker.why()) == Some(CodeClass::Uninterruptible);
        sleeps && !kick.is_dormant() && !self.task(kick.vcpu).ended && self.contradictions() == 0
    }

    /// A gap may hide the end of any kick or request.
    pub(super) fn forget_io(&mut self) {
        for kick in self.io.take_kicks() {
            self.let_requests_stand(kick);
        }
        self.io.forget_requests();
    }
}
