//! `--event` and `--where`, decided as far as possible once for each event type.

use std::str::FromStr;

use super::condition::Test;
use super::glob::has_wildcard;
use super::{Condition, FilterError, did_you_mean, glob_matches};
use crate::units::parse_integer;
use crate::{Event, EventType, Source, Trace, TypeCache};

/// A glob for an event's name or for `group:name`, or an event's id. A leading `!` excludes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventPattern {
    glob: String,
    excludes: bool,
}

impl FromStr for EventPattern {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        let text = text.trim();
        match text.strip_prefix('!').unwrap_or(text) {
            "" => Err(FilterError("expected an event's name, or a glob such as 'sched*'".into())),
            glob => Ok(Self { glob: glob.into(), excludes: glob != text }),
        }
    }
}

impl EventPattern {
    fn matches(&self, event: &EventType) -> bool {
        glob_matches(&self.glob, &event.name)
            || parse_integer(&self.glob) == Some(event.id.into())
            || self.glob.split_once(':').is_some_and(|(group, name)| {
                glob_matches(group, &event.group) && glob_matches(name, &event.name)
            })
    }

    /// A name that no type has is a mistake; a glob that matches none only earns a note.
    fn check(&self, trace: &Trace, types: &[&EventType]) -> Result<(), FilterError> {
        let Self { glob, .. } = self;
        // Ids outside the schema are met only while reading.
        let may_be_unknown = glob.starts_with("unknown") || parse_integer(glob).is_some();
        if may_be_unknown || types.iter().any(|event| self.matches(event)) {
            return Ok(());
        }
        let hint = if types.iter().any(|event| event.group == *glob) {
            format!("; for the group, write '{glob}:*'")
        } else {
            did_you_mean(&glob.replace('*', ""), types.iter().map(|event| event.name.as_str()))
        };
        let message = format!("--event: no event is called `{glob}`{hint}");
        if !has_wildcard(glob) {
            return Err(FilterError(message));
        }
        trace.diagnostics.note("no_such_event", || message);
        Ok(())
    }
}

/// The test that is left for events of one type.
#[derive(Clone, Debug)]
pub struct EventTest {
    test: Test,
    big_endian: bool,
}

impl EventTest {
    /// The answer for every event of the type, if it does not depend on the payload.
    pub fn constant(&self) -> Option<bool> {
        self.test.constant()
    }

    /// Whether the event with this payload is selected.
    #[inline]
    pub fn accepts(&self, payload: &[u8]) -> bool {
        self.constant().unwrap_or_else(|| self.test.holds(payload, self.big_endian))
    }
}

#[derive(Clone, Debug, Default)]
struct Rules {
    patterns: Vec<EventPattern>,
    conditions: Vec<Condition>,
}

impl Rules {
    fn names(&self, event: &EventType) -> bool {
        let with = |excludes| self.patterns.iter().filter(move |rule| rule.excludes == excludes);
        let included = with(false).next().is_none() || with(false).any(|rule| rule.matches(event));
        included && !with(true).any(|rule| rule.matches(event))
    }

    fn compile(&self, source: &Source, event: &EventType) -> EventTest {
        let fields = self.conditions.iter().map(|condition| condition.compile(event));
        let test = Test::all(fields.chain([Test::Constant(self.names(event))]));
        EventTest { test, big_endian: source.schema.big_endian }
    }
}

/// Selects events by type and by fields. The default selects all.
#[derive(Clone, Debug, Default)]
pub struct EventSelector {
    rules: Rules,
    tests: TypeCache<EventTest>,
}

impl EventSelector {
    /// Checks every event, field and label named against the trace's schemas.
    pub fn new(
        trace: &Trace,
        patterns: &[EventPattern],
        conditions: &[Condition],
    ) -> Result<Self, FilterError> {
        let rules = Rules { patterns: patterns.to_vec(), conditions: conditions.to_vec() };
        let mut types: Vec<_> = trace.sources().iter().flat_map(|s| s.schema.iter()).collect();
        if !types.is_empty() {
            patterns.iter().try_for_each(|pattern| pattern.check(trace, &types))?;
            types.retain(|event| rules.names(event));
        }
        if !types.is_empty() {
            conditions.iter().try_for_each(|condition| condition.check(&types))?;
        }
        Ok(Self { rules, tests: TypeCache::default() })
    }

    /// Whether it restricts nothing.
    #[inline]
    pub fn is_all(&self) -> bool {
        self.rules.patterns.is_empty() && self.rules.conditions.is_empty()
    }

    /// The test for one type, for a caller that keeps its own table of types.
    pub fn compile(&self, source: &Source, event: &EventType) -> EventTest {
        self.rules.compile(source, event)
    }

    /// Whether `event`, of `sources[source]`, is selected.
    #[inline]
    pub fn accepts(&mut self, sources: &[Source], source: usize, event: &Event<'_>) -> bool {
        if self.is_all() {
            return true;
        }
        let compile = |source: &Source, event: &EventType| self.rules.compile(source, event);
        self.tests.get(sources, source, event, compile).accepts(event.payload)
    }
}
