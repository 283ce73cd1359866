//! Finds delays among a machine's facts. `why`, triggers, budgets and `diff` share this definition.

mod kinds;
mod messages;

pub use kinds::{Delay, DelayKind};

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use hvtrace_model::{Activity, Code, Origin, RunState, Selector, Ticks, Totals, Trace};

use crate::{Machine, Observer};
use hvtrace_engine::{CodeId, Exit, StateSpan, TaskId, Virq, VirqStep};
use messages::Messages;

/// A recorder that runs for days must not collect them without end.
const MOST_SHUTDOWNS: usize = 4096;

/// An observer that collects delays as they end. Take them with [`Delays::drain`].
#[derive(Clone, Debug)]
pub struct Delays {
    halts: HashSet<CodeId>,
    locks: HashSet<CodeId>,
    /// Exits for a port or MMIO. The address of a read may be logged only once it has its answer.
    accesses: HashSet<CodeId>,
    messages: Messages,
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
            messages: Messages::default(),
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
    pub fn finish(&mut self, machine: &Machine) {
        self.found.extend(self.messages.unanswered(machine));
    }
}

impl Observer for Delays {
    fn state(&mut self, span: &StateSpan) {
        self.messages.state(span);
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
            &Activity::Message { step, token, peer } => {
                self.found.extend(self.messages.step(machine, origin.lane, step, token, peer));
            }
            // The reply, and the next message with it, may be in the gap.
            Activity::GapBegin | Activity::GapEnd => self.messages.forget(),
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
