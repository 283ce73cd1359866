//! Calls, messages and timers: what a task asks for, and when it gets the answer.

use hvtrace_model::{MessageStep, Origin, TaskKey, Ticks, Topic};

use super::Machine;
use crate::facts::{Call, Delay, DelayKind, Proviso};
use crate::ids::{CodeId, TaskId};
use crate::observer::{Fact, Observer};
use crate::state::messages::Sent;
use crate::time::Duration;

/// Calls.
impl Machine {
    #[inline]
    pub(super) fn call(&mut self, origin: &Origin, code: CodeId, out: &mut impl Observer) {
        let call = self.new_call(origin, code, out);
        out.observe(Fact::Call(&call));
    }

    pub(super) fn call_begin(&mut self, origin: &Origin, code: CodeId, out: &mut impl Observer) {
        let call = self.new_call(origin, code, out);
        if let Some(oldest) = self.calls.begin(call) {
            out.observe(Fact::Call(&oldest));
        }
    }

    pub(super) fn call_end(&mut self, lane: usize, out: &mut impl Observer) {
        if let Some(call) = self.current(lane).and_then(|task| self.calls.pop(task)) {
            out.observe(Fact::Call(&Call { end: Some(self.now), ..call }));
        }
    }

    #[inline]
    fn new_call(&mut self, origin: &Origin, code: CodeId, out: &mut impl Observer) -> Call {
        let task = self.actor(origin, out);
        Call { selected: self.selected, ..Call::new(origin.lane, task, code, self.now) }
    }
}

/// Messages.
impl Machine {
    pub(super) fn message(
        &mut self,
        lane: usize,
        step: MessageStep,
        token: u32,
        peer: Option<TaskKey>,
    ) {
        let Some(actor) = self.current(lane) else { return };
        match step {
            MessageStep::Send => {
                let time = self.now;
                let sent =
                    Sent { time, token, lane, addressee: peer, receiver: None, has_woken: false };
                self.messages.send(actor, sent);
            }
            MessageStep::Receive => self.messages.receive(actor, token),
            MessageStep::Reply => {
                let client = match peer {
                    Some(key) => self.find_on(lane, key),
                    None => self.messages.oldest_client(token),
                };
                let Some(client) = client else { return };
                let Some(sent) = self.messages.remove(client) else { return };
                let period = sent.time.until(self.now);
                let delay = Delay::new(DelayKind::MessageRoundTrip, client, period, Some(lane));
                self.note_delay(Delay { peer: Some(actor), ..delay });
            }
            MessageStep::Notify => {}
        }
    }

    /// At the end of the trace, takes the messages whose clients still wait.
    pub(super) fn find_unanswered_messages(&mut self) {
        for (client, sent) in self.messages.take_all() {
            if sent.has_woken || self.task(self.resolve(client)).ended {
                continue;
            }
            let period = sent.time.until(self.now);
            self.note_delay(Delay {
                peer: sent.receiver.or_else(|| self.find_on(sent.lane, sent.addressee?)),
                finished: false,
                ..Delay::new(DelayKind::MessageRoundTrip, client, period, Some(sent.lane))
            });
        }
    }
}

/// Timers.
impl Machine {
    pub(super) fn timer_set(&mut self, lane: usize, timer: u64, due_ns: u64, out: &impl Observer) {
        self.note_topic(lane, Topic::Timers);
        if let Some(thread) = self.current(lane).filter(|_| out.wants_delays()) {
            self.timers.set(self.cpus[lane].system(), timer, thread, due_ns);
        }
    }

    pub(super) fn timer_fired(&mut self, lane: usize, timer: u64, now_ns: u64) {
        self.timers.end_firing(lane);
        if let Some((thread, due_ns)) = self.timers.take(self.cpus[lane].system(), timer) {
            // The timer has a clock of its own, so only its lateness carries over to the trace's.
            let late = std::time::Duration::from_nanos(now_ns.saturating_sub(due_ns));
            self.timers.begin_firing(lane, thread, self.now - self.rate.convert(late));
        }
    }

    /// A task has just got a CPU.
    #[inline]
    pub(super) fn find_timer_latency(&mut self, lane: usize, id: TaskId) {
        if let Some(due) = self.timers.take_due(id) {
            let delay = Delay::new(DelayKind::TimerLatency, id, due.until(self.now), Some(lane));
            self.note_delay(Delay { proviso: Some(Proviso::CpusTraced), ..delay });
        }
    }

    /// A thread has measured its own lateness.
    pub(super) fn timer_late(&mut self, origin: &Origin, ticks: Ticks, out: &mut impl Observer) {
        self.note_topic(origin.lane, Topic::Timers);
        let thread = self.actor(origin, out);
        self.identities.note_measures_latency(thread);
        if out.wants_delays() {
            let period = (self.now - Duration::of(ticks)).until(self.now);
            self.note_delay(Delay::new(DelayKind::TimerLatency, thread, period, Some(origin.lane)));
        }
    }
}
