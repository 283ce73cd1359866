//! The meanings of a profiler's events.

use super::roles::{Getter, Roles, optional, required};
use super::syntax::Argument;
use super::vocabulary::{Compiled, rule};
use crate::{Activity, Event, Field, Kind, Sample, Topic};

pub(super) fn samples(roles: &mut Roles<'_>) -> Compiled {
    Ok(Some(match roles.call.name {
        "sample" => {
            roles.shows(Topic::Samples);
            let (pc, callers) = (required("pc", roles.number("pc")?)?, Callers::new(roles)?);
            let (vm, number) = (roles.number("vm")?, roles.number("number")?);
            let (user, sidekick) = (roles.number("user")?, roles.number("sidekick")?);
            let process = roles.number("pid")?;
            let space = roles.number("space")?;
            vec![rule(move |event| {
                Some(Activity::Sample(Box::new(Sample {
                    group: optional(&vm, event).map(|vm| vm as u32),
                    frames: callers.read(Some(pc(event)?), event),
                    continues: false,
                    number: optional(&number, event),
                    user: optional(&user, event).is_some_and(|flag| flag != 0),
                    sidekick: optional(&sidekick, event).is_some_and(|flag| flag != 0),
                    process: optional(&process, event).unwrap_or(0) as u32,
                    space: optional(&space, event).map(|space| space as u32),
                })))
            })]
        }
        "sample_callers" => {
            let (callers, number) = (Callers::new(roles)?, roles.number("number")?);
            vec![rule(move |event| {
                let (frames, number) = (callers.read(None, event), optional(&number, event));
                let sample = Sample { frames, number, continues: true, ..Sample::default() };
                Some(Activity::Sample(Box::new(sample)))
            })]
        }
        "sampling" => {
            let Some(Argument::Number(period @ 1..)) = roles.call.take("period_us") else {
                return Err("`period_us` must be a number above zero".into());
            };
            roles.source.properties.insert(Sample::PERIOD_US.into(), period.to_string());
            Vec::new()
        }
        _ => return Ok(None),
    }))
}

/// The return addresses in an event.
struct Callers {
    /// Innermost first. Each holds one address, or a run of them.
    fields: Vec<Field>,
    depth: Option<Getter<u64>>,
    big_endian: bool,
}

impl Callers {
    fn new(roles: &mut Roles<'_>) -> Result<Self, String> {
        let mut fields = Vec::new();
        if let Some(argument) = roles.call.take("callers") {
            let stem = argument.text().ok_or("`callers` needs the name of fields")?;
            let rank = |field: &Field| match field.name.strip_prefix(stem)? {
                "" => Some(0),
                digits => digits.parse::<u32>().ok(),
            };
            fields.extend(roles.event.fields.iter().filter(|it| rank(it).is_some()).cloned());
            fields.sort_by_key(rank);
            if fields.is_empty() {
                return Err(format!("the event has no field `{stem}` or `{stem}1`"));
            }
        }
        let big_endian = roles.source.schema.big_endian;
        Ok(Self { fields, depth: roles.number("depth")?, big_endian })
    }

    fn read(&self, pc: Option<u64>, event: &Event<'_>) -> Vec<u64> {
        let depth = optional(&self.depth, event).unwrap_or(u64::MAX).min(u16::MAX.into()) as usize;
        let mut frames = Vec::with_capacity(1 + self.fields.len().min(depth));
        frames.extend(pc);
        let start = frames.len();
        for field in self.fields.iter().take(depth) {
            if let Kind::Bytes | Kind::Array { .. } = field.kind {
                let words = field.bytes(event.payload, self.big_endian).unwrap_or_default();
                let read = if self.big_endian { u64::from_be_bytes } else { u64::from_le_bytes };
                frames.extend(words.as_chunks().0.iter().map(|&word| read(word)));
            } else {
                frames.push(field.integer(event.payload, self.big_endian).unwrap_or(0));
            }
        }
        let valid = frames[start..].iter().take(depth).take_while(|&&frame| frame != 0).count();
        frames.truncate(start + valid);
        frames
    }
}
