//! Binds the roles of a meaning to the fields of its event.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::syntax::{Argument, Call};
use crate::{
    Code, CodeSet, Event, EventType, Field, Kind, Location, RunState, Source, TaskKey, Topic, Value,
};

/// Reads one role's value from an event; `None` if the payload is too short.
pub(super) type Getter<T> = Box<dyn Fn(&Event<'_>) -> Option<T> + Send + Sync>;

/// A run state, and the source's own name for it if that says more.
pub(super) type FineState = (RunState, Option<Code>);

/// One meaning while it is compiled.
pub(super) struct Roles<'a> {
    pub call: Call<'a>,
    pub event: &'a EventType,
    pub source: &'a mut Source,
}

/// The value of a role that may be left out.
pub(super) fn optional<T>(getter: &Option<Getter<T>>, event: &Event<'_>) -> Option<T> {
    getter.as_ref().and_then(|get| get(event))
}

/// Insists on a role.
pub(super) fn required<T>(role: &str, getter: Option<T>) -> Result<T, String> {
    getter.ok_or_else(|| format!("it needs the role `{role}`"))
}

impl Roles<'_> {
    /// Records that the event's group shows `topic`.
    pub fn shows(&mut self, topic: Topic) {
        let hint = || format!("enable the group `{}`", self.event.group);
        self.source.topics.entry(topic).or_insert_with(hint);
    }

    /// The field that a role names; a number is a constant field, and anything else is `Err`.
    fn field_or_word(&mut self, role: &str) -> Option<Result<Field, String>> {
        Some(match self.call.take(role)? {
            Argument::Number(n) => Ok(Field::new(role, Location::Constant(n), Kind::Unsigned)),
            Argument::Word(word) => self.event.field(word).cloned().ok_or_else(|| word.into()),
            Argument::Quoted(text) => Err(text.into()),
        })
    }

    fn integer_of(&self, field: Field) -> Getter<u64> {
        let big_endian = self.source.schema.big_endian;
        Box::new(move |event| field.integer(event.payload, big_endian))
    }

    pub fn number(&mut self, role: &str) -> Result<Option<Getter<u64>>, String> {
        let field = match self.field_or_word(role) {
            None => return Ok(None),
            Some(Ok(field)) => field,
            Some(Err(word)) if matches!(word.as_str(), "true" | "false") => {
                Field::new(role, Location::Constant((word == "true").into()), Kind::Bool)
            }
            Some(Err(word)) => return Err(format!("the event has no field `{word}`")),
        };
        if matches!(field.kind, Kind::Text | Kind::Bytes | Kind::Array { .. } | Kind::Float) {
            return Err(format!("`{role}` needs an integer, which `{}` is not", field.name));
        }
        Ok(Some(self.integer_of(field)))
    }

    /// A literal, a string field, an enum's label or a number, as text.
    pub fn text(&mut self, role: &str) -> Option<Getter<String>> {
        let big_endian = self.source.schema.big_endian;
        Some(match self.field_or_word(role)? {
            Err(literal) => Box::new(move |_| Some(literal.clone())),
            Ok(field) => Box::new(move |event| match field.read(event.payload, big_endian)? {
                Value::Text(text) => Some(String::from_utf8_lossy(text).into_owned()),
                Value::Enum(_, Some(label)) => Some(label.into()),
                other => other.integer().map(|number| number.to_string()),
            }),
        })
    }

    /// A literal that `parse` knows, or an enum field whose labels it knows.
    pub fn choice<T: Copy + Send + Sync + 'static>(
        &mut self,
        role: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<Getter<T>>, String> {
        Ok(match self.field_or_word(role) {
            None => None,
            Some(Err(word)) => {
                let chosen = parse(&word).ok_or_else(|| format!("`{word}` is no `{role}`"))?;
                Some(Box::new(move |_| Some(chosen)))
            }
            Some(Ok(field)) => Some(self.by_label(field, |_, label| parse(label))?),
        })
    }

    fn by_label<T: Copy + Send + Sync + 'static>(
        &self,
        field: Field,
        parse: impl Fn(u64, &str) -> Option<T>,
    ) -> Result<Getter<T>, String> {
        let Kind::Enum(labels) = &field.kind else {
            return Err(format!("`{}` must be an enum, so that its values have names", field.name));
        };
        let known = labels.iter().filter_map(|(&value, label)| Some((value, parse(value, label)?)));
        let known: BTreeMap<u64, T> = known.into_iter().collect();
        let number = self.integer_of(field);
        Ok(Box::new(move |event| known.get(&number(event)?).copied()))
    }

    /// The code of a name that the producer has no number for.
    pub fn literal_code(&mut self, set: &str, word: String) -> Code {
        let labels = Arc::new(BTreeMap::from([(0, word)]));
        Code::new(self.source.code_set(CodeSet { synthetic: true, ..CodeSet::new(set, labels) }), 0)
    }

    /// A number named by its enum, in a code set called `set`; or a literal name.
    pub fn code(&mut self, role: &str, set: &str) -> Option<Getter<Code>> {
        Some(match self.field_or_word(role)? {
            Err(word) => {
                let code = self.literal_code(set, word);
                Box::new(move |_| Some(code))
            }
            Ok(field) => {
                let set = self.code_set_of(&field, set);
                let number = self.integer_of(field);
                Box::new(move |event| Some(Code::new(set, number(event)? as u32)))
            }
        })
    }

    fn code_set_of(&mut self, field: &Field, name: &str) -> u16 {
        let labels =
            if let Kind::Enum(labels) = &field.kind { labels.clone() } else { Arc::default() };
        self.source.code_set(CodeSet { hex: field.kind == Kind::Hex, ..CodeSet::new(name, labels) })
    }

    /// A state. An enum's label that names none of ours is a way of being blocked.
    pub fn state(&mut self, role: &str) -> Result<Option<Getter<FineState>>, String> {
        Ok(match self.field_or_word(role) {
            None => None,
            Some(Err(word)) => {
                let state = run_state(&word).ok_or_else(|| format!("`{word}` is no run state"))?;
                Some(Box::new(move |_| Some((state, None))))
            }
            Some(Ok(field)) => {
                let (set, number) =
                    (self.code_set_of(&field, "state"), self.integer_of(field.clone()));
                let known = self.by_label(field, |value, label| {
                    let finer = (RunState::Blocked, Some(Code::new(set, value as u32)));
                    Some(run_state(label).map_or(finer, |state| (state, None)))
                })?;
                Some(Box::new(move |event| {
                    known(event).or_else(|| number(event).map(|_| (RunState::Unknown, None)))
                }))
            }
        })
    }

    /// The VM or process of `PREFIXvm` or `PREFIXpid`.
    pub fn group(&mut self, prefix: &str) -> Result<Option<Getter<u64>>, String> {
        Ok(self.number(&format!("{prefix}vm"))?.or(self.number(&format!("{prefix}pid"))?))
    }

    /// The task of `PREFIXvm` and `PREFIXvcpu`, or of `PREFIXpid` and `PREFIXtid`.
    pub fn task(&mut self, prefix: &str) -> Result<Option<Getter<TaskKey>>, String> {
        let group = self.group(prefix)?;
        let id = self.number(&format!("{prefix}vcpu"))?.or(self.number(&format!("{prefix}tid"))?);
        if group.is_none() && id.is_none() {
            return Ok(None);
        }
        Ok(Some(Box::new(move |event| {
            let id = match &id {
                Some(id) => id(event)? as u32,
                None => 0,
            };
            Some(match &group {
                Some(group) => TaskKey::new(group(event)? as u32, id),
                None => TaskKey::Thread(id),
            })
        })))
    }
}

fn run_state(name: &str) -> Option<RunState> {
    match name.to_ascii_lowercase().as_str() {
        "ready" | "preempted" => Some(RunState::Runnable),
        "dead" | "off" | "paused" | "stopped" => Some(RunState::Offline),
        name => RunState::ALL.into_iter().find(|state| state.name() == name),
    }
}
