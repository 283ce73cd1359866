//! A profiler's samples as events, for `perf.data` and for the text of `perf script`.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_model::{
    CodeFile, CodeMap, CodeSpace, Diagnostics, EventType, Field, Kind, Location, Mapping, Source,
};

/// The ids of samples lie above those of tracepoints.
const FIRST_ID: u32 = 1 << 16;
/// Further kinds of sample count as the last of these.
const MOST_KINDS: usize = 1 << 10;
/// Further threads of other names share the last space.
const MOST_SPACES: usize = 1 << 18;
const MEANING: &str = "sample(pc = ip, callers = callers, vm = pid, user = user, space = space)";

/// One sample.
pub(crate) struct Sample<'a> {
    pub pid: u32,
    pub tid: u32,
    /// From [`Samples::space`].
    pub space: u32,
    /// How much of its event it stands for.
    pub period: u64,
    pub is_user: bool,
    /// The instruction, and then the return addresses outwards.
    pub frames: &'a [u64],
}

/// Whose addresses a sample has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Memory {
    pub pid: u32,
    /// Tells apart the programs that one process has run.
    pub image: usize,
    pub is_guest: bool,
}

/// An event that was sampled, such as `cycles`.
struct SampleKind {
    name: String,
    count: u64,
}

#[derive(Default)]
pub(crate) struct Samples {
    big_endian: bool,
    kinds: Vec<SampleKind>,
    spaces: Vec<CodeSpace>,
    /// For each memory, by the name of the thread.
    space_indices: HashMap<Memory, HashMap<String, u32>>,
    payload: Vec<u8>,
}

impl Samples {
    /// Payloads must have the byte order of the source's other events.
    pub fn new(big_endian: bool) -> Self {
        Self { big_endian, ..Self::default() }
    }

    /// The id for samples of the event that perf calls `name`.
    pub fn id(&mut self, name: &str) -> u32 {
        let name = plain_name(name);
        let known = self.kinds.iter().position(|kind| kind.name == name);
        if known.is_none() && self.kinds.len() < MOST_KINDS {
            self.kinds.push(SampleKind { name: name.into(), count: 0 });
        }
        FIRST_ID + known.unwrap_or(self.kinds.len() - 1) as u32
    }

    pub fn space(&mut self, memory: Memory, thread_name: &str) -> u32 {
        let of_memory = self.space_indices.get(&memory);
        if let Some(&index) = of_memory.and_then(|by_name| by_name.get(thread_name)) {
            return index;
        }
        if self.spaces.len() == MOST_SPACES {
            return MOST_SPACES as u32 - 1;
        }
        let index = self.spaces.len() as u32;
        let mut space = CodeSpace { is_guest: memory.is_guest, ..CodeSpace::default() };
        space.thread_name = if self.spaces.len() + 1 < MOST_SPACES {
            self.space_indices.entry(memory).or_default().insert(thread_name.into(), index);
            thread_name.into()
        } else {
            "other threads".into()
        };
        self.spaces.push(space);
        index
    }

    /// The mappings that the samples of a space have touched.
    pub fn mappings(&mut self, space: u32) -> &mut BTreeMap<u64, Mapping> {
        &mut self.spaces[space as usize].mappings
    }

    /// Counts a sample, and returns its payload.
    pub fn encode(&mut self, id: u32, sample: &Sample<'_>) -> &[u8] {
        self.kinds[(id - FIRST_ID) as usize].count += 1;
        self.payload.clear();
        for word in [sample.is_user.into(), sample.tid, sample.pid, sample.space] {
            let bytes = if self.big_endian { word.to_be_bytes() } else { word.to_le_bytes() };
            self.payload.extend(bytes);
        }
        for word in [sample.period].iter().chain(sample.frames) {
            let bytes = if self.big_endian { word.to_be_bytes() } else { word.to_le_bytes() };
            self.payload.extend(bytes);
        }
        &self.payload
    }

    /// Adds the types of the samples, and their map. `files` are what the mappings index.
    pub fn add_to(self, source: &mut Source, files: Vec<CodeFile>, log: &Diagnostics) {
        let kinds: Vec<_> = (FIRST_ID..).zip(&self.kinds).filter(|(_, it)| it.count > 0).collect();
        // Cycles and cache misses do not add up, so one kind makes the profile.
        let Some(&(main_id, main)) = kinds.iter().rev().max_by_key(|(_, kind)| kind.count) else {
            return;
        };
        if kinds.len() > 1 {
            log.note("several_profilers", || {
                format!("a profile counts only {}, the event with most samples", main.name)
            });
        }
        for (id, kind) in kinds {
            let event = EventType::new(id, &kind.name, "perf", fields());
            source.schema.add(if id == main_id { event.meaning(MEANING) } else { event });
        }
        source.code = Some(CodeMap { spaces: self.spaces, files });
    }
}

/// The thread is where a tracepoint has it.
fn fields() -> Vec<Field> {
    vec![
        Field::at("common_pid", 4, 4, Kind::Signed),
        Field::at("pid", 8, 4, Kind::Signed),
        Field::at("user", 0, 4, Kind::Bool),
        Field::at("space", 12, 4, Kind::Unsigned),
        Field::at("period", 16, 8, Kind::Unsigned),
        Field::at("ip", 24, 8, Kind::Hex),
        Field::new("callers", Location::Tail { offset: 32 }, Kind::array(8, Kind::Hex)),
    ]
}

/// An event's name without its modifiers and its kind of core: `cycles:P`, `cpu_core/cycles/u` and
/// `cpu_atom/cycles/` are all `cycles`.
pub(crate) fn plain_name(name: &str) -> &str {
    let name = name.split('/').nth(1).unwrap_or(name);
    match name.rsplit_once(':') {
        Some((event, modifiers)) if modifiers.chars().all(|it| "ukhIGHpPSDWebR".contains(it)) => {
            event
        }
        _ => name,
    }
}
