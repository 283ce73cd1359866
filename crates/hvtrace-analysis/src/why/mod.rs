//! Why a task was late: the worst delays split into causes, who delays whom, and known patterns.
//!
//! It takes one pass and bounded memory. A short history of every CPU and task is kept, and a
//! delay is explained from it at the moment that it ends, if it is among the worst so far.

mod cases;
mod explain;
mod handlers;
mod history;
mod patterns;
mod report;
mod storms;
mod worst;

pub use patterns::{Pattern, PatternKind};
pub use report::{BlameRow, CauseRow, DelayRow, KindRow, Report, Who};

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use hvtrace_model::{Activity, Origin, RunState, Selector, TaskKind, Ticks, Totals, Trace};

use crate::{Delay, DelayKind, Delays, Machine, Observer};
use cases::WorstCases;
use explain::Explainer;
use handlers::Handlers;
use history::{Cause, History};
use hvtrace_engine::{CodeId, Exit, Irq, StateSpan, Stretch, TaskId, Virq};
use patterns::Patterns;
use worst::Worst;

/// The least delay that is an alarm, unless the caller sets another.
pub const DEFAULT_THRESHOLD: std::time::Duration = std::time::Duration::from_millis(5);

/// Reasons for exits that are kept with each task.
const OWN_REASONS: usize = 16;
/// Past this many pairs of a task and a cause, the cause of a new pair counts as unknown.
const MOST_PAIRS: usize = 1_500_000;

/// What to ask.
#[derive(Clone, Debug)]
pub struct Question {
    /// Which tasks, CPUs and times to report on.
    pub selector: Selector,
    /// Only this vCPU or thread number.
    pub vcpu: Option<u32>,
    /// Only delays that span this moment.
    pub at: Option<Ticks>,
    /// Only these kinds; all, if it is empty.
    pub kinds: Vec<DelayKind>,
    /// How many delays to explain.
    pub worst: usize,
    /// The least delay that is an alarm. `None` is [`DEFAULT_THRESHOLD`], if the trace has a rate.
    pub threshold: Option<Ticks>,
    /// The least share of the time, from 0 to 1, that a pattern must cost to be an alarm.
    pub pattern_share: f64,
    /// Whether to find the worst case of each row of the ranking, which takes time and memory.
    pub worst_cases: bool,
}

impl Default for Question {
    fn default() -> Self {
        let (selector, kinds) = (Selector::default(), Vec::new());
        Self {
            selector,
            vcpu: None,
            at: None,
            kinds,
            worst: 10,
            threshold: None,
            pattern_share: 0.05,
            worst_cases: false,
        }
    }
}

/// Reads a whole trace and answers.
pub fn ask(trace: &Trace, question: &Question) -> Report {
    let reports_waits = |why: &Why, machine: &Machine, task| {
        why.wants_task(machine, task)
            && (machine.task(task).kind == TaskKind::Vcpu || !why.any_vcpu(machine))
    };
    let (why, machine, totals) =
        Delays::replay(trace, &question.selector, || Why::new(trace, question), reports_waits);
    let report = why.report(trace, &machine, &totals);
    if report.kinds.is_empty() {
        note_empty_choice(trace, question, &machine);
    }
    report
}

/// Says why `--vcpu` or `--at` left no delay.
fn note_empty_choice(trace: &Trace, question: &Question, machine: &Machine) {
    let in_vms = || {
        let tasks = machine.tasks().filter(|(id, _)| machine.is_in(*id, &question.selector.vms));
        tasks.map(|(_, task)| task).filter(|task| task.kind != TaskKind::Idle)
    };
    if let Some(number) = question.vcpu
        && !in_vms().any(|task| task.is_numbered(number))
    {
        let vcpus = in_vms().filter(|task| task.kind == TaskKind::Vcpu);
        let numbers: BTreeSet<_> = vcpus.filter_map(|task| task.number()).collect();
        trace.diagnostics.note("no_such_vcpu", || {
            let known = match (numbers.first(), numbers.last()) {
                (Some(first), Some(last)) if first < last => {
                    format!("vCPUs go from {first} to {last}")
                }
                (Some(only), _) => format!("there is only vCPU {only}"),
                _ => "`hvtrace summary` lists the threads".into(),
            };
            format!("--vcpu {number} selects nothing; {known}")
        });
    } else if let Some(at) = question.at {
        trace.diagnostics.note("nothing_at", || {
            if (machine.start()..=machine.now()).contains(&at) {
                "--at selects nothing: no delay spans that moment; look around it with --from and --until".into()
            } else {
                "--at selects nothing: it is outside the trace; write 1.5s to count from the first event".into()
            }
        });
    }
}

/// The observer behind [`ask`], for a caller that drives the machine itself.
#[derive(Clone)]
pub struct Why {
    question: Question,
    wanted_lanes: Vec<bool>,
    delays: Delays,
    history: History,
    handlers: Handlers,
    worst: Worst,
    patterns: Patterns,
    /// The clients and servers of messages. They are ranked even beside vCPUs.
    correspondents: HashSet<TaskId>,
    /// The time that each task lost to each cause. No tick of a task is in it twice.
    blame: HashMap<(TaskId, Cause), Ticks>,
    /// Each task's time in its exits, for the first few reasons. It joins `blame` at the end: a
    /// look-up there for every exit would miss the cache.
    own_exits: Vec<Vec<(Option<CodeId>, Ticks)>>,
    /// As `blame`, within the delays that are alarms.
    alarm_blame: HashMap<(TaskId, Cause), Ticks>,
    cases: WorstCases,
    /// The messages that had no reply at the end, after the threshold or more.
    unanswered: Vec<Delay>,
}

impl Why {
    /// Starts at the beginning of `trace`.
    pub fn new(trace: &Trace, question: &Question) -> Self {
        let lanes = trace.lanes();
        let mut question = question.clone();
        question.threshold = question.threshold.or_else(|| trace.clock.ticks(DEFAULT_THRESHOLD));
        Self {
            wanted_lanes: question.selector.lanes(trace),
            delays: Delays::new(trace),
            history: History::new(lanes.len()),
            handlers: Handlers::new(trace),
            worst: Worst::new(question.worst, question.threshold),
            patterns: Patterns::new(
                &lanes,
                trace.clock.hz,
                question.selector.window.clip(0..Ticks::MAX),
            ),
            correspondents: HashSet::default(),
            blame: HashMap::default(),
            own_exits: Vec::new(),
            alarm_blame: HashMap::default(),
            cases: WorstCases::default(),
            unanswered: Vec::new(),
            question,
        }
    }

    /// The answer, once `machine` has finished.
    pub fn report(mut self, trace: &Trace, machine: &Machine, totals: &Totals) -> Report {
        self.delays.finish(machine);
        self.settle(machine);
        self.release(machine, None);
        for ((task, _), reasons) in machine.tasks().zip(&self.own_exits) {
            for &(reason, ticks) in reasons {
                *self.blame.entry((task, Cause::Exit(task, reason))).or_default() += ticks;
            }
        }
        hvtrace_engine::note_unmatched_vms(trace, &self.question.selector.vms, machine);
        Report::new(&self, trace, machine, totals)
    }

    fn any_vcpu(&self, machine: &Machine) -> bool {
        let is_vcpu = |id| machine.task(machine.resolve(id)).kind == TaskKind::Vcpu;
        machine.tasks().any(|(id, _)| is_vcpu(id) && self.wants_task(machine, id))
    }

    fn is_long_shutdown(&self, exit: &Delay) -> bool {
        self.wants_moment(exit.lane, exit.start, exit.end)
            && self.question.threshold.is_some_and(|threshold| exit.end - exit.start >= threshold)
    }

    fn wants_task(&self, machine: &Machine, id: TaskId) -> bool {
        let task = machine.task(machine.resolve(id));
        task.kind != TaskKind::Idle
            && self.question.vcpu.is_none_or(|number| task.is_numbered(number))
            && machine.is_in(id, &self.question.selector.vms)
    }

    #[inline]
    fn wants_moment(&self, lane: Option<usize>, start: Ticks, end: Ticks) -> bool {
        let window = &self.question.selector.window;
        lane.is_none_or(|lane| self.wanted_lanes[lane])
            && (window.contains(start) || !window.clip(start..end).is_empty())
            && self.question.at.is_none_or(|at| (start..=end).contains(&at))
    }

    /// Deals with the delays that have just ended, while their history is at hand.
    fn settle(&mut self, machine: &Machine) {
        while let Some(delay) = self.delays.pop() {
            if delay.kind == DelayKind::LongExit {
                self.release(machine, Some(delay.task));
            }
            if self.wants_moment(delay.lane, delay.start, delay.end)
                && self.wants_task(machine, delay.task)
                && !self.handlers.hold(&delay)
            {
                self.consider(machine, &delay);
            }
        }
    }

    #[inline]
    fn release(&mut self, machine: &Machine, task: Option<TaskId>) {
        while let Some(delay) = self.handlers.release(task) {
            self.consider(machine, &delay);
        }
    }

    #[inline]
    fn consider(&mut self, machine: &Machine, delay: &Delay) {
        let explainer = Explainer { history: &self.history, handlers: &self.handlers, machine };
        let is_asked = self.question.kinds.is_empty() || self.question.kinds.contains(&delay.kind);
        let is_alarm = is_asked && self.question.threshold.is_some_and(|it| delay.duration >= it);
        if delay.task.index() >= self.own_exits.len() {
            self.own_exits.resize(delay.task.index() + 1, Vec::new());
        }
        // A delay is listed whole, but only its part in the window is a share of that window.
        let part =
            explainer.clip(delay, self.question.selector.window.clip(delay.start..delay.end));
        let reasons = &mut self.own_exits[delay.task.index()];
        let mut lost = |cause: Cause, ticks| {
            if self.question.worst_cases && self.blame.len() < MOST_PAIRS {
                self.cases.add((delay.task, cause), delay.start..delay.end, ticks);
            }
            if !is_alarm && cause == Cause::Exit(delay.task, delay.code) {
                match reasons.iter().position(|sum| sum.0 == delay.code) {
                    Some(place) => return reasons[place].1 += ticks,
                    None if reasons.len() < OWN_REASONS => {
                        return reasons.push((delay.code, ticks));
                    }
                    None => {}
                }
            }
            let fits =
                self.blame.len() < MOST_PAIRS || self.blame.contains_key(&(delay.task, cause));
            let cause = if fits { cause } else { Cause::Unknown };
            *self.blame.entry((delay.task, cause)).or_default() += ticks;
            if is_alarm {
                *self.alarm_blame.entry((delay.task, cause)).or_default() += ticks;
            }
        };
        match delay.kind {
            DelayKind::WakeLatency | DelayKind::Preempted => {
                let (mut idle, mut switching) = (0, 0);
                explainer.holders(
                    delay.lane,
                    part.start..part.end,
                    &mut |cause, ticks| match cause {
                        Cause::Idle => idle += ticks,
                        Cause::Switch => switching += ticks,
                        _ => lost(cause, ticks),
                    },
                );
                let sums = [(Cause::Idle, idle), (Cause::Switch, switching)];
                sums.into_iter()
                    .filter(|sum| sum.1 > 0)
                    .for_each(|(cause, ticks)| lost(cause, ticks));
                self.patterns.waited(&part, idle);
            }
            DelayKind::LongExit => {
                let interrupted =
                    delay.lane.map_or(0, |lane| self.history.interrupted(lane, &part));
                explainer.in_exit(&part, part.duration.saturating_sub(interrupted), &mut lost);
            }
            DelayKind::BlockedInHost => explainer.in_exit(&part, part.duration, &mut lost),
            // These overlap the others, or are waits that the task chose.
            DelayKind::InterruptLatency | DelayKind::LockWait => {}
            DelayKind::MessageRoundTrip if !delay.finished => {
                self.unanswered.extend(is_alarm.then_some(*delay))
            }
            DelayKind::MessageRoundTrip => {
                self.correspondents.extend(delay.peer.into_iter().chain([delay.task]))
            }
        }
        if is_asked {
            let is_vcpu = machine.task(machine.resolve(delay.task)).kind == TaskKind::Vcpu;
            self.worst.offer(delay, is_vcpu, || {
                let explanation = explainer.explain(delay);
                if !delay.is_unanswered() || explanation.avoidable() > 0 {
                    let clipped = (part != *delay).then(|| explainer.explain(&part));
                    self.patterns.explained(machine, clipped.as_ref().unwrap_or(&explanation));
                }
                explanation
            });
        }
    }
}

impl AsMut<Delays> for Why {
    fn as_mut(&mut self) -> &mut Delays {
        &mut self.delays
    }
}

impl Observer for Why {
    #[inline]
    fn stretch(&mut self, stretch: &Stretch) {
        self.history.add_stretch(stretch);
    }

    fn state(&mut self, span: &StateSpan) {
        self.history.add_span(span);
        self.delays.state(span);
        self.patterns.spent(span);
        self.patterns.storms.slept(span);
        if span.state == RunState::Runnable || span.after == RunState::Runnable {
            self.patterns.runnable_changed(span);
        }
    }

    #[inline]
    fn exit(&mut self, task: TaskId, exit: &Exit) {
        self.delays.exit(task, exit);
        if exit.selected && self.wants_moment(Some(exit.lane), exit.start, exit.end) {
            self.patterns.storms.exit(task, exit);
        }
    }

    fn irq(&mut self, irq: &Irq) {
        self.history.add_irq(irq);
        let end = irq.end.unwrap_or(irq.start);
        if irq.selected && self.wants_moment(Some(irq.lane), irq.start, end) {
            let inside = self.question.selector.window.clip(irq.start..end);
            let own = (end - irq.start).saturating_sub(irq.nested).min(inside.end - inside.start);
            self.patterns.storms.irq(irq, own);
            if let Some(task) = irq.task.filter(|_| own > 0) {
                let lost = self.blame.entry((task, Cause::Irq(irq.code))).or_default();
                *lost = lost.saturating_add(own);
                if self.question.worst_cases {
                    self.cases.add((task, Cause::Irq(irq.code)), irq.start..end, own);
                }
            }
        }
    }

    fn virq(&mut self, virq: &Virq) {
        self.delays.virq(virq);
    }

    #[inline]
    fn activity(&mut self, machine: &Machine, origin: &Origin, time: Ticks, activity: &Activity) {
        self.delays.activity(machine, origin, time, activity);
        if let Activity::Device(device) = activity {
            self.handlers.add(machine, origin, time, device);
        }
        if matches!(activity, Activity::State { .. } | Activity::Running(_) | Activity::GapBegin) {
            self.patterns.holder_changed(machine, origin.lane);
        }
        if !self.delays.is_empty() {
            self.settle(machine);
        }
    }
}
