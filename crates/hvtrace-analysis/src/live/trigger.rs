//! Conditions that end a wait for something rare.

use std::str::FromStr;

use hvtrace_model::{
    Condition, Entry, EventPattern, EventSelector, Mark, Origin, Span, TaskKind, Ticks, Trace,
    VmSelector, did_you_mean,
};

use super::Follower;
use crate::{DelayKind, Delays};

/// `wake_latency > 1ms`, `long_exit > 200us in web`, `hvm_vmexit where reason == HLT`, or `lost`.
#[derive(Clone, Debug)]
pub struct Trigger {
    text: String,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Delay(DelayKind, Span, VmSelector),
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
            (Some((event, condition)), _) => Test::Event(parsed(event)?, vec![parsed(condition)?]),
            (None, Some((name, rest))) => {
                let (name, names) = (name.trim(), DelayKind::ALL.map(DelayKind::name));
                let kind = DelayKind::from_name(name).ok_or_else(|| {
                    format!("`{name}` is none of {}{}", names.join(", "), did_you_mean(name, names))
                })?;
                let rest = rest.trim_start_matches('=');
                match rest.split_once(" in ") {
                    Some((limit, vms)) => Test::Delay(kind, parsed(limit)?, parsed(vms)?),
                    None => Test::Delay(kind, parsed(rest)?, VmSelector::default()),
                }
            }
            _ if text.trim() == "lost" => Test::Loss,
            _ if text.trim().contains([' ', '<', '='])
                || DelayKind::from_name(text.trim()).is_some() =>
            {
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
    Delay(DelayKind, Ticks, VmSelector),
    Event(EventSelector),
    Loss,
    Never(String),
}

/// Watches entries for any of some triggers.
pub struct Triggers {
    triggers: Vec<Trigger>,
    armed: Vec<Armed>,
    follower: Follower,
    delays: Delays,
    any_vcpu: bool,
}

impl Triggers {
    /// Before any source is known.
    pub fn new(triggers: Vec<Trigger>) -> Self {
        let delays = Delays::new(&Trace::growing(""));
        Self { triggers, armed: Vec::new(), follower: Follower::new(), delays, any_vcpu: false }
    }

    /// Takes in new sources and tracks.
    pub fn reshape(&mut self, trace: &Trace) {
        self.follower.reshape(trace);
        self.delays.reshape(trace);
        let arm = |trigger: &Trigger| match &trigger.test {
            Test::Delay(kind, ..) if trace.how_to_enable(kind.topic()).is_none() => {
                Armed::Never("no source has the events for it".into())
            }
            Test::Delay(kind, limit, vms) => limit.ticks(&trace.clock).map_or_else(
                |_| {
                    Armed::Never("the clock's rate is not known, so give the limit in ticks".into())
                },
                |limit| Armed::Delay(*kind, limit, vms.clone()),
            ),
            Test::Event(pattern, conditions) => {
                EventSelector::new(trace, std::slice::from_ref(pattern), conditions)
                    .map_or_else(|cause| Armed::Never(cause.to_string()), Armed::Event)
            }
            Test::Loss => Armed::Loss,
        };
        self.armed = self.triggers.iter().map(arm).collect();
    }

    /// Why some triggers cannot come true with the sources so far.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.triggers.iter().zip(&self.armed).filter_map(|(trigger, armed)| match armed {
            Armed::Never(cause) => Some(format!("`{}` cannot fire: {cause}", trigger.text)),
            _ => None,
        })
    }

    /// Takes the next entry, and returns the first trigger that it makes true.
    pub fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>) -> Option<Firing> {
        self.follower.take(origin, entry, &mut self.delays);
        let mut fired = None;
        let mut fire = |index: usize, time, delay| {
            fired.get_or_insert_with(|| Firing {
                trigger: self.triggers[index].text.clone(),
                time,
                delay,
            });
        };
        let machine = &self.follower.machine;
        for delay in self.delays.drain() {
            let kind = machine.task(machine.resolve(delay.task)).kind;
            self.any_vcpu |= kind == TaskKind::Vcpu;
            // Beside vCPUs, a host's other threads wait all the time and are not what is hunted.
            let is_hunted =
                kind == TaskKind::Vcpu || !self.any_vcpu || delay.kind.is_between_threads();
            for (index, armed) in self.armed.iter().enumerate() {
                if let Armed::Delay(wanted, limit, vms) = armed
                    && (*wanted, true) == (delay.kind, delay.duration > *limit)
                    && kind != TaskKind::Idle
                    && if vms.is_all() { is_hunted } else { machine.is_in(delay.task, vms) }
                {
                    fire(index, delay.start, Some((machine.label(delay.task), delay.duration)));
                }
            }
        }
        for (index, armed) in self.armed.iter_mut().enumerate() {
            let is_true = match (armed, entry) {
                (Armed::Event(selector), Entry::Event(event)) => {
                    selector.accepts(trace.sources(), origin.source, event)
                }
                (Armed::Loss, Entry::Mark(_, Mark::Lost(_))) => true,
                _ => false,
            };
            if is_true {
                fire(index, entry.time(), None);
            }
        }
        if self.follower.shed(trace) {
            self.delays = Delays::new(trace);
        }
        fired
    }
}
