//! Conditions that end a wait for something rare.

use std::str::FromStr;

use foldhash::HashSet;
use hvtrace_engine::{Audience, Delay, DelayKind, Duration, Follower, Moment, TaskId};
use hvtrace_model::{
    Condition, Entry, EventPattern, EventSelector, Mark, Origin, Source, Span, Ticks, Trace,
    VmSelector,
};

use super::{Delays, new_follower};

/// A hang never ends, so this often the delays that are still open are looked at too.
const HANG_CHECK_PERIOD: std::time::Duration = std::time::Duration::from_millis(250);
/// The same, for a clock whose rate is not known.
const HANG_CHECK_TICKS: Ticks = 1 << 29;
/// Ended tasks are forgotten whenever this many more have been met.
const RETIRE_AFTER_TASKS: usize = 10_000;

/// `wake_latency > 1ms`, `long_exit > 200us in web`, `hvm_vmexit where reason == HLT`, or `lost`.
#[derive(Clone, Debug)]
pub struct Trigger {
    text: String,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Delay { kind: DelayKind, limit: Span, or_equal: bool, vms: VmSelector },
    Event(EventPattern, Vec<Condition>),
    Loss,
}

impl FromStr for Trigger {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        fn parsed<T: FromStr<Err: ToString>>(text: &str) -> Result<T, String> {
            text.trim().parse().map_err(|cause: T::Err| cause.to_string())
        }
        let test = match (text.split_once(" where "), text.split_once('>')) {
            (Some((event, _)), _) if event.contains('>') => {
                return Err(
                    "a delay takes no `where`; to choose VMs, write `KIND > TIME in VM`".into()
                );
            }
            (Some((event, condition)), _) => Test::Event(parsed(event)?, vec![parsed(condition)?]),
            (None, Some((name, rest))) => {
                let kind = parsed(name)?;
                let (or_equal, rest) = (rest.starts_with('='), rest.trim_start_matches('='));
                let (limit, vms) = match rest.split_once(" in ") {
                    Some((limit, vms)) => (parsed(limit)?, parsed(vms)?),
                    None => (parsed(rest)?, VmSelector::default()),
                };
                Test::Delay { kind, limit, or_equal, vms }
            }
            _ if text.trim() == "lost" => Test::Loss,
            _ if text.trim().contains([' ', '<', '=']) || parsed::<DelayKind>(text).is_ok() => {
                return Err("expected `KIND > TIME`, `KIND > TIME in VM`, `EVENT`, `EVENT where CONDITION` or `lost`".into());
            }
            _ => Test::Event(parsed(text)?, Vec::new()),
        };
        Ok(Self { text: text.trim().into(), test })
    }
}

/// A trigger that came true.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Firing {
    /// The trigger as written.
    pub trigger: String,
    /// When the delay began, or the event came.
    pub time: Ticks,
    /// Who was delayed, and for how long.
    pub delay: Option<(String, Ticks)>,
}

/// What a trigger is for the sources seen so far; or why it cannot come true.
enum Armed {
    /// With the shortest delay that fires.
    Delay(DelayKind, Duration, VmSelector),
    Event(EventSelector),
    Loss,
    Never(String),
}

/// Watches entries for any of some triggers.
pub struct Triggers {
    triggers: Vec<Trigger>,
    armed: Vec<Armed>,
    /// For each trigger, whether there has been a delay for it to judge.
    has_judged: Vec<bool>,
    follower: Follower,
    delays: Delays,
    audience: Audience,
    hang_check_period: Duration,
    next_hang_check: Moment,
    /// The open delays that have fired, by task and start. They must not do so again.
    hangs: HashSet<(TaskId, Moment)>,
    tasks_after_retiring: usize,
}

impl Trigger {
    fn arm(&self, trace: &Trace) -> Armed {
        match &self.test {
            Test::Delay { kind, .. } if trace.how_to_enable(kind.topic()).is_none() => {
                Armed::Never("no source has the events for it".into())
            }
            Test::Delay { kind, limit, or_equal, vms } => match limit.ticks(&trace.clock) {
                Ok(limit) => {
                    let shortest = Duration::of(limit) + Duration::of(u64::from(!or_equal));
                    Armed::Delay(*kind, shortest, vms.clone())
                }
                Err(_) => {
                    Armed::Never("the clock's rate is not known, so give the limit in ticks".into())
                }
            },
            Test::Event(pattern, conditions) => {
                match EventSelector::new(trace, std::slice::from_ref(pattern), conditions) {
                    Ok(selector) if trace.sources().iter().any(|it| may_match(&selector, it)) => {
                        Armed::Event(selector)
                    }
                    Ok(_) => Armed::Never("no source has such an event".into()),
                    Err(cause) => Armed::Never(cause.to_string().replace("--event: ", "")),
                }
            }
            Test::Loss => Armed::Loss,
        }
    }
}

fn may_match(selector: &EventSelector, source: &Source) -> bool {
    source.schema.iter().any(|event| selector.compile(source, event).constant() != Some(false))
}

impl Triggers {
    /// Before any source is known.
    pub fn new(triggers: Vec<Trigger>) -> Self {
        Self {
            has_judged: vec![false; triggers.len()],
            triggers,
            armed: Vec::new(),
            follower: new_follower(),
            delays: Delays::default(),
            audience: Audience::default(),
            hang_check_period: Duration::MAX,
            next_hang_check: Moment::default(),
            hangs: HashSet::default(),
            tasks_after_retiring: 0,
        }
    }

    /// Takes in new sources and tracks.
    pub fn reshape(&mut self, trace: &Trace) {
        self.follower.grow(trace);
        self.armed = self.triggers.iter().map(|trigger| trigger.arm(trace)).collect();
        let period = trace.clock.ticks(HANG_CHECK_PERIOD).unwrap_or(HANG_CHECK_TICKS);
        self.hang_check_period = Duration::of(period);
    }

    /// Why some triggers cannot come true with the sources so far.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let all = self.triggers.iter().zip(&self.armed).zip(&self.has_judged);
        all.filter_map(|((Trigger { text, .. }, armed), has_judged)| match armed {
            Armed::Never(cause) => Some(format!("`{text}` cannot fire: {cause}")),
            Armed::Delay(..) if !has_judged => Some(format!("`{text}` has seen no such delay so far, short or long; check the VM's name, and that the events are on")),
            _ => None,
        })
    }

    /// Takes the next entry, and returns the first trigger that it makes true.
    pub fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>) -> Option<Firing> {
        self.follower.follow(origin, entry, &mut self.delays);
        self.look_for_hangs(Moment::at(entry.time()));
        let mut fired = None;
        let mut delays = std::mem::take(&mut self.delays.0);
        for delay in delays.drain(..) {
            fired = fired.or(self.judge(&delay));
        }
        self.delays.0 = delays;
        if self.follower.machine().task_count() > self.tasks_after_retiring + RETIRE_AFTER_TASKS {
            self.follower.retire();
            self.tasks_after_retiring = self.follower.machine().task_count();
        }
        fired.or_else(|| self.match_entry(trace, origin, entry))
    }

    /// Now and then, adds the delays that have been open for long to those that have ended.
    #[inline]
    fn look_for_hangs(&mut self, now: Moment) {
        if now < self.next_hang_check || !self.armed.iter().any(|it| matches!(it, Armed::Delay(..)))
        {
            return;
        }
        self.next_hang_check = now + self.hang_check_period;
        let mut open = Delays::default();
        self.follower.machine().clone().finish(now.ticks(), &mut open);
        open.0.retain(|delay| {
            !delay.finished && !delay.is_unanswered() && delay.duration >= self.hang_check_period
        });
        let ending = self.delays.0.iter();
        let current: HashSet<_> =
            open.0.iter().chain(ending).map(|it| (it.task, it.period.start)).collect();
        self.hangs.retain(|hang| current.contains(hang));
        self.delays.0.append(&mut open.0);
    }

    fn judge(&mut self, delay: &Delay) -> Option<Firing> {
        let machine = self.follower.machine();
        self.audience.add(machine, delay.task);
        if machine.may_be_rest(delay) {
            return None;
        }
        let mut first = None;
        for (index, armed) in self.armed.iter().enumerate() {
            let Armed::Delay(kind, shortest, vms) = armed else { continue };
            let is_long = delay.duration >= *shortest;
            if !kind.includes(delay) || (!is_long && self.has_judged[index]) {
                continue;
            }
            let is_hunted = if vms.is_all() {
                self.audience.counts(machine, delay.task, delay.kind)
            } else {
                machine.is_in(delay.task, vms) && !machine.is_idle(delay.task)
            };
            self.has_judged[index] |= is_hunted;
            if is_hunted && is_long {
                first.get_or_insert(index);
            }
        }
        let trigger = &self.triggers[first?];
        let key = (delay.task, delay.period.start);
        let is_new = if delay.finished { !self.hangs.remove(&key) } else { self.hangs.insert(key) };
        is_new.then(|| Firing {
            trigger: trigger.text.clone(),
            time: delay.period.start.ticks(),
            delay: Some((machine.label(delay.task), delay.duration.ticks())),
        })
    }

    fn match_entry(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>) -> Option<Firing> {
        let index = self.armed.iter_mut().position(|armed| match (armed, entry) {
            (Armed::Event(selector), Entry::Event(event)) => {
                selector.accepts(trace.sources(), origin.source, event)
            }
            (Armed::Loss, Entry::Mark(_, Mark::Lost(_))) => true,
            _ => false,
        })?;
        Some(Firing { trigger: self.triggers[index].text.clone(), time: entry.time(), delay: None })
    }
}
