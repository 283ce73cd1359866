//! Pairs the two ends of each arrow: wake-ups, virtual interrupts and messages.

use foldhash::HashMap;
use hvtrace_engine::{Machine, Moment, Period, StateSpan, TaskId, Virq, VirqStep};
use hvtrace_model::{MessageStep, RunState, TaskKey};

/// Unmatched beginnings are forgotten when there are this many.
const OPEN_LIMIT: usize = 1 << 14;

#[derive(Clone, Copy)]
enum LinkKind {
    Wake,
    Interrupt,
    Message,
    Reply,
}

#[derive(Clone, Copy)]
pub enum Sender {
    Task(TaskId),
    /// No task sent it: an interrupt's handler did, say, or the hypervisor.
    Lane(usize),
}

/// One arrow.
pub struct Link {
    pub sender: Sender,
    pub target: TaskId,
    pub period: Period,
    kind: LinkKind,
}

impl Link {
    /// Its key in the target's row.
    pub fn arriving_key(&self) -> u64 {
        let sender = match self.sender {
            Sender::Task(task) => (task.index() as u64) << 3,
            Sender::Lane(lane) => (lane as u64) << 3 | 4,
        };
        sender | self.kind as u64
    }

    /// Its key in the sender's row.
    pub fn leaving_key(&self) -> u64 {
        (self.target.index() as u64) << 3 | self.kind as u64
    }
}

#[derive(Default)]
pub struct Links {
    /// For each task that has been woken and now waits for a CPU, who woke it.
    wakers: Vec<Option<Sender>>,
    /// No task woke this one; the activity that follows tells on which lane it happened.
    woken: Option<TaskId>,
    /// The lane that made each interrupt pending.
    injectors: HashMap<(TaskId, u32), usize>,
    /// By token: who sent, when, and whether it has been received.
    sent: HashMap<u32, (TaskId, Moment, bool)>,
}

impl Links {
    fn waker(&mut self, task: TaskId) -> &mut Option<Sender> {
        if task.index() >= self.wakers.len() {
            self.wakers.resize(task.index() + 1, None);
        }
        &mut self.wakers[task.index()]
    }

    pub fn state(&mut self, span: &StateSpan) -> Option<Link> {
        let sender = self.waker(span.task).take().filter(|_| span.is_wake_latency());
        if (span.state, span.after) == (RunState::Blocked, RunState::Runnable) {
            *self.waker(span.task) = span.waker.map(Sender::Task);
            self.woken = span.waker.is_none().then_some(span.task);
        }
        Some(Link { sender: sender?, target: span.task, period: span.period, kind: LinkKind::Wake })
    }

    /// Follows each activity that can change a task's state.
    pub fn logged_on(&mut self, lane: usize) {
        if let Some(task) = self.woken.take() {
            *self.waker(task) = Some(Sender::Lane(lane));
        }
    }

    pub fn virq(&mut self, virq: &Virq) -> Option<Link> {
        let which = (virq.task, virq.code.code().value);
        if self.injectors.len() > OPEN_LIMIT {
            self.injectors.clear();
        }
        match virq.step {
            VirqStep::Injected => _ = self.injectors.entry(which).or_insert(virq.lane),
            VirqStep::Taken => {}
            VirqStep::Delivered(start) => {
                return Some(Link {
                    sender: Sender::Lane(self.injectors.remove(&which)?),
                    target: virq.task,
                    period: start.until(virq.time),
                    kind: LinkKind::Interrupt,
                });
            }
        }
        None
    }

    pub fn message(
        &mut self,
        machine: &Machine,
        lane: usize,
        (step, token, peer): (MessageStep, u32, Option<TaskKey>),
    ) -> Option<Link> {
        let actor = machine.current(lane)?;
        let now = machine.now();
        match step {
            MessageStep::Send | MessageStep::Notify => {
                if self.sent.len() > OPEN_LIMIT {
                    self.sent.clear();
                }
                self.sent.insert(token, (actor, now, false));
                None
            }
            MessageStep::Receive => {
                let (sender, start, received) = self.sent.get_mut(&token)?;
                let link = Link {
                    sender: Sender::Task(*sender),
                    target: actor,
                    period: start.until(now),
                    kind: LinkKind::Message,
                };
                (!std::mem::replace(received, true)).then_some(link)
            }
            MessageStep::Reply => {
                let sender = self.sent.remove(&token).map(|sent| sent.0);
                let target = peer.and_then(|key| machine.find_on(lane, key)).or(sender)?;
                Some(Link {
                    sender: Sender::Task(actor),
                    target,
                    period: now.until(now),
                    kind: LinkKind::Reply,
                })
            }
        }
    }

    /// The other end of any arrow may be in a gap.
    pub fn forget(&mut self) {
        self.injectors.clear();
        self.sent.clear();
    }
}
