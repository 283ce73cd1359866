//! Finds delays among a machine's facts. `why`, triggers, budgets and `diff` share this definition.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use hvtrace_model::{
    Activity, AddressSpace, Code, MessageStep, Origin, RunState, Selector, TaskKey, Ticks, Topic,
    Totals, Trace,
};
use serde::{Deserialize, Serialize};

use crate::machine::{CodeId, Exit, StateSpan, TaskId, Virq, VirqStep};
use crate::{Machine, Observer};

/// A recorder that runs for days must not collect them without end.
const MOST_SHUTDOWNS: usize = 4096;

/// A way of being late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelayKind {
    /// From a wake-up until the task runs.
    WakeLatency,
    /// From losing a CPU while runnable until getting one back.
    Preempted,
    /// A vCPU sleeps inside an exit that needs a device, memory or the VMM.
    BlockedInHost,
    /// From a virtual interrupt's injection until it reaches the guest.
    InterruptLatency,
    /// The CPU time of one exit, halt polling aside.
    LongExit,
    /// From sending a message until its reply.
    MessageRoundTrip,
    /// A thread waits for a lock.
    LockWait,
}

impl DelayKind {
    /// Every kind, in the order of its discriminant.
    pub const ALL: [Self; 7] = [
        Self::WakeLatency,
        Self::Preempted,
        Self::BlockedInHost,
        Self::InterruptLatency,
        Self::LongExit,
        Self::MessageRoundTrip,
        Self::LockWait,
    ];

    /// The name in JSON, triggers and rules.
    pub const fn name(self) -> &'static str {
        match self {
            Self::WakeLatency => "wake_latency",
            Self::Preempted => "preempted",
            Self::BlockedInHost => "blocked_in_host",
            Self::InterruptLatency => "interrupt_latency",
            Self::LongExit => "long_exit",
            Self::MessageRoundTrip => "message_round_trip",
            Self::LockWait => "lock_wait",
        }
    }

    /// The events without which there is no such delay.
    pub(crate) const fn topic(self) -> Topic {
        match self {
            Self::WakeLatency => Topic::Wakeups,
            Self::Preempted | Self::LockWait => Topic::Scheduling,
            Self::BlockedInHost | Self::LongExit => Topic::Exits,
            Self::InterruptLatency => Topic::VirtualInterrupts,
            Self::MessageRoundTrip => Topic::Messages,
        }
    }

    /// Whether it is a thread's wait for another, and not for a CPU or a hypervisor.
    pub const fn is_between_threads(self) -> bool {
        matches!(self, Self::MessageRoundTrip | Self::LockWait)
    }

    /// Whether its delays have a code, which a rule's `reason` can name.
    pub(crate) const fn has_reason(self) -> bool {
        !matches!(self, Self::WakeLatency | Self::Preempted | Self::MessageRoundTrip)
    }

    /// Whether the task was runnable, and only lacked a CPU.
    pub(crate) fn is_wait_for_cpu(self) -> bool {
        matches!(self, Self::WakeLatency | Self::Preempted)
    }

    /// The inverse of [`DelayKind::name`].
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// One time that a task was late.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Delay {
    pub kind: DelayKind,
    /// It may be anonymous; see [`Machine::resolve`].
    pub task: TaskId,
    pub start: Ticks,
    pub end: Ticks,
    /// `end - start`, but for an exit only its time on a CPU.
    pub duration: Ticks,
    /// The lane that it waited for or happened on.
    pub lane: Option<usize>,
    /// The exit's reason, the interrupt, or the state of a lock wait.
    pub code: Option<CodeId>,
    /// What the exit touched.
    pub access: Option<(AddressSpace, u64)>,
    /// The server that replied, or else the one that has the message.
    pub peer: Option<TaskId>,
    /// If not, a gap or the end of the trace cut it short.
    pub finished: bool,
}

/// An observer that collects delays as they end. Take them with [`Delays::drain`].
#[derive(Clone, Debug)]
pub struct Delays {
    halts: HashSet<CodeId>,
    locks: HashSet<CodeId>,
    /// Exits for a port or MMIO. The address of a read may be logged only once it has its answer.
    accesses: HashSet<CodeId>,
    /// Each client's message that has no reply yet.
    sent: HashMap<TaskId, Sent>,
    /// By token, the latest of those clients whose message nobody has taken.
    untaken: HashMap<u32, TaskId>,
    /// The exits in which vCPUs ended, and those that an earlier pass found.
    shutdowns: Vec<Delay>,
    foreseen: HashMap<TaskId, Ticks>,
    /// For each task, whether it has waited for a CPU.
    waited: Vec<bool>,
    /// Tasks whose waits for a CPU are left out, because they also run where the trace cannot see.
    unseen: BTreeSet<TaskId>,
    /// For each kind, whether the trace has such a delay, even one that is left out.
    occurs: [bool; DelayKind::ALL.len()],
    found: Vec<Delay>,
}

#[derive(Clone, Copy, Debug)]
struct Sent {
    time: Ticks,
    token: u32,
    lane: usize,
    addressee: Option<TaskKey>,
    receiver: Option<TaskId>,
    /// The client has woken since, as after a timeout or a signal, so it may no longer wait.
    woke: bool,
}

/// The codes with one of `words` in their label. Sources name these things, but do not class them.
fn codes_named(trace: &Trace, words: &[&str]) -> HashSet<CodeId> {
    let mut codes = HashSet::default();
    for (index, source) in trace.sources().iter().enumerate() {
        for (set, labels) in
            (0..=u16::MAX).zip(&source.code_sets).map(|(set, it)| (set, &it.labels))
        {
            let fits = |label: &str| {
                let mut parts = label.split(|c: char| !c.is_ascii_alphanumeric());
                parts.any(|part| words.iter().any(|word| word.eq_ignore_ascii_case(part)))
            };
            let named = labels.iter().filter(|(_, label)| fits(label));
            codes.extend(named.map(|(&value, _)| CodeId::new(index, Code::new(set, value as u32))));
        }
    }
    codes
}

impl Delays {
    /// For the facts of `trace`.
    pub fn new(trace: &Trace) -> Self {
        Self {
            halts: codes_named(trace, &["hlt", "halt", "wfi", "wfe", "wfx", "mwait", "idle"]),
            locks: codes_named(trace, &["mutex", "rwlock", "lock"]),
            accesses: codes_named(trace, &["io", "ioio", "npf", "ept"]),
            sent: HashMap::default(),
            untaken: HashMap::default(),
            shutdowns: Vec::new(),
            foreseen: HashMap::default(),
            waited: Vec::new(),
            unseen: BTreeSet::new(),
            occurs: Default::default(),
            found: Vec::new(),
        }
    }

    /// Takes in the sources that a growing trace has gained.
    pub(crate) fn reshape(&mut self, trace: &Trace) {
        let Self { halts, locks, accesses, .. } = Self::new(trace);
        (self.halts, self.locks, self.accesses) = (halts, locks, accesses);
    }

    /// Whether an exit is the guest's own wish to rest.
    #[inline]
    pub fn is_halt(&self, reason: Option<CodeId>) -> bool {
        reason.is_some_and(|reason| self.halts.contains(&reason))
    }

    /// Whether any delay waits to be taken.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    /// The delays that have ended since the last call. An idle task's are among them: it "waits"
    /// whenever its CPU works, so callers leave out tasks of that kind.
    #[inline]
    pub fn drain(&mut self) -> impl Iterator<Item = Delay> {
        self.found.drain(..)
    }

    /// One delay that has ended, for a caller that cannot hold on to [`Delays::drain`].
    #[inline]
    pub fn pop(&mut self) -> Option<Delay> {
        self.found.pop().inspect(|delay| self.occurs[delay.kind as usize] = true)
    }

    /// The exits in which a vCPU ended: the latest few.
    pub(crate) fn shutdowns(&self) -> &[Delay] {
        &self.shutdowns
    }

    pub(crate) fn unseen(&self) -> &BTreeSet<TaskId> {
        &self.unseen
    }

    pub(crate) fn occurs(&self, kind: DelayKind) -> bool {
        self.occurs[kind as usize]
    }

    /// As [`crate::replay`], into the observer that `start` makes.
    ///
    /// Only the whole trace shows that a wait was part of its VM's shutdown, or that its task also
    /// runs on CPUs that are not traced. So it is read again, without them, if there were any of
    /// the first, or if `reports_waits` is true of a task of the second.
    pub fn replay<O: Observer + AsMut<Self>>(
        trace: &Trace,
        selector: &Selector,
        start: impl Fn() -> O,
        reports_waits: impl Fn(&O, &Machine, TaskId) -> bool,
    ) -> (O, Machine, Totals) {
        let mut observer = start();
        let (machine, totals) = crate::replay(trace, selector, &mut observer);
        let (waited, mut unseen) =
            (std::mem::take(&mut observer.as_mut().waited), machine.unseen_tasks());
        let misleads = |&task: &TaskId| {
            waited.get(task.index()) == Some(&true) && reports_waits(&observer, &machine, task)
        };
        if !unseen.iter().any(misleads) {
            unseen.clear();
        }
        let shutdowns = &observer.as_mut().shutdowns;
        if unseen.is_empty() && shutdowns.iter().all(|exit| exit.end - exit.start <= exit.duration)
        {
            return (observer, machine, totals);
        }
        let foreseen = shutdowns.iter().map(|exit| (exit.task, exit.start)).collect();
        drop((observer, machine));
        let mut observer = start();
        let delays = observer.as_mut();
        (delays.foreseen, delays.unseen) = (foreseen, unseen);
        let (machine, totals) = crate::replay(trace, selector, &mut observer);
        (observer, machine, totals)
    }

    /// Whether the sources have a state that means a wait for a lock.
    pub(crate) fn knows_locks(&self) -> bool {
        !self.locks.is_empty()
    }

    /// Adds the messages that still wait for a reply, once `machine` has finished.
    pub(crate) fn finish(&mut self, machine: &Machine) {
        let mut sent = Vec::from_iter(self.sent.drain());
        sent.retain(|(client, sent)| !sent.woke && !machine.task(machine.resolve(*client)).ended);
        sent.sort_by_key(|&(client, _)| client);
        self.found.extend(sent.into_iter().map(|(client, sent)| Delay {
            peer: sent.receiver.or_else(|| machine.find(sent.addressee?)),
            finished: false,
            ..Delay::new(
                DelayKind::MessageRoundTrip,
                client,
                sent.time,
                machine.now(),
                Some(sent.lane),
            )
        }));
    }

    fn forget_message(&mut self, client: TaskId) -> Option<Sent> {
        let sent = self.sent.remove(&client)?;
        if self.untaken.get(&sent.token) == Some(&client) {
            self.untaken.remove(&sent.token);
        }
        Some(sent)
    }

    fn message(&mut self, machine: &Machine, lane: usize, activity: &Activity) {
        let (&Activity::Message { step, token, peer }, Some(actor)) =
            (activity, machine.current(lane))
        else {
            return;
        };
        if step == MessageStep::Send {
            self.forget_message(actor);
            let time = machine.now();
            self.sent.insert(
                actor,
                Sent { time, token, lane, addressee: peer, receiver: None, woke: false },
            );
            self.untaken.insert(token, actor);
        } else if step == MessageStep::Receive {
            if let Some(sent) = self.untaken.remove(&token).and_then(|it| self.sent.get_mut(&it)) {
                sent.receiver = Some(actor);
            }
        } else if step == MessageStep::Reply {
            let by_token = || {
                self.sent
                    .iter()
                    .filter(|(_, sent)| sent.token == token)
                    .map(|(&client, sent)| (sent.time, client))
                    .min()
            };
            let client =
                peer.map_or_else(|| by_token().map(|oldest| oldest.1), |key| machine.find(key));
            if let Some(client) = client
                && let Some(Sent { time: start, .. }) = self.forget_message(client)
            {
                let delay = Delay::new(
                    DelayKind::MessageRoundTrip,
                    client,
                    start,
                    machine.now(),
                    Some(lane),
                );
                self.found.push(Delay { peer: Some(actor), ..delay });
            }
        }
    }
}

impl Delay {
    /// Whether it is a message that had no reply when the trace ended.
    pub(crate) fn is_unanswered(&self) -> bool {
        self.kind == DelayKind::MessageRoundTrip && !self.finished
    }

    #[inline]
    fn new(kind: DelayKind, task: TaskId, start: Ticks, end: Ticks, lane: Option<usize>) -> Self {
        let duration = end - start;
        Self {
            kind,
            task,
            start,
            end,
            duration,
            lane,
            code: None,
            access: None,
            peer: None,
            finished: true,
        }
    }
}

impl Observer for Delays {
    fn state(&mut self, span: &StateSpan) {
        if span.state == RunState::Blocked
            && matches!(span.after, RunState::Runnable | RunState::Running)
            && let Some(sent) = self.sent.get_mut(&span.task)
        {
            sent.woke |= span.start >= sent.time;
        }
        let (kind, code) = match (span.state, span.before) {
            (RunState::Runnable, RunState::Blocked | RunState::Offline) => {
                (DelayKind::WakeLatency, None)
            }
            (RunState::Runnable, _) => (DelayKind::Preempted, None),
            (RunState::Blocked, _) if span.needs_host && !self.is_halt(span.reason) => {
                (DelayKind::BlockedInHost, span.reason)
            }
            (RunState::Blocked, _) if span.why.is_some_and(|why| self.locks.contains(&why)) => {
                (DelayKind::LockWait, span.why)
            }
            // Without an end, it is more likely a VM that was paused or shut down.
            (RunState::Offline, _)
                if matches!(span.after, RunState::Runnable | RunState::Running)
                    && (span.needs_host
                        || span.reason.is_some_and(|it| self.accesses.contains(&it))) =>
            {
                (DelayKind::BlockedInHost, span.reason)
            }
            _ => return,
        };
        if kind.is_wait_for_cpu() {
            self.waited.resize(self.waited.len().max(span.task.index() + 1), false);
            self.waited[span.task.index()] = true;
        }
        if self.foreseen.get(&span.task).is_some_and(|&since| span.start >= since)
            || (kind.is_wait_for_cpu() && self.unseen.contains(&span.task))
        {
            self.occurs[kind as usize] = true;
            return;
        }
        let finished = match span.state {
            RunState::Runnable => span.is_wake_latency() || span.is_preemption(),
            _ => span.after != RunState::Unknown,
        };
        self.found.push(Delay {
            code,
            finished,
            ..Delay::new(kind, span.task, span.start, span.end, span.lane)
        });
    }

    #[inline]
    fn exit(&mut self, task: TaskId, exit: &Exit) {
        if exit.selected {
            self.found.push(Delay {
                duration: exit.handling + exit.user_space,
                code: exit.reason,
                access: exit.access.map(|(space, address, _)| (space, address)),
                finished: exit.finished,
                ..Delay::new(DelayKind::LongExit, task, exit.start, exit.end, Some(exit.lane))
            });
        }
    }

    fn virq(&mut self, virq: &Virq) {
        if let (VirqStep::Delivered(start), true) = (virq.step, virq.selected) {
            let delay = Delay::new(
                DelayKind::InterruptLatency,
                virq.task,
                start,
                virq.time,
                Some(virq.lane),
            );
            self.found.push(Delay { code: Some(virq.code), ..delay });
        }
    }

    #[inline]
    fn activity(&mut self, machine: &Machine, origin: &Origin, _: Ticks, activity: &Activity) {
        match activity {
            Activity::Message { .. } => self.message(machine, origin.lane, activity),
            // The reply, and the next message with it, may be in the gap.
            Activity::GapBegin | Activity::GapEnd => {
                self.sent.clear();
                self.untaken.clear();
            }
            // The exit in which a vCPU ends is its VM's shutdown: no guest waits for it.
            Activity::TaskEnded(_) | Activity::GroupEnded(_) => {
                let is_last = |it: &mut Delay| {
                    it.kind == DelayKind::LongExit && !it.finished && machine.task(it.task).ended
                };
                self.shutdowns.extend(self.found.extract_if(.., is_last));
                self.shutdowns.drain(..self.shutdowns.len().saturating_sub(MOST_SHUTDOWNS));
            }
            _ => {}
        }
    }
}
