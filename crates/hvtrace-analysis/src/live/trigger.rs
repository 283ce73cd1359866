//! Conditions that end a wait for something rare.

use std::str::FromStr;

use hvtrace_model::{
    Condition, Entry, EventPattern, EventSelector, Mark, Origin, Source, Span, TaskKind, Ticks,
    Trace, VmSelector,
};

use super::{Follower, new_follower, restart_if_full};
use crate::{DelayKind, Delays};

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
    Delay(DelayKind, Ticks, VmSelector),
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
    any_vcpu: bool,
}

impl Triggers {
    /// Before any source is known.
    pub fn new(triggers: Vec<Trigger>) -> Self {
        let delays = Delays::new(&Trace::growing(""));
        Self {
            has_judged: vec![false; triggers.len()],
            triggers,
            armed: Vec::new(),
            follower: new_follower(),
            delays,
            any_vcpu: false,
        }
    }

    /// Takes in new sources and tracks.
    pub fn reshape(&mut self, trace: &Trace) {
        self.follower.grow(trace);
        self.delays.reshape(trace);
        let arm = |trigger: &Trigger| match &trigger.test {
            Test::Delay { kind, .. } if trace.how_to_enable(kind.topic()).is_none() => {
                Armed::Never("no source has the events for it".into())
            }
            Test::Delay { kind, limit, or_equal, vms } => limit.ticks(&trace.clock).map_or_else(
                |_| {
                    Armed::Never("the clock's rate is not known, so give the limit in ticks".into())
                },
                |limit| {
                    Armed::Delay(*kind, limit.saturating_add(u64::from(!or_equal)), vms.clone())
                },
            ),
            Test::Event(pattern, conditions) => {
                let may_match = |selector: &EventSelector, source: &Source| {
                    source
                        .schema
                        .iter()
                        .any(|event| selector.compile(source, event).constant() != Some(false))
                };
                match EventSelector::new(trace, std::slice::from_ref(pattern), conditions) {
                    Ok(selector)
                        if trace.sources().iter().any(|source| may_match(&selector, source)) =>
                    {
                        Armed::Event(selector)
                    }
                    Ok(_) => Armed::Never("no source has such an event".into()),
                    Err(cause) => Armed::Never(cause.to_string().replace("--event: ", "")),
                }
            }
            Test::Loss => Armed::Loss,
        };
        self.armed = self.triggers.iter().map(arm).collect();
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
        let mut fired = None;
        let mut fire = |index: usize, time, delay| {
            fired.get_or_insert_with(|| Firing {
                trigger: self.triggers[index].text.clone(),
                time,
                delay,
            });
        };
        let machine = self.follower.machine();
        for delay in self.delays.drain() {
            let kind = machine.task(machine.resolve(delay.task)).kind;
            self.any_vcpu |= kind == TaskKind::Vcpu;
            // Beside vCPUs, a host's other threads wait all the time and are not what is hunted.
            let is_hunted =
                kind == TaskKind::Vcpu || !self.any_vcpu || delay.kind.is_between_threads();
            for (index, armed) in self.armed.iter().enumerate() {
                if let Armed::Delay(wanted, limit, vms) = armed
                    && *wanted == delay.kind
                    && (delay.duration >= *limit || !self.has_judged[index])
                    && kind != TaskKind::Idle
                    && if vms.is_all() { is_hunted } else { machine.is_in(delay.task, vms) }
                {
                    self.has_judged[index] = true;
                    if delay.duration >= *limit {
                        fire(index, delay.start, Some((machine.label(delay.task), delay.duration)));
                    }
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
        if restart_if_full(&mut self.follower, trace) {
            self.delays = Delays::new(trace);
        }
        fired
    }
}
