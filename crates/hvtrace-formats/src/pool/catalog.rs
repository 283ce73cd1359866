//! From a pool's header and schema text to a [`Source`].

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace::schema::{Line, Type, lines};
use hvtrace::{Header, Owner};
use hvtrace_model::{
    Clock, DECLARED, EventType, Field, GroupInfo, Kind, Location, Place, Source, TaskInfo, TaskKey,
    TaskKind,
};

/// Threads of one pool that get their names; later ones go by number.
const NAMED_THREADS: usize = 4096;
/// The property that holds the producer's process id.
pub(super) const PID: &str = "pid";
const RINGS: &str = "rings";

/// What a pool says of its events.
#[derive(Clone, Debug)]
pub struct Catalog {
    /// The pool as a source. Its meanings are not yet compiled.
    pub source: Source,
    /// The name of each group, by its bit.
    pub groups: BTreeMap<u8, String>,
    /// The lines of the schema that were left out, and why.
    pub problems: Vec<String>,
}

type Enums<'a> = BTreeMap<&'a str, (u8, Kind)>;

impl Catalog {
    /// Takes all that makes sense in `schema`, which need not be valid.
    pub fn new(header: &Header, schema: &str) -> Self {
        Self::of_source(bare(header), schema)
    }

    /// The same for a schema that is in no pool.
    pub fn of_schema(schema: &str) -> Self {
        Self::of_source(Source::new("", DECLARED), schema)
    }

    fn of_source(source: Source, schema: &str) -> Self {
        let mut catalog = Self { source, groups: BTreeMap::new(), problems: vec![] };
        let enums = enums(schema);
        let mut lines = lines(schema).peekable();
        while let Some(line) = lines.next() {
            match line {
                Ok(Line::Group { bit, name }) => drop(catalog.groups.insert(bit, name.into())),
                Ok(Line::Declare(text)) => catalog.declare(text),
                Ok(Line::Event { id, name, group }) => {
                    let mut event = EventType::new(id.into(), name, group, Vec::new());
                    let (mut fields, mut is_whole) = (Vec::new(), true);
                    let goes_on =
                        |line: &_| !matches!(line, Ok(Line::Event { .. } | Line::Enum { .. }));
                    while let Some(line) = lines.next_if(goes_on) {
                        match line {
                            Ok(Line::Field { name, ty }) if is_whole => fields.push((name, ty)),
                            Ok(Line::Means(text)) => event.meanings.push(text.into()),
                            Ok(Line::Declare(text)) => catalog.declare(text),
                            Ok(Line::Group { bit, name }) => {
                                catalog.groups.insert(bit, name.into());
                            }
                            Ok(_) => {}
                            Err(error) => {
                                catalog.problems.push(error.to_string());
                                is_whole = false;
                            }
                        }
                    }
                    event.fields = lay_out(&fields, &enums, is_whole);
                    catalog.source.schema.add(event);
                }
                Ok(_) => {}
                Err(error) => catalog.problems.push(error.to_string()),
            }
        }
        catalog
    }

    fn declare(&mut self, text: &str) {
        self.problems.extend(self.source.declare(text).err().map(|error| error.to_string()));
    }

    /// The bit of the group called `name`.
    pub fn group_bit(&self, name: &str) -> Option<u8> {
        self.groups.iter().find(|(_, known)| *known == name).map(|(&bit, _)| bit)
    }
}

fn bare(header: &Header) -> Source {
    let mut source = Source::new(header.provider.as_str(), DECLARED);
    source.clock = Clock::new(header.clock.as_str(), Some(header.hz));
    let hvtrace::Geometry { rings, chunks, chunk_bytes } = header.geometry;
    let geometry = format!("{rings} of {chunks} chunks of {chunk_bytes} bytes");
    source.properties.insert(RINGS.into(), geometry);
    source.properties.insert("policy".into(), header.policy.name().into());
    if header.pid != 0 {
        source.properties.insert(PID.into(), header.pid.to_string());
    }
    source
}

fn enums(schema: &str) -> Enums<'_> {
    let mut all: Vec<(&str, u8, BTreeMap<u64, String>)> = Vec::new();
    for line in lines(schema).flatten() {
        match (line, all.last_mut()) {
            (Line::Enum { name, bytes }, _) => all.push((name, bytes, BTreeMap::new())),
            (Line::Value { value, name }, Some((_, _, labels))) => {
                labels.entry(value).or_insert_with(|| name.into());
            }
            _ => {}
        }
    }
    // An enum with values fills one of the same name that has none.
    all.sort_by_key(|(_, _, labels)| !labels.is_empty());
    all.into_iter()
        .map(|(name, size, labels)| (name, (size, Kind::Enum(Arc::new(labels)))))
        .collect()
}

/// Fixed fields are packed in order; strings and bytes follow them. Past a field of unknown size
/// nothing can be placed, so the rest is shown as raw bytes.
fn lay_out(declared: &[(&str, Type<'_>)], enums: &Enums<'_>, mut is_whole: bool) -> Vec<Field> {
    let (mut fields, mut offset, mut index) = (Vec::new(), 0, 0);
    for &(name, ty) in declared {
        let (size, kind) = match ty {
            Type::Unsigned(size) => (size, Kind::Unsigned),
            Type::Signed(size) => (size, Kind::Signed),
            Type::Hex(size) => (size, Kind::Hex),
            Type::Bool => (1, Kind::Bool),
            Type::Enum(name) if enums.contains_key(name) => enums[name].clone(),
            Type::Enum(_) => {
                is_whole = false;
                break;
            }
            Type::Str(_) | Type::Bytes(_) => {
                let kind = if matches!(ty, Type::Str(_)) { Kind::Text } else { Kind::Bytes };
                fields.push(Field::new(name, Location::Counted { start: 0, index }, kind));
                index += 1;
                continue;
            }
        };
        fields.push(Field::at(name, offset, size.into(), kind));
        offset += u32::from(size);
    }
    fields.retain_mut(|field| match &mut field.location {
        Location::Counted { start, .. } => {
            *start = offset.next_multiple_of(4);
            is_whole
        }
        _ => true,
    });
    if !is_whole {
        fields.push(Field::new("rest", Location::Tail { offset }, Kind::Bytes));
    }
    fields
}

/// Where the events of ring `ring` were logged.
pub fn place_of(ring: u32, owner: Owner) -> Place {
    match owner {
        Owner::Cpu { cpu, .. } => Place::Cpu(cpu),
        _ => Place::Ring(ring),
    }
}

/// Whether `place` is the one after a pool's last ring, which counts the events of threads that had
/// no ring.
pub(crate) fn is_ringless_place(source: &Source, place: Place) -> bool {
    let geometry = source.properties.get(RINGS).and_then(|text| text.split_once(" of "));
    geometry.is_some_and(|(rings, _)| rings.parse().map(Place::Ring) == Ok(place))
}

pub(super) fn pid_of(source: &Source) -> u32 {
    source.properties.get(PID).and_then(|pid| pid.parse().ok()).unwrap_or(0)
}

/// Describes `owner` and its process in `source`, if it is a thread that is not there yet.
/// Returns whether that changed anything.
pub fn name_thread(source: &mut Source, owner: Owner) -> bool {
    let Owner::Thread { tid, name } = owner else { return false };
    let pid = pid_of(source);
    let key = TaskKey::new(pid, tid);
    if source.tasks.len() >= NAMED_THREADS || source.tasks.iter().any(|task| task.key == key) {
        return false;
    }
    if pid != 0 && source.groups.iter().all(|group| group.id != pid) {
        source.groups.push(GroupInfo { id: pid, name: Some(source.name.clone()), kind: None });
    }
    let name = Some(name.to_string()).filter(|name| !name.is_empty());
    source.tasks.push(TaskInfo { name, kind: Some(TaskKind::Thread), ..TaskInfo::new(key) });
    true
}
