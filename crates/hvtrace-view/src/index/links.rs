//! Pairs the two ends of each arrow: wake-ups, virtual interrupts and messages.

use foldhash::HashMap;
use hvtrace_analysis::Machine;
use hvtrace_engine::{StateSpan, TaskId, Virq, VirqStep};
use hvtrace_model::{MessageStep, RunState, TaskKey, Ticks};

/// Unmatched beginnings are forgotten when there are this many.
const OPEN_LIMIT: usize = 1 << 14;

#[derive(Clone, Copy)]
enum LinkKind {
    Wake,
    Interrupt,
    Message,
    Reply,
}

/// An arrow into `target`.
pub struct Link {
    pub target: TaskId,
    pub start: Ticks,
    pub end: Ticks,
    pub key: u64,
}

fn from_task(task: TaskId, kind: LinkKind) -> u64 {
    (task.index() as u64) << 3 | kind as u64
}

fn from_lane(lane: usize, kind: LinkKind) -> u64 {
    (lane as u64) << 3 | 4 | kind as u64
}

#[derive(Default)]
pub struct Links {
    /// The key of the wake-up that each task waits after.
    wakers: Vec<Option<u64>>,
    /// No task woke this one; the activity that follows tells on which lane it happened.
    woken: Option<TaskId>,
    /// The lane that made each interrupt pending.
    injectors: HashMap<(TaskId, u32), usize>,
    /// By token: who sent, when, and whether it has been received.
    sent: HashMap<u32, (TaskId, Ticks, bool)>,
}

impl Links {
    fn waker(&mut self, task: TaskId) -> &mut Option<u64> {
        if task.index() >= self.wakers.len() {
            self.wakers.resize(task.index() + 1, None);
        }
        &mut self.wakers[task.index()]
    }

    pub fn state(&mut self, span: &StateSpan) -> Option<Link> {
        let key = self.waker(span.task).take().filter(|_| span.is_wake_latency());
        if (span.state, span.after) == (RunState::Blocked, RunState::Runnable) {
            *self.waker(span.task) = span.waker.map(|task| from_task(task, LinkKind::Wake));
            self.woken = span.waker.is_none().then_some(span.task);
        }
        Some(Link { target: span.task, start: span.start, end: span.end, key: key? })
    }

    /// Follows each activity that can change a task's state.
    pub fn logged_on(&mut self, lane: usize) {
        if let Some(task) = self.woken.take() {
            *self.waker(task) = Some(from_lane(lane, LinkKind::Wake));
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
                let key = from_lane(self.injectors.remove(&which)?, LinkKind::Interrupt);
                return Some(Link { target: virq.task, start, end: virq.time, key });
            }
        }
        None
    }

    pub fn message(
        &mut self,
        machine: &Machine,
        actor: TaskId,
        (step, token, peer): (MessageStep, u32, Option<TaskKey>),
    ) -> Option<Link> {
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
                let key = from_task(*sender, LinkKind::Message);
                let link = Link { target: actor, start: *start, end: now, key };
                (!std::mem::replace(received, true)).then_some(link)
            }
            MessageStep::Reply => {
                let sender = self.sent.remove(&token).map(|sent| sent.0);
                let target = peer.and_then(|key| machine.find(key)).or(sender)?;
                Some(Link { target, start: now, end: now, key: from_task(actor, LinkKind::Reply) })
            }
        }
    }

    /// The other end of any arrow may be in a gap.
    pub fn forget(&mut self) {
        self.injectors.clear();
        self.sent.clear();
    }
}
