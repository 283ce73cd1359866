//! Looks at the start of each CPU for what the metadata leaves out: who is a vCPU, on what
//! processor, and which events and CPUs were on.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use hvtrace_model::{Batch, Entry, Event, EventType, Field, Place, Schema, Topic, Track};

use crate::ftrace::Isa;
use crate::ftrace::format::TID;
use crate::linux::coverage::Coverage;
use crate::linux::declarations::topics_of;

/// Events looked at in all. A vCPU that first runs later is found when it does.
const EVENTS: usize = 1 << 18;
/// The least for each CPU, however many there are.
const EVENTS_PER_CPU: usize = 1 << 10;

#[derive(Default)]
pub(super) struct Survey {
    pub isa: Option<Isa>,
    /// The threads that enter guests, with their vCPU numbers where events give them.
    pub vcpus: BTreeMap<u32, Option<u32>>,
    pub recorded: BTreeSet<Topic>,
    pub lacks_cpus: bool,
    /// A vCPU logs many events in a row, and only the first tells anything new.
    latest_numbered: Option<u64>,
}

/// The fields of an entry or an exit.
struct Transition<'a> {
    id: u32,
    tid: Option<&'a Field>,
    vcpu_id: Option<&'a Field>,
    isa: Option<&'a Field>,
}

impl<'a> Transition<'a> {
    fn new(event: &'a EventType) -> Self {
        Self {
            id: event.id,
            tid: event.field(TID),
            vcpu_id: event.field("vcpu_id"),
            isa: event.field("isa"),
        }
    }
}

/// The fields of a wake-up.
struct Wake<'a> {
    id: u32,
    tid: &'a Field,
    target_cpu: &'a Field,
}

impl<'a> Wake<'a> {
    fn new(event: &'a EventType) -> Option<Self> {
        Some(Self {
            id: event.id,
            tid: event.field("pid")?,
            target_cpu: event.field("target_cpu")?,
        })
    }
}

impl Survey {
    fn add(&mut self, transition: &Transition<'_>, event: &Event<'_>, big_endian: bool) {
        let read = |field: Option<&Field>| field?.integer(event.payload, big_endian);
        self.isa = self.isa.or_else(|| read(transition.isa).and_then(Isa::of_field));
        if let Some(tid @ 1..) = read(transition.tid)
            && self.latest_numbered != Some(tid)
        {
            let number = self.vcpus.entry(tid as u32).or_default();
            *number = number.or(read(transition.vcpu_id).map(|id| id as u32));
            self.latest_numbered = number.and(Some(tid));
        }
    }
}

pub(super) fn survey(schema: &Schema, tracks: &[Track]) -> Survey {
    let transitions = schema.named("kvm_entry").chain(schema.named("kvm_exit"));
    let transitions: Vec<_> = transitions.map(Transition::new).collect();
    let all_cpus = if transitions.is_empty() { 0 } else { EVENTS };
    let share = (all_cpus / tracks.len().max(1)).max(EVENTS_PER_CPU) as u64;
    let mut found = Survey::default();
    let wakes = Coverage::WAKES.iter().flat_map(|name| schema.named(name));
    let wakes: Vec<_> = wakes.filter_map(Wake::new).collect();
    let mut coverage = Coverage::default();
    let mut used_places = BTreeSet::new();
    let mut seen_ids = HashSet::default();
    let mut batch = Batch::default();
    for track in tracks {
        let mut reader = track.reader();
        while reader.tally().events < share && reader.read(&mut batch) {
            for entry in batch.iter() {
                let Entry::Event(event) = entry else { continue };
                seen_ids.insert(event.id);
                if let Some(transition) = transitions.iter().find(|it| it.id == event.id) {
                    found.add(transition, &event, schema.big_endian);
                } else if let Some(wake) = wakes.iter().find(|it| it.id == event.id) {
                    let read = |field: &Field| field.integer(event.payload, schema.big_endian);
                    if let Some((cpu, tid)) = read(wake.target_cpu).zip(read(wake.tid)) {
                        coverage.see_wake(cpu as u32, tid as u32);
                    }
                }
            }
        }
        if reader.tally().events > 0 {
            used_places.insert(track.place);
        }
    }
    found.recorded = recorded(schema, &seen_ids);
    found.lacks_cpus =
        coverage.lacks_cpus(&found.recorded, |cpu| used_places.contains(&Place::Cpu(cpu)));
    found
}

/// `trace-cmd record` stores the formats of the events that it enables, and always those of the
/// tracers. With `-a`, `extract` or an agent it stores all that the kernel has.
fn recorded(schema: &Schema, seen_ids: &HashSet<u32>) -> BTreeSet<Topic> {
    // Every kernel has this event, and hardly anyone records it.
    let has_every_format = schema.named("console").next().is_some();
    let was_on = |event: &&EventType| {
        seen_ids.contains(&event.id) || (!has_every_format && event.group != "ftrace")
    };
    topics_of(&schema.iter().filter(was_on).map(|event| event.name.as_str()).collect())
}
