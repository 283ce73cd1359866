//! The [`Source`] of a file, from its header.

use std::collections::BTreeSet;
use std::sync::Arc;

use hvtrace_model::{
    Clock, Code, CodeSet, EventType, Field, Kind, Labels, Location, Schema, Source, TaskInfo,
    TaskKey, TaskKind, Topic,
};
use serde::{Deserialize, Serialize};

use super::events::Names;
use super::header::Header;
use super::index::Index;
use super::{id, layout};
use crate::{linux, x86};

/// The kernel's own process. Its first threads are the CPUs' idle threads.
const PROCNTO: u32 = 1;

/// Indices in a source's code sets. Stored files rely on them.
pub(super) mod set {
    pub const CALL: u16 = 0;
    pub const STATE: u16 = 1;
    pub const IRQ: u16 = 2;
    pub const EXIT: u16 = 3;
}

/// A thread is ready, but its adaptive partition has no budget left. QNX has no number for that, so
/// this one lies above those of its states.
pub(super) const OUT_OF_BUDGET: Code = Code::new(set::STATE, 1 << 10);

/// Names [`OUT_OF_BUDGET`]. Files of an earlier release lack the name.
pub(super) fn complete(source: &mut Source) {
    if let Some(states) = source.code_sets.get_mut(usize::from(set::STATE)) {
        let labels = Arc::make_mut(&mut states.labels);
        labels.insert(OUT_OF_BUDGET.value.into(), "partition's budget".into());
    }
}

const TOPICS: [(Topic, &str); 6] = [
    (Topic::Scheduling, "run tracelogger without -F4 (threads)"),
    (Topic::Wakeups, "run tracelogger without -F4 (threads)"),
    (Topic::Interrupts, "run tracelogger without -F2 (interrupts)"),
    (Topic::Calls, "run tracelogger without -F1 (kernel calls)"),
    (Topic::Messages, "run tracelogger without -F6 (communication)"),
    (Topic::Markers, "log them with TraceEvent() or trace_logf()"),
];

/// All that decides how events are read, beyond their framing.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Target {
    /// QNX's major version.
    pub release: u32,
    pub x86: bool,
    pub big_endian: bool,
    /// The longest that the kernel takes to deliver an interrupt: 100 µs.
    pub prompt: u64,
}

impl Target {
    pub fn of(source: &Source) -> Self {
        let property = |name| source.properties.get(name).map_or("", |value| value.trim());
        let major = |name| property(name).split('.').next()?.parse::<u32>().ok();
        let by_format = if major("ver_major") >= Some(2) { 8 } else { 6 };
        Self {
            release: major("sys_release").unwrap_or(0).max(by_format),
            x86: property("machine").to_ascii_lowercase().contains("x86"),
            big_endian: source.schema.big_endian,
            prompt: source.clock.hz.map_or(u64::MAX, |hz| hz / 10_000),
        }
    }
}

pub(super) fn source(header: &Header, index: &Index) -> Source {
    let mut source = Source::new("qnx", super::DIALECT.name);
    source.clock = Clock::new("cycles", header.number("CYCLES_PER_SEC"));
    source.native.clone_from(&header.text);
    source.default_kind = TaskKind::Thread;
    source.topics = TOPICS.iter().map(|&(topic, how)| (topic, how.into())).collect();
    if index.has(id::GUEST_EXIT) {
        source.topics.insert(Topic::Exits, "keep the QVM class on".into());
    }
    source.properties =
        header.pairs.iter().map(|(key, value)| (key.to_lowercase(), value.clone())).collect();
    let cpus = header.cpus().or(index.cpus().last().map(|cpu| cpu + 1)).unwrap_or(0);
    let idle =
        |tid| TaskInfo { kind: Some(TaskKind::Idle), ..TaskInfo::new(TaskKey::new(PROCNTO, tid)) };
    source.tasks = (1..=cpus).map(idle).collect();

    let target = Target::of(&source);
    let names = Names::new(target.release);
    source.schema = schema(&names, index);
    source.schema.big_endian = header.framing().big_endian;
    source.code_sets = vec![
        CodeSet::new("kernel call", Labels::new(names.calls)),
        CodeSet::new("state", Labels::new(names.states)),
        CodeSet::new("irq", Labels::default()),
        CodeSet::new("exit", if target.x86 { x86::vmx_exits() } else { linux::codes::arm_traps() }),
    ];
    source
}

/// The events that have names, and whatever else the file holds.
fn schema(names: &Names, index: &Index) -> Schema {
    let seen = (0..id::COUNT as u32).filter(|&id| index.has(id));
    let mut schema = Schema::default();
    schema.padded = true;
    for id in names.ids().chain(seen).collect::<BTreeSet<_>>() {
        let event = names.describe(id);
        let name = format!("{}:{}", event.class, event.name);
        let fields = |fast| {
            let items = layout::items(event.layout, fast, event.wide_pointers).into_iter();
            items.map(|item| item.field).filter(|field| field.name != "empty").collect::<Vec<_>>()
        };
        let (fast, mut wide) = (fields(true), fields(false));
        if id::class(id) == id::USER {
            wide.insert(0, Field::new("text", Location::Tail { offset: 0 }, Kind::Text));
        }
        if fast != wide && index.has(id) {
            schema.add(EventType {
                length: Some(8),
                ..EventType::new(id, &name, &event.class, fast)
            });
        }
        schema.add(EventType::new(id, &name, &event.class, wide));
    }
    schema
}
