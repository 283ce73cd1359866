//! The answer as users and scripts see it. Field names are JSON keys; times are ticks.

#![allow(missing_docs)]

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use hvtrace_model::{TaskKind, Ticks, Topic, Totals, Trace};
use serde::Serialize;

use super::explain::{Explanation, Part};
use super::handlers::Handlers;
use super::history::Cause;
use super::patterns::place;
use super::storms::Storms;
use super::{Pattern, Why};
use crate::summary::Caveat;
use crate::{DelayKind, Distribution, Histogram, Machine};
use hvtrace_engine::TaskId;

/// Rows of the ranking that are reported.
const RANKED: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub hz: Option<u64>,
    /// The time of the trace's first event.
    pub first: Ticks,
    /// Of the part of the trace that is reported on.
    pub duration: Ticks,
    /// The least delay that is an alarm; `None` if none was given and the trace has no rate.
    pub threshold: Option<Ticks>,
    /// The least share of the time that a pattern must cost to be an alarm.
    #[serde(rename = "pattern_threshold")]
    pub pattern_share: f64,
    /// How many delays and patterns are alarms.
    pub alarms: u64,
    /// The row of the ranking that has most of the alarms' time, a noisy neighbour's own waits aside.
    pub main_cause: Option<BlameRow>,
    /// The worst, longest first.
    pub delays: Vec<DelayRow>,
    /// Who delays whom over the whole trace, most first.
    pub ranking: Vec<BlameRow>,
    pub patterns: Vec<Pattern>,
    /// All delays, by kind.
    pub kinds: Vec<KindRow>,
    pub caveats: Vec<Caveat>,
}

/// A task, or nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Who {
    pub vm: Option<u32>,
    pub vcpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// What to call it in a sentence.
    pub label: Option<String>,
}

impl Who {
    /// The ids and the name of `task`.
    pub fn of(machine: &Machine, task: Option<TaskId>) -> Self {
        let Some(id) = task.map(|task| machine.resolve(task)) else { return Self::default() };
        let (task, vm) = (machine.task(id), machine.group(id).map(|group| group.id));
        Self { vm, vcpu: task.number(), tid: task.tid(), label: Some(machine.label(id)) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DelayRow {
    pub kind: DelayKind,
    #[serde(flatten)]
    pub who: Who,
    pub start: Ticks,
    /// Later than `start + duration` only for an exit that left its CPU.
    pub end: Ticks,
    pub duration: Ticks,
    pub cpu: Option<u32>,
    /// The exit, the interrupt or the server that it is about.
    pub subject: Option<String>,
    /// If not, a gap or the end of the trace cut it short.
    pub finished: bool,
    pub alarm: bool,
    /// They add up to `duration`. A task's come together, and the greatest culprit's first.
    pub causes: Vec<CauseRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CauseRow {
    /// `vcpu`, `thread` or `hypervisor` for a task that ran; else `exit`, `user_space`, `device`,
    /// `polling`, `irq`, `switch`, `idle`, `blocked`, `offline` or `unknown`.
    pub kind: &'static str,
    /// The task that ran, the exit's reason, the device, the interrupt, or what was slept on.
    pub name: String,
    /// The task that ran, exited or slept.
    #[serde(flatten)]
    pub who: Who,
    pub irq: Option<u32>,
    pub ticks: Ticks,
    /// The tasks that were waited for on the way to this cause, nearest first.
    pub via: Vec<Who>,
}

/// The time that one task lost to one cause. Another task's exits count as that task.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BlameRow {
    #[serde(flatten)]
    pub who: Who,
    pub cause: CauseRow,
    /// The delay, or the interrupt, in which it lost most. See [`super::Question::worst_cases`].
    #[serde(skip)]
    pub worst: Option<Range<Ticks>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct KindRow {
    pub kind: DelayKind,
    #[serde(flatten)]
    pub time: Distribution,
    pub alarms: u64,
}

/// The time that each task lost to each cause, in a fixed order.
pub(super) type Blame = BTreeMap<(TaskId, Cause), Ticks>;

/// Resolves anonymous tasks.
fn by_task(names: &Names<'_>, raw: &HashMap<(TaskId, Cause), Ticks>) -> Blame {
    let settle = |(&(task, cause), &ticks): (&(TaskId, Cause), &Ticks)| {
        ((names.machine.resolve(task), names.settled(cause, task)), ticks)
    };
    // A large host has a million, and sorting them is several times faster than inserting each.
    let mut all: Vec<_> = raw.iter().filter(|(_, ticks)| **ticks > 0).map(settle).collect();
    all.sort_unstable_by_key(|pair| pair.0);
    let sum = |same: &[(_, Ticks)]| {
        (same[0].0, same.iter().map(|it| it.1).fold(0, Ticks::saturating_add))
    };
    all.chunk_by(|a, b| a.0 == b.0).map(sum).collect()
}

struct Names<'a> {
    trace: &'a Trace,
    machine: &'a Machine,
    handlers: &'a Handlers,
    storms: &'a Storms,
}

impl Names<'_> {
    /// A cause in its final form. Work done for the idle task is only the CPU waking up, and the
    /// thread that serves an interrupt storm is part of that storm.
    fn settled(&self, cause: Cause, victim: TaskId) -> Cause {
        let cause = cause.with_task(|task| self.machine.resolve(task));
        match cause {
            _ if cause.task().is_some_and(|it| self.machine.task(it).kind == TaskKind::Idle) => {
                Cause::Idle
            }
            Cause::Task(task) | Cause::Exit(task, _)
                if task != self.machine.resolve(victim)
                    && self.machine.task(task).kind != TaskKind::Vcpu =>
            {
                self.storms.served_by(task).map_or(cause, Cause::Irq)
            }
            _ => cause,
        }
    }

    fn cause(&self, cause: Cause, ticks: Ticks, via: &[TaskId]) -> CauseRow {
        let named = |code| self.machine.code_name(self.trace.sources(), code);
        let or =
            |code: Option<_>, fallback: &str| code.map_or(fallback.into(), |code| named(code).name);
        let (kind, name) = match cause {
            Cause::Task(task) => (self.machine.task(task).kind.name(), self.machine.label(task)),
            Cause::Exit(_, reason) => ("exit", or(reason, "hypervisor work")),
            Cause::UserSpace(_, reason) => ("user_space", or(reason, "VMM work")),
            Cause::Device(_, device) => ("device", self.handlers.name(device).into()),
            Cause::Polling(_) => ("polling", "halt polling".into()),
            Cause::Irq(irq) => ("irq", named(irq).name),
            Cause::Switch => ("switch", "context switches".into()),
            Cause::Idle => ("idle", "idle CPU".into()),
            Cause::Asleep(_, on) => ("blocked", or(on, "asleep")),
            Cause::Offline(_) => ("offline", "paused or not started".into()),
            Cause::Unknown => ("unknown", "unknown".into()),
        };
        let irq = if let Cause::Irq(irq) = cause { named(irq).number } else { None };
        let via = via.iter().map(|&task| Who::of(self.machine, Some(task))).collect();
        CauseRow { kind, name, who: Who::of(self.machine, cause.task()), irq, ticks, via }
    }

    fn delay(&self, explanation: &Explanation, alarm: bool) -> DelayRow {
        let (delay, mut parts) = (&explanation.delay, BTreeMap::<Part, Ticks>::new());
        for (part, ticks) in &explanation.parts {
            *parts
                .entry(Part { via: part.via.clone(), cause: self.settled(part.cause, delay.task) })
                .or_default() += ticks;
        }
        let victim = self.machine.resolve(delay.task);
        let culprit = |part: &Part| {
            part.cause.task().filter(|&task| task != victim).map_or(part.cause, Cause::Task)
        };
        let mut by_culprit = BTreeMap::<Cause, Ticks>::new();
        parts
            .iter()
            .for_each(|(part, ticks)| *by_culprit.entry(culprit(part)).or_default() += ticks);
        let mut parts: Vec<_> = parts.into_iter().collect();
        parts.sort_by_key(|(part, ticks)| {
            (Reverse(by_culprit[&culprit(part)]), culprit(part), Reverse(*ticks))
        });

        let code = delay.code.map(|code| self.machine.code_name(self.trace.sources(), code).name);
        let subject = match (code, delay.access) {
            (Some(code), Some((space, address))) => {
                Some(format!("{code} at {}", place(Some(space), address)))
            }
            (code, _) => code.or_else(|| delay.peer.map(|peer| self.machine.label(peer))),
        };
        DelayRow {
            kind: delay.kind,
            who: Who::of(self.machine, Some(delay.task)),
            start: delay.start,
            end: delay.end,
            duration: delay.duration,
            cpu: delay.lane.map(|lane| self.trace.lanes()[lane].cpu),
            subject,
            finished: delay.finished,
            alarm,
            causes: parts
                .iter()
                .map(|(part, ticks)| self.cause(part.cause, *ticks, &part.via))
                .collect(),
        }
    }
}

impl Report {
    pub(super) fn new(why: &Why, trace: &Trace, machine: &Machine, totals: &Totals) -> Self {
        let (handlers, storms) = (&why.handlers, &why.patterns.storms);
        let (names, question) = (Names { trace, machine, handlers, storms }, &why.question);
        let span = question.selector.window.clip(machine.start()..machine.now());
        let is_vcpu = |id| machine.task(machine.resolve(id)).kind == TaskKind::Vcpu;
        let any_vcpu = why.any_vcpu(machine);
        let matters = |id| is_vcpu(id) || !any_vcpu || why.correspondents.contains(&id);
        let shown = |id| why.wants_task(machine, id) && matters(id);

        let mut kinds = BTreeMap::<DelayKind, (Histogram, u64)>::new();
        for (kind, class) in why.worst.shown(any_vcpu).filter(|(_, class)| class.all.count() > 0) {
            let (all, alarms) = kinds.entry(kind).or_default();
            all.merge(&class.all);
            *alarms += class.alarms;
        }
        let kinds = kinds.into_iter().map(|(kind, (all, alarms))| KindRow {
            kind,
            time: all.distribution(),
            alarms,
        });
        let kinds: Vec<_> = kinds.collect();

        let mut blame = by_task(&names, &why.blame);
        blame.retain(|&(task, _), _| shown(task));
        let cases =
            why.cases.settled(|(task, cause)| (machine.resolve(task), names.settled(cause, task)));
        let patterns = why.patterns(trace, machine, span.end - span.start, &blame, &cases, shown);
        let is_noisy = |task| {
            blame.keys().any(|&(victim, cause)| {
                cause == Cause::Task(task) && why.patterns.is_noisy(machine, task, victim)
            })
        };
        let mut in_alarms = Vec::from_iter(by_task(&names, &why.alarm_blame));
        in_alarms.retain(|(key, _)| blame.contains_key(key));
        in_alarms.sort_by_key(|(_, ticks)| Reverse(*ticks));
        let of_victim = in_alarms.iter().take(RANKED).find(|((task, _), _)| !is_noisy(*task));
        let main_cause = of_victim.or(in_alarms.first()).map(|&(key, _)| (key, blame[&key]));

        let mut blame = Vec::from_iter(blame);
        blame.sort_by_key(|(_, ticks)| Reverse(*ticks));
        let blamed = |&((task, cause), ticks): &((TaskId, Cause), Ticks)| BlameRow {
            who: Who::of(machine, Some(task)),
            cause: names.cause(cause, ticks, &[]),
            worst: cases.get((task, cause)),
        };
        let is_alarm =
            |avoidable| question.threshold.is_some_and(|threshold| avoidable >= threshold);
        let delays = why.worst.explanations(any_vcpu).into_iter();
        Self {
            hz: trace.clock.hz,
            first: machine.start(),
            duration: span.end - span.start,
            threshold: question.threshold,
            pattern_share: question.pattern_share,
            alarms: kinds.iter().map(|row| row.alarms).sum::<u64>()
                + patterns.iter().filter(|it| it.alarm).count() as u64,
            main_cause: main_cause.as_ref().map(blamed),
            delays: delays.map(|(avoidable, it)| names.delay(it, is_alarm(*avoidable))).collect(),
            ranking: blame.iter().take(RANKED).map(blamed).collect(),
            caveats: caveats(why, trace, machine, totals),
            patterns,
            kinds,
        }
    }
}

fn caveats(why: &Why, trace: &Trace, machine: &Machine, totals: &Totals) -> Vec<Caveat> {
    let mut caveats = Vec::new();
    let mut say = |kind, text: String| caveats.push(Caveat { kind, text });
    if totals.sum(|tally| tally.gaps) > 0 || machine.contradictions() > 0 {
        say(
            "lost_events",
            "Events are missing from this trace, so worse delays than these may have gone unseen."
                .into(),
        );
    }
    if why.history.has_refused() || why.blame.len() >= super::MOST_PAIRS {
        say(
            "crowded",
            "Too many tasks waited together for every cause to be followed, so some count as unknown. Choose fewer with --vm.".into(),
        );
    }
    if let Some(&task) = why.delays.unseen().first() {
        let others = match why.delays.unseen().len() - 1 {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        say(
            "untraced_cpus",
            format!(
                "Waits for a CPU are left out for {}{others}, whose records suggest work on CPUs that were not traced. To see them, record every CPU.",
                machine.label(task)
            ),
        );
    }
    let mut shutdowns = why.delays.shutdowns().iter();
    if let Some(exit) =
        shutdowns.find(|it| why.is_long_shutdown(it) && why.wants_task(machine, it.task))
    {
        let label = machine.label(exit.task);
        say(
            "shutdown",
            format!(
                "{label} ended in a long exit. Such an exit is taken for a shutdown, and is left out."
            ),
        );
    }
    if let Some(oldest) = why.unanswered.iter().min_by_key(|delay| delay.start) {
        let server =
            oldest.peer.map_or(String::new(), |peer| format!(" to {}", machine.label(peer)));
        let others = match why.unanswered.len() - 1 {
            0 => String::new(),
            more => format!(", nor did {more} more"),
        };
        say(
            "unanswered_messages",
            format!(
                "A message from {}{server} got no reply before the trace ended{others}. While its server sleeps, that may be a long poll, and is no alarm.",
                machine.label(oldest.task)
            ),
        );
    }
    let question = &why.question;
    let narrowed = question.at.is_some()
        || !question.kinds.is_empty()
        || question.vcpu.is_some()
        || !question.selector.is_all();
    let has = |kind: DelayKind| why.delays.occurs(kind);
    let lacking = [
        (has(DelayKind::WakeLatency), Topic::Wakeups, "no_wakeups", "wake-up"),
        (has(DelayKind::LongExit), Topic::Exits, "no_exits", "guest exit"),
        (
            has(DelayKind::InterruptLatency),
            Topic::VirtualInterrupts,
            "no_virtual_interrupts",
            "virtual interrupt",
        ),
        (has(DelayKind::MessageRoundTrip), Topic::Messages, "no_messages", "message"),
        (
            why.history.lanes.iter().any(|lane| lane.irqs.within(0..Ticks::MAX).next().is_some()),
            Topic::Interrupts,
            "no_interrupts",
            "timed physical interrupt",
        ),
    ];
    for (_, topic, kind, noun) in lacking.into_iter().filter(|it| !it.0 && !narrowed) {
        match trace.how_to_enable(topic) {
            Some(how) => say(kind, format!("The trace has no {noun}. To see them, {how}.")),
            None if topic == Topic::Wakeups => {
                say(kind, "This source logs no wake-ups, so waits for a CPU cannot be seen.".into())
            }
            None => {}
        }
    }
    if question.threshold.is_none() {
        say("no_clock_rate", "The trace has no clock rate, so times are in ticks and no delay is an alarm. Pass --hz, such as --hz 2.4GHz, or a --threshold in ticks.".into());
    }
    caveats
}
