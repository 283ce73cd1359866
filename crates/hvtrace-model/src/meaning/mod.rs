//! The interpreter for producers that declare what their events mean, so that they need no reader.

mod classes;
mod corrections;
mod devices;
mod roles;
mod samples;
mod syntax;
mod vocabulary;

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    Activities, Activity, Description, DeviceAction, Event, EventType, Interpreter, Interpreters,
    Saved, Source, TaskKind,
};
pub use corrections::{CorrectionError, Corrections};
use roles::Roles;
use syntax::Call;
use vocabulary::Rule;

/// The [`Source::dialect`] whose meanings are in its schema.
pub const DECLARED: &str = "declared";

/// Every event pays for each of its meanings, in time and in memory.
const MOST_MEANINGS: usize = 16;
const LONGEST_MEANING: usize = 1024;

/// A meaning or a declaration that cannot be understood.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("in {place}, `{text}`: {cause}")]
pub struct MeaningError {
    /// The event that has it.
    pub place: String,
    /// The meaning as written.
    pub text: String,
    /// What is wrong.
    pub cause: String,
}

#[derive(Clone)]
struct Declared(Arc<HashMap<u32, Vec<Rule>>>);

impl Interpreter for Declared {
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        for rule in self.0.get(&event.id).into_iter().flatten() {
            rule(event, out);
        }
    }

    fn save(&self) -> Option<Saved> {
        Some(Saved::default())
    }

    fn restore(&mut self, _: &Saved) -> Option<()> {
        Some(())
    }
}

impl Source {
    /// Compiles the meanings in the schema, and fills in the code sets, topics and default kind
    /// that they imply. Doing it again changes nothing.
    pub fn compile_meanings(&mut self) -> Result<Interpreters, MeaningError> {
        let (interpreters, errors) = self.compile_usable_meanings();
        errors.into_iter().next().map_or(Ok(interpreters), Err)
    }

    /// As [`Source::compile_meanings`], but a bad meaning is only left out: readers use this.
    pub fn compile_usable_meanings(&mut self) -> (Interpreters, Vec<MeaningError>) {
        let events: Vec<_> =
            self.schema.iter().filter(|e| !e.meanings.is_empty()).cloned().collect();
        let (mut rules, mut errors) = (HashMap::<u32, Vec<Rule>>::default(), Vec::new());
        let (mut names_vcpus, mut names_threads) = (false, false);
        for event in &events {
            for (index, text) in event.meanings.iter().enumerate() {
                if index == MOST_MEANINGS {
                    let cause = format!("an event may have {MOST_MEANINGS} meanings");
                    errors.push(MeaningError {
                        place: event.name.clone(),
                        text: text.clone(),
                        cause,
                    });
                    break;
                }
                // A device's `vcpu` is the VMM's own index, and no task.
                if let Some(call) =
                    Call::parse(text).ok().filter(|it| !it.name.starts_with("device"))
                {
                    names_vcpus |= call.has("vm") || call.has("vcpu");
                    names_threads |= call.has("pid") || call.has("tid");
                }
                match self.compile(event, text) {
                    Ok(more) => rules.entry(event.id).or_default().extend(more),
                    Err(error) => errors.push(error),
                }
            }
        }
        if names_threads && !names_vcpus {
            self.default_kind = TaskKind::Thread;
        }
        let declared = Declared(Arc::new(rules));
        (Arc::new(move || Box::new(declared.clone())), errors)
    }

    /// Applies a declaration that belongs to no event, such as `vm(id = 1, name = "web")`.
    pub fn declare(&mut self, text: &str) -> Result<(), MeaningError> {
        let no_event = EventType::new(0, "a declaration", "", Vec::new());
        if let Some(call) = Call::parse(text).ok().filter(|call| call.name == "class") {
            return classes::declare(self, call).map_err(|cause| MeaningError {
                place: no_event.name,
                text: text.into(),
                cause,
            });
        }
        let mut facts = Activities::new();
        for rule in self.compile(&no_event, text)? {
            rule(&Event { time: 0, seq: 0, id: 0, payload: &[] }, &mut facts);
        }
        for (_, fact) in facts {
            if let Activity::Device(device) = &fact
                && let DeviceAction::Named(_)
                | DeviceAction::Region { .. }
                | DeviceAction::Mapped { .. } = device.action
            {
                self.devices.push((**device).clone());
                continue;
            }
            let description = if let Activity::Describe(it) = fact { Some(*it) } else { None };
            match description {
                Some(Description::Group(group)) => self.groups.push(group),
                Some(Description::Task(task)) => self.tasks.push(task),
                _ => {
                    let cause =
                        "only `vm`, `process`, `task`, `class`, `sampling`, `device`, `device_region` and `device_map` stand without an event".into();
                    return Err(MeaningError { place: no_event.name, text: text.into(), cause });
                }
            }
        }
        Ok(())
    }

    fn compile(&mut self, event: &EventType, text: &str) -> Result<Vec<Rule>, MeaningError> {
        let mut attempt = || {
            if text.len() > LONGEST_MEANING {
                return Err(format!("it is over {LONGEST_MEANING} bytes long"));
            }
            let mut roles = Roles { call: Call::parse(text)?, event, source: self };
            let (when, unless) = (roles.number("when")?, roles.number("unless")?);
            let rules = vocabulary::compile(&mut roles)?;
            roles.call.finish()?;
            if when.is_none() && unless.is_none() {
                return Ok(rules);
            }
            let guarded: Rule = Box::new(move |event, out| {
                let is_set = |getter| roles::optional(getter, event).map(|value| value != 0);
                let applies = (when.is_none() || is_set(&when)?) && is_set(&unless) != Some(true);
                rules.iter().filter(|_| applies).try_for_each(|rule| rule(event, out))
            });
            Ok(vec![guarded])
        };
        attempt().map_err(|cause| MeaningError {
            place: event.name.clone(),
            text: text.into(),
            cause,
        })
    }
}
