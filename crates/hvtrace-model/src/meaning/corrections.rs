//! Meanings that a user corrects or adds when a trace is read, so that a mistake costs no new build.
//!
//! ```text
//! leave: guest_exit(reason = why, pc = pc)    # in place of the event's own meanings
//! leave.why: wfi = 0x01, hvc = 0x16           # names for a field's values
//! vm(id = 1, name = "control")                # a declaration
//! ```

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use super::syntax::Call;
use crate::{EventType, Kind, Source};

/// A line that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the meanings: {cause}")]
pub struct CorrectionError {
    /// Counted from 1.
    pub line: usize,
    /// What is wrong.
    pub cause: String,
}

#[derive(Clone, Debug)]
enum Correction {
    /// An empty meaning only takes the event's own away.
    Meaning {
        event: String,
        text: String,
    },
    Labels {
        event: String,
        field: String,
        labels: BTreeMap<u64, String>,
    },
    Declaration(String),
}

/// The lines of a file of meanings.
#[derive(Clone, Debug, Default)]
pub struct Corrections(Vec<(usize, Correction)>);

impl FromStr for Corrections {
    type Err = CorrectionError;

    fn from_str(text: &str) -> Result<Self, CorrectionError> {
        let mut corrections = Vec::new();
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        for (line, text) in (1..).zip(text.split(['\n', '\r'])) {
            // A line may be pasted from Rust's macro, with its semicolon.
            let text = without_comment(text).trim().trim_end_matches(';');
            if !text.is_empty() {
                let correction = parse(text).map_err(|cause| CorrectionError { line, cause })?;
                corrections.push((line, correction));
            }
        }
        Ok(Self(corrections))
    }
}

fn without_comment(line: &str) -> &str {
    let mut is_quoted = false;
    for (at, character) in line.char_indices() {
        match character {
            '"' => is_quoted = !is_quoted,
            '#' if !is_quoted => return &line[..at],
            _ => {}
        }
    }
    line
}

fn parse(line: &str) -> Result<Correction, String> {
    let Some((subject, rest)) = line.split_once(':').filter(|(subject, _)| !subject.contains('('))
    else {
        if !line.contains('(') {
            return Err(
                "write `EVENT: MEANING`, `EVENT.FIELD: NAME = NUMBER` or a declaration".into()
            );
        }
        return Ok(Correction::Declaration(line.into()));
    };
    Ok(match subject.split_once('.') {
        None => Correction::Meaning { event: subject.trim().into(), text: rest.trim().into() },
        Some((event, field)) => Correction::Labels {
            event: event.trim().into(),
            field: field.trim().into(),
            labels: Call::parse(&format!("values({rest})"))?.into_labels()?,
        },
    })
}

impl Corrections {
    /// The events that it names and that none of `sources` has.
    pub fn unknown_events<'a>(&'a self, sources: &[Source]) -> Vec<&'a str> {
        let is_known =
            |name| sources.iter().any(|source| source.schema.named(name).next().is_some());
        let names = self.0.iter().filter_map(|(_, correction)| match correction {
            Correction::Meaning { event, .. } | Correction::Labels { event, .. } => Some(&**event),
            Correction::Declaration(_) => None,
        });
        names.filter(|&name| !is_known(name)).collect()
    }

    /// Changes the schema and declarations of `source`, whose meanings must then be compiled again.
    pub fn apply(&self, source: &mut Source) -> Result<(), CorrectionError> {
        let mut events: Vec<EventType> = source.schema.iter().cloned().collect();
        for event in &mut events {
            self.name_values(event)?;
            self.replace_meanings(event, source)?;
        }
        events.into_iter().for_each(|event| source.schema.add(event));
        for &(line, ref correction) in &self.0 {
            if let Correction::Declaration(text) = correction {
                source
                    .declare(text)
                    .map_err(|error| CorrectionError { line, cause: error.cause })?;
            }
        }
        Ok(())
    }

    fn name_values(&self, target: &mut EventType) -> Result<(), CorrectionError> {
        for &(line, ref correction) in &self.0 {
            let Correction::Labels { event, field: name, labels } = correction else { continue };
            if *event != target.name {
                continue;
            }
            let failed = |cause| Err(CorrectionError { line, cause });
            let Some(field) = target.fields.iter_mut().find(|field| field.name == *name) else {
                return failed(format!("`{event}` has no field `{name}`"));
            };
            match &mut field.kind {
                Kind::Enum(known) => Arc::make_mut(known).extend(labels.clone()),
                Kind::Unsigned | Kind::Hex => field.kind = Kind::Enum(Arc::new(labels.clone())),
                _ => return failed(format!("`{name}` is not an unsigned integer")),
            }
        }
        Ok(())
    }

    fn replace_meanings(
        &self,
        target: &mut EventType,
        source: &mut Source,
    ) -> Result<(), CorrectionError> {
        let mut replacement: Option<Vec<String>> = None;
        for &(line, ref correction) in &self.0 {
            let Correction::Meaning { event, text } = correction else { continue };
            if *event != target.name {
                continue;
            }
            let meanings = replacement.get_or_insert_default();
            if !text.is_empty() {
                source
                    .compile(target, text)
                    .map_err(|error| CorrectionError { line, cause: error.cause })?;
                meanings.push(text.clone());
            }
        }
        if let Some(meanings) = replacement {
            target.meanings = meanings;
        }
        Ok(())
    }
}
