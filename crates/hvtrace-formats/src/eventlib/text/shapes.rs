//! Turns `key=value` pairs into payloads, and each distinct list of keys into an event type.
//!
//! A payload is the CPU, eight bytes for each number, then each text with its length.

use foldhash::HashMap;
use hvtrace_arm::id;
use hvtrace_model::{Diagnostics, EventType, Field, GroupInfo, Kind, Location, Source, TaskKind};

use super::line;
use crate::eventlib::meaning::is_per_cpu;
use crate::eventlib::{DIALECT, is_code_address};
use crate::pool::Catalog;

/// Distinct lists of keys in one file.
const MOST_SHAPES: usize = 4096;
const MOST_KEYS: usize = 256;
/// The exception classes of the traps that have a `width`.
const DATA_ABORTS: [u64; 2] = [0x24, 0x25];

// How a value is stored. These bytes end each key in a shape's signature.
const DECIMAL: u8 = 1;
const HEX: u8 = 2;
const SIGNED: u8 = 3;
const TEXT: u8 = 4;
/// `ec`, read in both radixes until the whole file has shown which is right.
const CLASS: u8 = 5;

/// What a line says besides its payload.
pub struct Parsed {
    pub id: u32,
    pub cpu: Option<u32>,
    pub seq: Option<u64>,
    pub provider: usize,
}

pub struct Shapes {
    /// The documented events, which give these their groups and meanings.
    known: Source,
    classes: Vec<u64>,
    /// A signature is the name, a zero, then each key and how it is stored.
    ids: HashMap<Vec<u8>, u32>,
    signature: Vec<u8>,
    texts: Vec<u8>,
    providers: HashMap<Vec<u8>, usize>,
    /// The values of `ec` that make sense only in decimal, and only in hexadecimal.
    class_votes: [u64; 2],
    log: Diagnostics,
    pub payload: Vec<u8>,
}

impl Shapes {
    pub fn new(log: &Diagnostics) -> Self {
        let known = Catalog::of_schema(hvtrace_arm::ev::SCHEMA).source;
        let class = known.schema.iter().find_map(|event| event.field("ec"));
        let classes = match class.map(|field| &field.kind) {
            Some(Kind::Enum(labels)) => labels.keys().copied().collect(),
            _ => Vec::new(),
        };
        let (ids, signature, texts, providers, class_votes, payload) = Default::default();
        Self {
            known,
            classes,
            ids,
            signature,
            texts,
            providers,
            class_votes,
            log: log.clone(),
            payload,
        }
    }

    /// Fills `payload`. A line that `may_be_cut` is refused if it is the start of a longer shape.
    pub fn parse(&mut self, name: &[u8], pairs: &[u8], may_be_cut: bool) -> Result<Parsed, String> {
        let mut parsed = Parsed { id: 0, cpu: None, seq: None, provider: 0 };
        self.signature.clear();
        self.signature.extend(name.iter().chain(&[0]));
        self.payload.clear();
        self.payload.extend([0; 8]);
        self.texts.clear();
        let (mut class, mut width) = (None, None);
        let mut rest = pairs.trim_ascii_start();
        while !rest.is_empty() {
            let (key, value);
            (key, value, rest) =
                line::pair(rest).ok_or_else(|| format!("`{}` is not key=value", quote(rest)))?;
            let value = value.strip_suffix(b",").unwrap_or(value);
            let bad = || format!("`{}` is no value for {}", quote(value), quote(key));
            match key {
                b"pcpuid" if parsed.cpu.is_none() => {
                    let cpu = line::number(value, 10)
                        .filter(|&cpu| cpu <= u16::MAX.into())
                        .ok_or_else(bad)?;
                    self.payload[..8].copy_from_slice(&cpu.to_le_bytes());
                    parsed.cpu = Some(cpu as u32);
                }
                b"seqid" if parsed.seq.is_none() => {
                    parsed.seq = Some(line::number(value, 10).ok_or_else(bad)?)
                }
                b"pcpuid" | b"seqid" => return Err(format!("it has {} twice", quote(key))),
                _ => {
                    if key == b"provider" && self.providers.len() < MOST_SHAPES {
                        let next = self.providers.len() + 1;
                        parsed.provider = *self.providers.entry(value.into()).or_insert(next);
                    }
                    match key {
                        b"ec" => class = Some(value),
                        b"width" => width = line::number(value, 10),
                        _ => {}
                    }
                    let how = self.store(key, value).ok_or_else(bad)?;
                    self.signature.extend_from_slice(key);
                    self.signature.push(how);
                }
            }
        }
        if let (Some(class), Some(1..)) = (class, width) {
            let [decimal, hex] = [10, 16].map(|radix| {
                line::number(class, radix).is_some_and(|it| DATA_ABORTS.contains(&it))
            });
            self.class_votes[0] += u64::from(decimal && !hex);
            self.class_votes[1] += u64::from(hex && !decimal);
        }
        self.payload.extend_from_slice(&self.texts);
        parsed.id = match self.ids.get(&self.signature) {
            Some(&id) => id,
            None => self.add_shape(may_be_cut)?,
        };
        Ok(parsed)
    }

    /// Appends a value, and says how it is stored. The key chooses the radix, never the digits.
    fn store(&mut self, key: &[u8], value: &[u8]) -> Option<u8> {
        let is_bare = !matches!(value, [b'0', b'x' | b'X', ..]);
        let (how, number) = match key {
            _ if is_code_address(key) => (HEX, line::number(value, 16)?),
            b"ipa" | b"gich_misr" => {
                if is_bare && value.len() > 1 {
                    self.log.note("radix_guessed", || {
                        "ipa and gich_misr have no 0x, and are read as hexadecimal".into()
                    });
                }
                (HEX, line::number(value, 16)?)
            }
            b"ec" => {
                let (decimal, hex) = (line::number(value, 10), line::number(value, 16)?);
                let fits =
                    [decimal, Some(hex)].map(|it| it.is_some_and(|it| self.classes.contains(&it)));
                if decimal != Some(hex) {
                    self.log.note("class_radix", || "ec has no 0x, and is read in the radix that names more exception classes".into());
                    self.class_votes[0] += u64::from(fits[0] && !fits[1]);
                    self.class_votes[1] += u64::from(decimal.is_none() || fits[1] && !fits[0]);
                }
                self.payload.extend(decimal.unwrap_or(hex).to_le_bytes());
                (CLASS, hex)
            }
            _ => match (line::number(value, 10), value) {
                (Some(number), _) => (if is_bare { DECIMAL } else { HEX }, number),
                (None, b"true" | b"false") => (DECIMAL, (value == b"true").into()),
                _ if matches!(key, b"from" | b"to" | b"vmid" | b"vcpuid" | b"irqid") => {
                    return None;
                }
                _ => match str::from_utf8(value).ok().and_then(|text| text.parse::<i64>().ok()) {
                    Some(number) => (SIGNED, number as u64),
                    None => return Some(self.store_text(value)),
                },
            },
        };
        self.payload.extend(number.to_le_bytes());
        Some(how)
    }

    fn store_text(&mut self, value: &[u8]) -> u8 {
        let unquoted = serde_json::from_slice::<String>(value).ok();
        let text = unquoted.as_ref().map_or(value, String::as_bytes);
        self.texts.extend((text.len() as u32).to_le_bytes().iter().chain(text));
        self.texts.resize(self.texts.len().next_multiple_of(4), 0);
        TEXT
    }

    fn add_shape(&mut self, may_be_cut: bool) -> Result<u32, String> {
        let mut keys: Vec<_> = split(&self.signature).1.map(|(key, _)| key).collect();
        keys.sort_unstable();
        if may_be_cut && self.ids.keys().any(|other| other.starts_with(&self.signature)) {
            return Err("it ends early".into());
        } else if keys.len() > MOST_KEYS || self.ids.len() == MOST_SHAPES {
            return Err(format!(
                "the limits are {MOST_KEYS} keys, and {MOST_SHAPES} lists of keys"
            ));
        } else if let Some(pair) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("it has {} twice", pair[0]));
        }
        let id = self.ids.len() as u32 + 1;
        self.ids.insert(self.signature.clone(), id);
        Ok(id)
    }

    /// The source of all that was parsed. Its meanings are not yet compiled.
    pub fn source(&self) -> Source {
        let mut source = Source::new("eventlib", DIALECT.name);
        // The payloads are ours, so what no field covers is not from the file.
        source.schema.padded = true;
        for (signature, &id) in &self.ids {
            source.schema.add(self.event_type(id, signature));
        }
        source.groups.extend((id::FIRST_RESERVED..=u16::MAX).filter_map(|number| {
            let kind = match number {
                id::IDLE => TaskKind::Idle,
                _ if is_per_cpu(number.into()) => TaskKind::Hypervisor,
                _ => TaskKind::Thread,
            };
            Some(GroupInfo {
                id: number.into(),
                name: Some(id::name(number)?.into()),
                kind: Some(kind),
            })
        }));
        source
    }

    fn event_type(&self, id: u32, signature: &[u8]) -> EventType {
        let (name, keys) = split(signature);
        let known = self.known.schema.named(name).next();
        let mut event =
            EventType::new(id, name, known.map_or("unknown", |it| &it.group), Vec::new());
        let (mut offset, mut index) = (8, 0);
        for (key, how) in keys {
            if how == TEXT {
                event.fields.push(Field::new(
                    key,
                    Location::Counted { start: 0, index },
                    Kind::Text,
                ));
                index += 1;
                continue;
            }
            let kind = match (known.and_then(|it| it.field(key)).map(|it| &it.kind), how) {
                (Some(kind @ Kind::Enum(_)), _) => kind.clone(),
                (_, HEX) => Kind::Hex,
                (_, SIGNED) => Kind::Signed,
                _ => Kind::Unsigned,
            };
            let takes_second = how == CLASS && self.class_votes[1] > self.class_votes[0];
            event.fields.push(Field::at(key, offset + if takes_second { 8 } else { 0 }, 8, kind));
            offset += if how == CLASS { 16 } else { 8 };
        }
        for field in &mut event.fields {
            if let Location::Counted { start, .. } = &mut field.location {
                *start = offset;
            }
        }
        let meanings = known.iter().flat_map(|known| known.meanings.iter().map(|it| (*known, it)));
        event.meanings = meanings.map(|(known, meaning)| fitted(meaning, known, &event)).collect();
        event
    }
}

/// A documented event's meaning, without the roles whose fields this shape lacks.
fn fitted(meaning: &str, known: &EventType, shape: &EventType) -> String {
    let (name, roles) = meaning.trim_end_matches(')').split_once('(').unwrap_or((meaning, ""));
    let has = |event: &EventType, word: &str| {
        let stem = |name: &'_ str| name.trim_end_matches(|c: char| c.is_ascii_digit()) == word;
        event.fields.iter().any(|field| stem(&field.name) || field.name == word)
    };
    let applies = |role: &&str| {
        let word = role.split_once('=').map_or("", |(_, word)| word.trim());
        has(shape, word) || !has(known, word)
    };
    format!("{name}({})", roles.split(',').filter(applies).collect::<Vec<_>>().join(","))
}

/// The name and keys of a signature, all of which are ASCII.
fn split(signature: &[u8]) -> (&str, impl Iterator<Item = (&str, u8)>) {
    let (name, keys) =
        str::from_utf8(signature).ok().and_then(|it| it.split_once('\0')).unwrap_or_default();
    let keys = keys.split_inclusive(|c: char| c.is_ascii_control());
    (name, keys.map(|key| (&key[..key.len() - 1], key.as_bytes()[key.len() - 1])))
}

fn quote(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(40)]).into()
}
