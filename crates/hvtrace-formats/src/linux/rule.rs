//! A meaning looks up its event's fields once, by name, and gives a rule that reads each record.

use std::collections::BTreeSet;

use hvtrace_model::{EventType, Field, Kind, Labels, Location, Source, Ticks};

use super::codes::Set;
use super::cpu::Cpu;
use super::record::{Number, Record};

/// Makes the rule for one layout of an event. `None` if that lacks a field which the rule needs.
pub(super) type Meaning = fn(Layout<'_>) -> Option<Rule>;

/// Says what a record means. It gives up at the first field that the payload is too short for.
type Explain = dyn Fn(&mut Cpu, &mut Record<'_>) -> Option<()> + Send + Sync;

pub(super) struct Rule {
    pub logger: Logger,
    pub explain: Box<Explain>,
}

/// What an event shows of the thread that logs it. A thread goes on logging for a moment after it
/// was switched out, so not every event proves that it runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Logger {
    /// The event is about its logger, and is ignored if that is leaving the CPU.
    IsSubject,
    /// The event is about something else, and holds whoever logs it.
    IsWitness,
    /// Only a thread that holds the CPU can log it.
    Runs,
    /// The event itself says who runs.
    IsSwitching,
}

/// The rule of an event whose logger is what `logger` says.
pub(super) fn rule(
    logger: Logger,
    explain: impl Fn(&mut Cpu, &mut Record<'_>) -> Option<()> + Send + Sync + 'static,
) -> Option<Rule> {
    Some(Rule { logger, explain: Box::new(explain) })
}

/// An event's fields as one kernel or text lays them out, and the source that has it.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    pub event: &'a EventType,
    pub source: &'a Source,
    /// The names of all the source's events.
    pub event_names: &'a BTreeSet<&'a str>,
    /// The only question is whether the event has its fields. The source may be incomplete.
    pub is_trial: bool,
}

impl Layout<'_> {
    pub fn has(self, name: &str) -> bool {
        self.event.field(name).is_some()
    }

    pub fn required(self, name: &str) -> Option<Number> {
        match self.event.field(name)?.location {
            Location::Fixed { offset, size } => Some(Number { offset, size }),
            _ => None,
        }
    }

    pub fn optional(self, name: &str) -> Number {
        self.required(name).unwrap_or_default()
    }

    /// A field that kernels or architectures call by different names.
    pub fn any_of(self, names: &[&str]) -> Number {
        names.iter().find_map(|name| self.required(name)).unwrap_or_default()
    }

    pub fn text(self, name: &str) -> Option<Field> {
        self.event.field(name).filter(|field| field.kind == Kind::Text).cloned()
    }

    /// Whether the source has an event of this name.
    pub fn source_has(self, name: &str) -> bool {
        self.event_names.contains(name)
    }

    /// For an event that begins something: `None` unless the source has an event that ends it.
    /// It would otherwise seem to last for ever.
    pub fn needs_one_of(self, ends: &[&str]) -> Option<()> {
        (self.is_trial || ends.iter().any(|name| self.source_has(name))).then_some(())
    }

    pub fn labels(self, set: Set) -> Labels {
        let set = self.source.code_sets.get(set as usize);
        set.map(|set| Labels::clone(&set.labels)).unwrap_or_default()
    }
}

/// `nanoseconds` on a clock of `hz`. `None` if the rate is not known.
#[inline]
pub(super) fn to_ticks(nanoseconds: u64, hz: Option<u64>) -> Option<Ticks> {
    (u128::from(nanoseconds) * u128::from(hz?) / 1_000_000_000).try_into().ok()
}
